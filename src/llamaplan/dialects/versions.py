"""A Build from its name, from a report of it, or from what its programs say."""

import re
from dataclasses import replace

from llamaplan.dialects import ik
from llamaplan.dialects.history import month_of_build
from llamaplan.dialects.tool_flags import Tool
from llamaplan.dialects.traits import traits_of
from llamaplan.domain import Build, Family

_UNNUMBERED_MMAP_MONTH = "2026-05"  # the likeliest, for a build that lacks -lm and any number


def newest_build(family: Family) -> Build:
    return Build(family, "ik") if family == ik.FAMILY.name else Build(family)


def described_build(
    family: Family | None, number: int | None = None, commit: str = "", date: str | None = None
) -> Build:
    """A family that is not known is taken for llama.cpp, whose numbers tell the date."""
    build = replace(newest_build(family or "llama.cpp"), number=number, commit=commit, date=date)
    if build.is_ik or number is None:
        return build
    build = replace(build, date=month_of_build(number))
    return build if traits_of(build).has("load_mode") else replace(build, dialect="mmap")


def named_build(name: str) -> Build | None:
    """`llama.cpp`, `llama.cpp@b9222` or `ik_llama.cpp`. None for any other text."""
    text = name.strip().lower()
    if re.fullmatch(r"ik([_-]llama(\.cpp)?)?", text):
        return newest_build(ik.FAMILY.name)
    match = re.fullmatch(r"(?:llama\.cpp|mainline)(?:@b?([0-9]{1,6}))?", text)
    return match and described_build(None, int(match[1]) if match[1] else None)


def reported_build(engine: str, version: str, date: str | None) -> Build:
    """As a row of the corpus gives it. Its own date outranks its number."""
    if "ik" in engine.lower():
        return described_build(ik.FAMILY.name, date=date)
    number = re.fullmatch(r"b?([1-9]\d{3,4})", version)
    return Build(date=date or (month_of_build(int(number[1])) if number else None))


def probed_build(number: int | None, commit: str, server_options: frozenset[str]) -> Build:
    """The family and the dialect are read from --help, since packagers change the version."""
    if ik.TELLING_HELP & server_options:
        return replace(
            described_build(ik.FAMILY.name, number, commit), server_options=server_options
        )
    build = replace(described_build(None, number, commit), server_options=server_options)
    if traits_of(build).has("load_mode"):
        return replace(build, dialect="load-mode")
    return replace(build, dialect="mmap", date=build.date or _UNNUMBERED_MMAP_MONTH)


def flash_is_default(build: Build, tool: Tool) -> bool:
    traits = traits_of(build)
    if tool == "bench":
        return traits.has("bench_flash_by_default")
    return traits.has("flash_by_default")
