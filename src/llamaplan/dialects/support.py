"""architectures.csv, read: which builds load a model, and which can draft with its MTP block."""

import csv
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import get_args

from llamaplan.dialects.history import UpstreamChange
from llamaplan.domain import Build, Family, MetadataValue

_Firsts = dict[Family, UpstreamChange]
_MTP = "mtp"


@cache
def _table() -> dict[str, dict[str, _Firsts]]:
    """By architecture, and then by what is needed."""
    lines = Path(__file__).with_name("architectures.csv").read_text("utf-8").splitlines()
    table: dict[str, dict[str, _Firsts]] = {}
    for row in csv.DictReader(line for line in lines if not line.startswith("#")):
        table.setdefault(row["architecture"], {})[row["needs"]] = {
            family: UpstreamChange("", month, first_build=int(row[f"{family} build"] or 0) or None)
            for family in get_args(Family)
            if (month := row[f"{family} month"])
        }
    return table


def first_builds(architecture: str, metadata: Mapping[str, MetadataValue]) -> _Firsts | None:
    """Of each family that loads such a file. None where the architecture is not known."""
    rows = _table().get(architecture, {})
    needed = [row for key, row in rows.items() if not key or metadata.get(key)]
    if not needed:
        return None
    return {
        family: max((row[family] for row in needed), key=_order)
        for family in needed[0]
        if all(family in row for row in needed)
    }


def can_load(build: Build, architecture: str, metadata: Mapping[str, MetadataValue]) -> bool:
    """By its number or its date. An unknown architecture gets the benefit of the doubt."""
    firsts = first_builds(architecture, metadata)
    return firsts is None or _has(build, firsts)


def drafts_with_mtp(build: Build, architecture: str) -> bool:
    rows = _table().get(architecture)
    return rows is None or _has(build, rows.get(_MTP, {}))


def keeps_index(build: Build, architecture: str) -> bool:
    """Some builds load a model with an indexer, and leave that out."""
    firsts = _table().get(architecture, {}).get("indexer")
    return firsts is None or _has(build, firsts)


def first_drafting_builds(architecture: str) -> _Firsts:
    return _table().get(architecture, {}).get(_MTP, {})


def cure_for(build: Build, firsts: _Firsts) -> str:
    """Of a build that cannot load what these can."""
    if not build.is_ik:
        return "`llamaplan engine install` fetches the newest llama.cpp"
    if build.family in firsts:
        return "Build a newer ik_llama.cpp"
    return "Give --engine llama.cpp, or the folder of such a build"


def in_words(firsts: _Firsts) -> str:
    """`llama.cpp b9840 (2026-06) or ik_llama.cpp of 2026-09`."""
    return " or ".join(
        f"{family} b{first.first_build} ({first.first_month})"
        if first.first_build
        else f"{family} of {first.first_month}"
        for family, first in firsts.items()
    )


def _has(build: Build, firsts: _Firsts) -> bool:
    return build.family in firsts and firsts[build.family].is_in(build)


def _order(first: UpstreamChange) -> tuple[str, int]:
    return first.first_month, first.first_build or 0
