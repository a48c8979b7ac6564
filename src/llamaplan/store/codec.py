"""The nouns as JSON. Writing is on every command's path, so it imports nothing heavy."""

import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")
_NOT_STORED = ("server_options", "bench_options")  # large, and read from the engine again


def encode(value: object) -> str:
    return json.dumps(value, default=_plain, separators=(",", ":"))


def _plain(value: Any) -> object:
    if is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in fields(value) if f.name not in _NOT_STORED}
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, frozenset):
        return sorted(value)
    return value.item()  # a numpy number


def decode(kind: type[T], text: str | bytes) -> T:
    decoded: T = _adapter(kind).validate_python(json.loads(text))  # type: ignore[arg-type]
    return decoded


@cache
def _adapter(kind: type) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
