"""What a build does: its family's ways and its place in history. Derived, and never stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

from llamaplan.dialects import ik, llama_cpp
from llamaplan.dialects.family import EngineFamily
from llamaplan.dialects.history import upstream_changes
from llamaplan.domain import Build, Family

T = TypeVar("T")
_NEWEST_YEAR = 2026.9


@dataclass(frozen=True, kw_only=True)
class Traits(EngineFamily):
    changes: Mapping[str, bool]
    age_years: float  # behind the newest build that the constants know

    def has(self, change: str) -> bool:
        """By its name in history.toml."""
        return self.changes[change]


def by_family(family: Family | None, *, llama_cpp: T, ik: T) -> T:
    """A family that is not known is taken for llama.cpp."""
    return ik if family == "ik_llama.cpp" else llama_cpp


def family_named(name: Family | None) -> EngineFamily:
    return by_family(name, llama_cpp=llama_cpp.FAMILY, ik=ik.FAMILY)


@lru_cache(maxsize=64)
def traits_of(build: Build) -> Traits:
    changes = {
        name: build.family in rows and rows[build.family].is_in(build)
        for name, rows in upstream_changes().items()
    }
    year = int(build.date[:4]) + (int(build.date[5:7]) - 0.5) / 12 if build.date else _NEWEST_YEAR
    age_years = max(_NEWEST_YEAR - year, 0)
    return Traits(**vars(family_named(build.family)), changes=changes, age_years=age_years)


def accepts(build: Build, option: str) -> bool:
    """False only where the build's own --help shows that it lacks the option."""
    is_known = bool(build.server_options) and traits_of(build).has_complete_help
    return not is_known or option in build.server_options
