"""A typed description, from which each reader takes the words that it understands."""

import re
from collections.abc import Sequence

from llamaplan.basics.text import plain, printable
from llamaplan.domain import InputError

MAX_CHARACTERS = 400
MAX_DEVICES = 64
# A minus sign is part of the number unless it joins words, as in "A100-SXM4-80GB".
NUMBER = r"(?<![\w.])(-?\d+(?:\.\d+)?|-?\.\d+)"
LIMITS = {
    "cores": (1, 4096),
    "sockets": (1, 16),
    "devices": (1, MAX_DEVICES),
    "GiB": (0.125, 65536),
    "GB/s": (0.01, 100_000),
    "TFLOPS": (0.001, 100_000),
    "MT/s": (400, 20_000),
    "channels": (1, 256),
    "modules": (1, 512),
    "GHz": (0.2, 10),
    "Gb/s": (0.001, 3200),
    "ms": (0.0001, 5000),
}
_GIB_PER_UNIT = {"m": 1 / 1024, "g": 1.0, "t": 1024.0}
COUNT_WORDS = {"single": 1, "dual": 2, "twin": 2, "triple": 3, "quad": 4, "pair": 2, "couple": 2}
COUNT_WORDS |= {"one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "seven": 7}
COUNT_WORDS |= {"eight": 8, "nine": 9, "ten": 10, "eleven": 11, "twelve": 12, "sixteen": 16}
COUNT = rf"(?<![\w.-])(\d{{1,3}}|{'|'.join(COUNT_WORDS)})"
_DASHES_AND_TIMES = str.maketrans({"×": "x", "*": "x", "–": "-", "—": "-", "‑": "-", "−": "-"})


def within_limits(value: float, unit: str, source: str) -> float:
    low, high = LIMITS[unit]
    if not low <= value <= high:
        raise InputError(
            f"{value:g} {unit} in '{printable(source)}' cannot be right. "
            f"Give between {low:g} and {high:g}."
        )
    return value


def check_device_count(count: int) -> None:
    if count > MAX_DEVICES:
        raise InputError(f"That is over the limit of {MAX_DEVICES} devices. Name fewer.")


class Phrase:
    def __init__(self, text: str) -> None:
        if len(text) > MAX_CHARACTERS:
            raise InputError(
                f"'{printable(text[:40])}…' is longer than {MAX_CHARACTERS} characters. "
                "Give only the part's name and numbers."
            )
        self.typed = printable(" ".join(plain(text).split()))
        rest = re.sub(r"(?i)\((r|tm|c)\)|[®™]", " ", self.typed).translate(_DASHES_AND_TIMES)
        rest = re.sub(r"(?<![\w.-])([1-9]\d?),(\d{3}) ?(?=[gGmM])", r"\1\2", rest)
        self._rest = re.sub(r"(?<=\d),(\d\d?) ?(?=[gGtTmM])", r".\1", rest)

    @property
    def rest(self) -> str:
        """What nobody has taken, in its own letter case."""
        return " ".join(re.sub(r"\(\s*\)", " ", self._rest).split()).strip(" ,@-/")

    def take(self, pattern: str) -> tuple[str, ...] | None:
        """Remove the pattern and give its groups in lower case. Two that differ are refused."""
        found = list(re.finditer(pattern, self._rest, re.IGNORECASE))
        if not found:
            return None
        groups = [tuple(group.lower() for group in match.groups("")) for match in found]
        for other, match in zip(groups, found, strict=True):
            if other != groups[0]:
                raise InputError(
                    f"'{self.typed}' says both '{found[0][0].strip()}' and '{match[0].strip()}'. "
                    "Keep one."
                )
        self._rest = found[0].re.sub(" ", self._rest)
        return groups[0]

    def drop(self, pattern: str) -> None:
        self._rest = re.sub(pattern, " ", self._rest, flags=re.IGNORECASE)

    def take_number(self, suffix: str, unit: str) -> float | None:
        found = self.take(rf"{NUMBER}[ -]?(?:{suffix})(?![a-z])")
        return self.checked(float(found[0]), unit) if found else None

    def take_whole_number(self, suffix: str, unit: str) -> int | None:
        value = self.take_number(suffix, unit)
        if value is not None and not value.is_integer():
            raise InputError(f"'{self.typed}' has {value:g} {unit}. Give a whole number.")
        return None if value is None else int(value)

    def take_bandwidth_gbs(self) -> float | None:
        found = self.take(rf"{NUMBER} ?([gt])(i?)b(?: ?/ ?s(?:ec)?|p?s)\b")
        if not found:
            return None
        unit_bytes = (1024 if found[2] else 1000) ** (4 if found[1] == "t" else 3)
        return self.checked(float(found[0]) * unit_bytes / 1e9, "GB/s")

    def take_size_gib(self) -> float | None:
        # Without a B, "780M" and "140T" are names.
        found = self.take(rf"{NUMBER} ?([mgt])(?:i?b|igs?|o)?\b(?<!\dm)(?<!\d m)(?<!\d\dt)")
        return self.checked(float(found[0]) * _GIB_PER_UNIT[found[1]], "GiB") if found else None

    def take_leading_count(self, unit: str) -> int | None:
        """`2x`, `2 x`, `dual` or `a pair of` before a name."""
        self.drop(r"^\s*(?:an?|my|the) (?=[a-z]|\d{4})")
        words = rf"({'|'.join(COUNT_WORDS)})\b(?![ -]?core)(?: of\b)?"
        found = self.take(rf"^\s*(?:(-?\d{{1,3}}) ?x(?!eon)|{words})")
        return self.count(found[0] or found[1], unit) if found else None

    def count(self, word: str, unit: str) -> int:
        """Of digits or of one of the COUNT_WORDS."""
        return COUNT_WORDS.get(word) or int(self.checked(int(word), unit))

    def checked(self, value: float, unit: str) -> float:
        return within_limits(value, unit, self.typed)


def unread(words: Sequence[str]) -> str:
    return f"'{' '.join(words)}' is not understood, and is taken to change nothing."
