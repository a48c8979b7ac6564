"""history.toml, read: when each upstream change came, and the month of a build."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from llamaplan.domain import Build, Family


@dataclass(frozen=True, slots=True)
class UpstreamChange:
    """One row. The head of the file explains the fields."""

    link: str
    first_month: str
    until: str | None = None
    first_build: int | None = None
    option: str | None = None
    while_listed: str | None = None

    def is_in(self, build: Build) -> bool:
        if self.option and build.server_options:
            return self.option in build.server_options
        if build.number and self.first_build:
            has_begun = build.number >= self.first_build
        else:
            has_begun = build.date is None or build.date >= self.first_month
        if self.until is None or not has_begun:
            return has_begun
        if build.date is None:
            return self.while_listed in build.server_options
        return build.date[:7] <= self.until


@cache
def _history() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("history.toml").read_text("utf-8"))


@cache
def upstream_changes() -> dict[str, dict[Family, UpstreamChange]]:
    def change(row: dict[str, Any]) -> UpstreamChange:
        others = {key: value for key, value in row.items() if key != "from"}  # a keyword of Python
        return UpstreamChange(first_month=row["from"], **others)

    return {
        name: {family: change(row) for family, row in rows.items()}
        for name, rows in _history()["changes"].items()
    }


def month_of_build(number: int) -> str | None:
    """Of llama.cpp. None for a build newer than any known."""
    points = [
        (int(known), int(month[:4]) * 12 + int(month[5:]) - 1)
        for known, month in _history()["build_months"].items()
    ]
    if number > points[-1][0]:
        return None
    after = next(i for i, (known, _) in enumerate(points) if i and known >= number)
    (low, low_month), (high, high_month) = points[after - 1], points[after]
    month = round(low_month + (high_month - low_month) * (number - low) / (high - low))
    return f"{month // 12}-{month % 12 + 1:02d}"
