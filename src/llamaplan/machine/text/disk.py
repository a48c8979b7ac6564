"""A disk that weights may be paged from, as people write it: "NVMe 7GB/s"."""

import re

from llamaplan.domain import Disk, InputError
from llamaplan.machine.text.phrase import NUMBER, Phrase

# Each kind's words and its usual rate in GB/s. The first that is named counts.
_KINDS = (
    ("hard disk", r"hdd|hard ?(?:disk|drive)|\d{4,5} ?rpm", 0.18),
    ("SATA SSD", r"sata", 0.55),
    ("NVMe", r"nvme|m\.2|pci-?e|gen ?[345]", 3.5),
    ("SSD", r"ssd", 0.55),
)
_NVME_GBS = {"3": 3.5, "4": 7.0, "5": 12.0}  # by PCIe generation
_LEAST_GBS, _MOST_GBS = 0.01, 200


def parse_disk(text: str) -> Disk | None:
    """None for "none". Its maker and its size change nothing."""
    phrase = Phrase(text)
    typed = phrase.typed
    if typed.lower() == "none":
        return None
    if re.search(r"\d ?(?:[GM]b(?:it)?(?:ps|/s)|(?i:[gm]bit|[gm]bps))", typed):
        raise InputError(f"'{typed}' gives a rate in bits. Give the disk's reads in GB/s or MB/s.")
    megabytes = phrase.take(rf"{NUMBER} ?mi?b ?/ ?s(?:ec)?\b")
    read_gbs = phrase.take_bandwidth_gbs() or (float(megabytes[0]) / 1000 if megabytes else None)
    kinds = ((name, gbs) for name, words, gbs in _KINDS if re.search(words, typed, re.IGNORECASE))
    name, usual_gbs = next(kinds, ("disk", None))
    if name == "NVMe" and (generation := re.search(r"(?i)(?:gen|pci-?e) ?([345])\b", typed)):
        usual_gbs = _NVME_GBS[generation[1]]
    if read_gbs is None and re.search(r"(?<![\w.-])\d[\d.]* ?(?i:g|gb|mb)?$", phrase.rest):
        usual_gbs = usual_gbs if re.search(r"(?i)(gen|pci-?e) ?[\d.]+$", phrase.rest) else None
    read_gbs = usual_gbs if read_gbs is None else read_gbs
    if read_gbs is None or not _LEAST_GBS <= read_gbs <= _MOST_GBS:
        raise InputError(
            f"'{typed}' gives no disk's rate from {_LEAST_GBS} to {_MOST_GBS} GB/s. Write it as "
            '"NVMe 7GB/s", "SATA SSD" or "3500MB/s".'
        )
    return Disk(name, read_gbs)
