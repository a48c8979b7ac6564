"""PCIe links: their spellings, their rates, and what a platform leaves for each card."""

import re
from typing import NamedTuple, Self

from llamaplan.domain import InputError
from llamaplan.machine.text.phrase import Phrase

_GBS_PER_LANE = {1: 0.25, 2: 0.5, 3: 0.985, 4: 1.969, 5: 3.938, 6: 7.563}
_WIDTHS = (16, 8, 4, 2, 1)
_HOLDER = r"(?:slots?|risers?|lanes?|links?|mode|electrical(?:ly)?|each)\b"
_LANES_IN_WORDS = (
    rf"(?:@|\b(?:running at|running|at|on|in|via|riser|slot)\b(?: an?\b)?)"
    rf" ?x ?(\d+)\b(?: {_HOLDER})?",
    rf"\bx ?(\d+) {_HOLDER}",
    rf"(?<![\w.])(\d\d?) ?(?:x {_HOLDER}|lanes?\b)",
    r"@ ?(\d\d?) ?x\b",
)
_CHIPSET_LANES = 4  # what a board still finds for a card once the CPU's lanes are taken


class Pcie(NamedTuple):
    """In a slot that a user describes, 0 stands for what they leave out."""

    generation: int
    lanes: int

    @classmethod
    def from_table(cls, text: str) -> Self:
        generation, lanes = text.split("x")
        return cls(int(generation), int(lanes))

    @classmethod
    def from_label(cls, label: str) -> Self | None:
        found = re.fullmatch(r"PCIe (\d)\.0 x(\d+)", label)
        return cls(int(found[1]), int(found[2])) if found else None

    @property
    def label(self) -> str:
        return f"PCIe {self.generation}.0 x{self.lanes}"

    @property
    def gbs(self) -> float:
        return round(_GBS_PER_LANE[self.generation] * self.lanes, 2)

    def filled_from(self, default: "Pcie") -> "Pcie":
        return Pcie(self.generation or default.generation, self.lanes or default.lanes)

    def limited_by(self, other: "Pcie") -> "Pcie":
        return Pcie(min(self.generation, other.generation), min(self.lanes, other.lanes))


def take_slot(phrase: Phrase) -> Pcie | None:
    """`pcie 4.0 x16`, `gen3 x4`, `4.0x8`, `pcie x4`, `@ x8`, `x1 riser` or `oculink`."""
    bus = r"\b(?:pci[ -]?e(?:xpress)?[ -]?(?:gen ?)?|gen ?)"
    version = r"(\d)(?:\.[01])?(?![\d.])"
    cable = phrase.take(r"\b(oculink|thunderbolt|usb ?4|tb(?=[34]))(?: ?[34]\b)?")
    if found := phrase.take(rf"{bus}x ?(\d+) (?:gen ?{version}|(\d)\.0\b)"):
        generation, lanes = found[1] or found[2], found[0]
    elif found := phrase.take(rf"(?:{bus}|(?<![\w.])(?=\d\.0 ?x)){version}(?: ?x ?(\d+)\b)?"):
        generation, lanes = found
    elif found := phrase.take(rf"{bus}x ?(\d+)\b"):
        generation, lanes = "", found[0]
    elif found := phrase.take("|".join(_LANES_IN_WORDS)):
        generation, lanes = "", "".join(found)
    else:
        return Pcie(4 if cable[0] == "oculink" else 3, 4) if cable else None
    if (generation and int(generation) not in _GBS_PER_LANE) or int(lanes or 1) not in _WIDTHS:
        raise _not_a_link(phrase)
    return Pcie(int(generation or 0), int(lanes or 0))


def parse_slot(text: str) -> Pcie:
    """A link on its own, where the word `pcie` may be left out."""
    phrase = Phrase(f"pcie {text}" if re.match(r"\s*[\dxX]", text) else text)
    slot = take_slot(phrase)
    if slot is None or phrase.rest:
        raise _not_a_link(phrase)
    return slot


def default_slot(platform: Pcie, position: int, cards: int) -> Pcie:
    """The lanes shared evenly; on a crowded board the first slot keeps eight."""
    least = min(platform.lanes, 8 if position == 0 else _CHIPSET_LANES)
    share = max(platform.lanes // cards, least)
    return Pcie(platform.generation, next(width for width in _WIDTHS if width <= share))


def _not_a_link(phrase: Phrase) -> InputError:
    return InputError(
        f"'{phrase.typed}' does not name a PCIe link. Write it as 'pcie 4.0 x16', "
        "with a generation from 1 to 6 and 1, 2, 4, 8 or 16 lanes."
    )
