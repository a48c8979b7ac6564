"""Short, exact regexes for sets of blocks, free of the characters that split `-ot` values."""

from collections.abc import Iterable
from itertools import groupby


def number_runs(numbers: Iterable[int]) -> list[tuple[int, int]]:
    """1, 2, 3, 7 as (1, 3), (7, 7)."""
    runs = []
    for _, pairs in groupby(enumerate(sorted(set(numbers))), key=lambda pair: pair[1] - pair[0]):
        run = [number for _, number in pairs]
        runs.append((run[0], run[-1]))
    return runs


def block_ranges(blocks: Iterable[int]) -> str:
    """For people: "1-3, 7"."""
    return ", ".join(str(a) if a == b else f"{a}-{b}" for a, b in number_runs(blocks))


def block_pattern(blocks: Iterable[int]) -> str:
    """For the engine: "(8|9|[12][0-9]|30)"."""
    last_digits = [
        (tens, _digit_class(block % 10 for block in group))
        for tens, group in groupby(sorted(set(blocks)), key=lambda block: block // 10)
    ]
    choices = []
    # Tens of one width that share their last digits and their hundreds become one class.
    for (digits, hundreds, has_tens), same in groupby(
        last_digits, key=lambda pair: (pair[1], pair[0] // 10, pair[0] > 0)
    ):
        tens_class = _digit_class(tens % 10 for tens, _ in same) if has_tens else ""
        choices.append(f"{hundreds or ''}{tens_class}{digits}")
    return choices[0] if len(choices) == 1 else f"({'|'.join(choices)})"


def _digit_class(digits: Iterable[int]) -> str:
    text = "".join(
        str(a) if a == b else f"{a}{b}" if b == a + 1 else f"{a}-{b}"
        for a, b in number_runs(digits)
    )
    return text if len(text) == 1 else f"[{text}]"
