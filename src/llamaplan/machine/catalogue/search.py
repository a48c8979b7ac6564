"""Looking parts up by a piece of their name."""

import re
from functools import cache
from typing import Literal

from llamaplan.machine.catalogue.cpus import cpu_names, find_chip
from llamaplan.machine.catalogue.gpus import find_card
from llamaplan.machine.catalogue.tables import read_table
from llamaplan.machine.text.phrase import Phrase

# What the boxes say, and the catalogue's names leave out.
_BRANDS = {
    r"[RG]TX [1-5]?\d[5-9]0\b": "GeForce",
    "RX ": "Radeon",
    "Apple ": "Mac MacBook Air Pro mini Studio iMac",
}


def search_parts(kind: Literal["cpu", "gpu"], query: str, limit: int = 20) -> list[str]:
    """Names that hold every word of the query; first of all, the one that it would be read as."""
    text = Phrase(query).rest
    if kind == "cpu":
        chip = find_chip(text)
        names, read_as = _cpus(), [chip.cpu.name] if chip.match == "listed" else []
    else:
        match = find_card(text)
        names, read_as = _gpus(), [match.card.name] if match else []
    words = re.findall(r"[a-z0-9]+", text.lower())
    found = [name for name, known in names.items() if all(word in known for word in words)]
    return list(dict.fromkeys(read_as + found))[: max(limit, 0)]


@cache
def _cpus() -> dict[str, str]:
    """Each name, with all the words that it is known by."""
    return {name: _known_by(name, find_chip(name).family) for name in cpu_names()}


@cache
def _gpus() -> dict[str, str]:
    return {
        row["name"]: _known_by(row["name"], row["maker"], row.get("also", ""), row.get("host", ""))
        for row in read_table("gpus.txt")
    }


def _known_by(name: str, *others: str) -> str:
    brands = (brand for sign, brand in _BRANDS.items() if re.match(sign, name))
    return " ".join(re.sub(r"[ -]", "", text.lower()) for text in (name, *others, *brands))
