"""Looking parts up by a piece of their name."""

import re
from typing import Literal

from llamaplan.machine.catalogue.cpus import cpu_names, find_chip
from llamaplan.machine.catalogue.gpus import find_card, gpu_names
from llamaplan.machine.text.phrase import Phrase


def search_parts(kind: Literal["cpu", "gpu"], query: str, limit: int = 20) -> list[str]:
    """Names that hold every word of the query; first of all, the one that it would be read as."""
    text = Phrase(query).rest
    if kind == "cpu":
        chip = find_chip(text)
        names, read_as = cpu_names(), [chip.cpu.name] if chip.match == "listed" else []
    else:
        match = find_card(text)
        names, read_as = gpu_names(), [match.card.name] if match else []
    words = re.findall(r"[a-z0-9]+", text.lower())
    found = [
        name for name in names if all(word in re.sub(r"[ -]", "", name.lower()) for word in words)
    ]
    return list(dict.fromkeys(read_as + found))[: max(limit, 0)]
