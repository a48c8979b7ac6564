"""Numbers and test labels, in any locale. Each reader raises Unreadable with the cause."""

import re

from llamaplan.basics.sizes import GIB
from llamaplan.basics.text import printable
from llamaplan.domain import Probe, Test
from llamaplan.domain.tokens import MAX_TOKENS
from llamaplan.domain.workload import MAX_USERS

_MAX_TPS = 1e6
_MAX_CELL_CHARACTERS = 60
# What code pages and keyboards make of the sign: "Â±", "┬▒", "?", "+/-", U+FFFD, or nothing.
_PLUS_MINUS = re.compile(
    r" *(?:(?:[^\x00-\x7f]|\?){1,6}|\+ ?/? ?-|&plusmn;|&#177;|\\pm) *|(?<=[.,]\d\d) +(?=\d)"
)
_LABEL = re.compile(r"(pp|tg)(\d{1,9})(?:@(?:d|pp)(\d{1,9}))?(?:,(\d{1,9})users)?")
_SIZE_UNITS = {"gib": GIB, "mib": 2**20, "gb": 1e9, "g": GIB, "b": 1, "": 1}
_PARAMETER_UNITS = {"t": 1e12, "b": 1e9, "m": 1e6, "": 1}
BOTH_PHASES = "it times prompt and generation as one rate; measure them apart"


class Unreadable(ValueError):
    """A row that cannot be imported. The text is a clause that gives the cause."""


def quoted(cell: str) -> str:
    return f"'{printable(cell[:40])}'"


def number(cell: str, decimal_mark: str = ".") -> float:
    """`decimal_mark` settles `1.330` and `1,330`: with the other mark they are ambiguous."""
    text = re.sub(r"(?<=\d)[ '_](?=\d{3}(?!\d))", "", cell[:_MAX_CELL_CHARACTERS])
    if grouped := re.fullmatch(r"[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+", text):
        text = text.replace(grouped[1], "")
    elif (mark := re.fullmatch(r"[1-9]\d{0,2}([.,])\d{3}", text)) and mark[1] != decimal_mark:
        raise Unreadable(
            f"{quoted(cell)} could be a fraction or thousands; write it with two decimals"
        )
    if not re.fullmatch(r"\d{1,18}(?:[.,]\d*)?(?:[eE][+-]?\d\d?)?", text):
        raise Unreadable(f"{quoted(cell)} is not a number")
    return float(text.replace(",", "."))


def count(cell: str) -> int:
    if re.fullmatch(r"[1-9]\d{0,2}(?:[.,' _]\d{3}){1,5}", cell):
        return int(re.sub(r"\D", "", cell))
    if whole := re.fullmatch(r"-?\d{1,18}", without_zero_decimals(cell)):
        return int(whole[0])
    raise Unreadable(f"{quoted(cell)} is not a whole number")


def without_zero_decimals(cell: str) -> str:
    """Data frames write 1 as `1.0`. Three zeros are left alone, since they may be thousands."""
    return re.sub(r"^(-?\d{1,18})[.,]00?$", r"\1", cell)


def checked_speed(tps: float) -> float:
    if not 1 / _MAX_TPS < tps < _MAX_TPS:
        raise Unreadable(f"{tps:g} t/s is not the speed of a run that worked")
    return tps


def speed(cell: str, decimal_mark: str) -> tuple[float, float | None]:
    """`43.44 ± 0.02` or `43.44`, as the mean and the standard deviation."""
    mean, *rest = _PLUS_MINUS.split(cell[:_MAX_CELL_CHARACTERS], maxsplit=1)
    tps = checked_speed(number(mean, decimal_mark))
    return tps, spread(rest[0], decimal_mark) if rest else None


def spread(cell: str, decimal_mark: str) -> float | None:
    return None if cell.lower().lstrip("-") in ("", "nan") else number(cell, decimal_mark)


def checked_probe(test: Test, tokens: int, depth: int, sequences: int = 1) -> Probe:
    if not (0 < tokens <= MAX_TOKENS and 0 <= depth <= MAX_TOKENS):
        raise Unreadable(f"{tokens} tokens at depth {depth} is not a possible test")
    if not 0 < sequences <= MAX_USERS:
        raise Unreadable(f"{sequences} sequences at once are not from 1 to {MAX_USERS}")
    return Probe(test, tokens, depth, sequences)


def labelled_probe(cell: str) -> Probe:
    """`pp 512`, `tg128 @ d4096`, ik's `tg128@pp4096`, or our `tg128, 4 users`."""
    label = cell.lower().replace(" ", "")
    if re.match(r"pp\d+\+tg\d", label):
        raise Unreadable(BOTH_PHASES)
    if not (match := _LABEL.fullmatch(label)):
        raise Unreadable(f"{quoted(cell)} is not a test such as pp512 or tg128 @ d4096")
    test: Test = "pp" if match[1] == "pp" else "tg"
    return checked_probe(test, int(match[2]), int(match[3] or 0), int(match[4] or 1))


def size_gib(cell: str) -> float | None:
    size_bytes = _scaled(cell, _SIZE_UNITS)
    return size_bytes and size_bytes / GIB


def parameters(cell: str) -> float | None:
    return _scaled(cell, _PARAMETER_UNITS)


def _scaled(cell: str, units: dict[str, float]) -> float | None:
    """None when it cannot be read: these figures only cross-check the model."""
    match = re.fullmatch(r"(.*\d) ?([a-z]*)", cell[:_MAX_CELL_CHARACTERS].lower())
    if not match or match[2] not in units:
        return None
    try:
        is_exact = not match[2] and "e" not in match[1]
        return (count(match[1]) if is_exact else number(match[1])) * units[match[2]] or None
    except Unreadable:
        return None
