"""Builds known by name alone: `llama.cpp`, `llama.cpp@b9222`, `ik_llama.cpp`."""

import re

from llamaplan.domain import Build

# The month of llama.cpp builds that public reports give with a date.
_BUILD_MONTHS = (
    (2800, 2024, 5),
    (4008, 2024, 11),
    (4418, 2025, 1),
    (5192, 2025, 4),
    (5830, 2025, 7),
    (6111, 2025, 8),
    (7423, 2025, 12),
    (7941, 2026, 2),
    (9222, 2026, 5),
    (9518, 2026, 6),
    (10884, 2026, 9),
    (11829, 2026, 10),
)
# Builds of July and August 2026 take both spellings, so any number among them will do.
_FIRST_LOAD_MODE_BUILD = 10500


def month_of_build(number: int) -> str | None:
    """None for a build newer than any known."""
    if number > _BUILD_MONTHS[-1][0]:
        return None
    points = [(known, year * 12 + month - 1) for known, year, month in _BUILD_MONTHS]
    after = next(i for i, (known, _) in enumerate(points) if i and known >= number)
    (low, low_month), (high, high_month) = points[after - 1], points[after]
    month = round(low_month + (high_month - low_month) * (number - low) / (high - low))
    return f"{month // 12}-{month % 12 + 1:02d}"


def named_build(name: str) -> Build | None:
    """None when the text is not an engine's name."""
    text = name.strip().lower()
    if re.fullmatch(r"ik([_-]llama(\.cpp)?)?", text):
        return Build("ik_llama.cpp", "ik")
    match = re.fullmatch(r"(?:llama\.cpp|mainline)(?:@b?([0-9]{1,6}))?", text)
    if not match:
        return None
    if not match[1]:
        return Build()
    number = int(match[1])
    return Build(
        dialect="load-mode" if number >= _FIRST_LOAD_MODE_BUILD else "mmap",
        number=number,
        date=month_of_build(number),
    )
