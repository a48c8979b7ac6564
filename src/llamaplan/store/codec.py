"""The nouns as JSON. What is on every plan's path imports nothing heavy."""

import json
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, TypeVar, get_args

from llamaplan.domain.build import Build, Dialect, Family
from llamaplan.domain.warnings import CodedWarning, warning_codes

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")
_NOT_STORED = ("server_options", "bench_options")  # large, and read from the engine again


def plain(value: Any) -> object:
    """What JSON can hold of a value that it does not know."""
    if is_dataclass(value):
        kept = {f.name: getattr(value, f.name) for f in fields(value) if f.name not in _NOT_STORED}
        if kept.get("warnings"):
            kept["warning_codes"] = warning_codes(kept["warnings"])
        return kept
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, frozenset):
        return sorted(value)
    return value.item()  # a numpy number


def encode(value: object, default: Callable[[Any], object] = plain) -> str:
    return json.dumps(value, default=default, separators=(",", ":"))


def decode(kind: type[T], text: str | bytes) -> T:
    """Raises ValueError or TypeError for a damaged text."""
    parsed = json.loads(text, object_hook=_with_coded_warnings)
    decoded: T = _adapter(kind).validate_python(parsed)  # type: ignore[arg-type]
    return decoded


def build_of_measurement(text: bytes) -> Build:
    """Raises ValueError, TypeError or KeyError for a damaged text."""
    stored = json.loads(text)["build"]
    family, dialect, number, date = (stored[k] for k in ("family", "dialect", "number", "date"))
    features, folder = stored["cpu_features"], stored["folder"]
    is_named = family in get_args(Family) and dialect in get_args(Dialect)
    if not (is_named and isinstance(number, int | None) and isinstance(date, str | None)):
        raise ValueError("no build is named so")
    features = None if features is None else tuple(features)
    return Build(
        family,
        dialect,
        number,
        str(stored["commit"]),
        date,
        features,
        Path(folder) if folder else None,
    )


def _with_coded_warnings(record: dict[str, Any]) -> dict[str, Any]:
    if texts := record.get("warnings"):
        codes = record.get("warning_codes") or warning_codes(texts)
        record["warnings"] = list(map(CodedWarning.of, codes, texts))
    return record


@cache
def _adapter(kind: type) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
