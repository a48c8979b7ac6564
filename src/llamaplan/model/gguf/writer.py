"""A GGUF header as bytes."""

import struct
from collections.abc import Mapping, Sequence

from llamaplan.domain import MetadataValue, Tensor
from llamaplan.model.gguf.reader import ARRAY, DEFAULT_ALIGNMENT, MAGIC, SCALAR_FORMATS, STRING
from llamaplan.model.quants.tensor_types import type_id

_VERSION = 3
_TYPE_IDS = {code: value_type for value_type, code in SCALAR_FORMATS.items()}


def padded(size_bytes: int) -> int:
    return size_bytes + -size_bytes % DEFAULT_ALIGNMENT


def header_bytes(values: Mapping[str, MetadataValue], tensors: Sequence[Tensor]) -> bytes:
    """The header, padded so that the tensors follow it in order, each padded in turn."""
    parts = [MAGIC, struct.pack("<IQQ", _VERSION, len(tensors), len(values))]
    for key, value in values.items():
        parts += [_string(key), _value(value)]
    offset = 0
    for tensor in tensors:
        rank, kind = len(tensor.shape), type_id(tensor.type_name)
        parts += [
            _string(tensor.name),
            struct.pack(f"<I{rank}QIQ", rank, *tensor.shape, kind, offset),
        ]
        offset += padded(tensor.size_bytes)
    header = b"".join(parts)
    return header.ljust(padded(len(header)), b"\0")


def _string(text: str) -> bytes:
    data = text.encode(errors="replace")
    return len(data).to_bytes(8, "little") + data


def _value(value: MetadataValue) -> bytes:
    items = value if isinstance(value, tuple) else (value,)
    if items and isinstance(items[0], str):
        value_type, data = STRING, b"".join(_string(str(item)) for item in items)
    else:
        code = _format(items, in_array=isinstance(value, tuple))
        value_type, data = _TYPE_IDS[code], struct.pack(f"<{len(items)}{code}", *items)
    if isinstance(value, tuple):
        return struct.pack("<IIQ", ARRAY, value_type, len(items)) + data
    return struct.pack("<I", value_type) + data


def _format(items: Sequence[object], *, in_array: bool) -> str:
    """The engine is strict: as its converter does, write u32, but i32 in arrays, and f32."""
    if items and isinstance(items[0], bool):
        return "?"
    floats = [item for item in items if isinstance(item, float)]
    if floats:
        return "d" if any(3.4e38 < abs(item) < float("inf") for item in floats) else "f"
    numbers = [item for item in items if isinstance(item, int)] or [0]
    low, high = min(numbers), max(numbers)
    if (in_array or low < 0) and low >= -(2**31) and high < 2**31:
        return "i"
    return "q" if low < 0 else "I" if high < 2**32 else "Q"
