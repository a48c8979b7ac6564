"""Reads a GGUF header from any source of bytes, skipping the vocabulary."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

from llamaplan.basics.sizes import MIB
from llamaplan.basics.text import printable
from llamaplan.domain import InputError, MetadataValue
from llamaplan.model import limits

MAGIC = b"GGUF"
DEFAULT_ALIGNMENT = 32
STRING, ARRAY = 8, 9
SCALAR_FORMATS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_MAX_RANK = 4
# Longer values are vocabularies, templates and licences: nothing that sizes a model.
_KEPT_ITEMS = limits.MAX_BLOCKS
_KEPT_STRING_BYTES = 1024

ReadRange = Callable[[int, int], bytes]  # offset, length; fewer bytes only at the end


class TensorInfo(NamedTuple):
    name: str
    shape: tuple[int, ...]
    type_id: int
    offset: int  # from the start of the data


@dataclass(frozen=True)
class GgufHeader:
    values: dict[str, MetadataValue]
    tensors: tuple[TensorInfo, ...]
    data_start: int


def read_header(read_range: ReadRange, origin: str) -> GgufHeader:
    cursor = _Cursor(read_range, origin)
    tensor_count, key_count = _read_preamble(cursor)
    values = {}
    for _ in range(key_count):
        key = cursor.name()
        value = _read_value(cursor)
        if value is not None and not key.startswith("tokenizer."):
            values[key] = value
    tensors = tuple(_read_tensor(cursor) for _ in range(tensor_count))
    alignment = values.get("general.alignment", DEFAULT_ALIGNMENT)
    if not isinstance(alignment, int) or alignment.bit_count() != 1 or not 0 < alignment <= MIB:
        raise cursor.damaged("its alignment is not a power of two")
    return GgufHeader(values, tensors, cursor.position + -cursor.position % alignment)


class _Cursor:
    def __init__(self, read_range: ReadRange, origin: str) -> None:
        self._read_range = read_range
        self.origin = origin
        self.buffer = bytearray()
        self.position = 0
        self.array_items = 0

    def load(self, end: int) -> None:
        """Have the bytes up to `end`. Reads grow, so a long header takes few requests."""
        have = len(self.buffer)
        if end > have:
            self.within(end, limits.MAX_HEADER_BYTES, "bytes of header")
            wanted = min(
                max(end, have + max(MIB // 4, min(3 * have, 8 * MIB))), limits.MAX_HEADER_BYTES
            )
            self.buffer += self._read_range(have, wanted - have)
            if end > len(self.buffer):
                raise InputError(
                    f"{self.origin} ends inside its header, after {len(self.buffer):,} bytes: "
                    "it is cut off or damaged. Download it again."
                )

    def skip(self, length: int) -> int:
        start = self.position
        self.position += length
        self.load(self.position)
        return start

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack_from(layout, self.buffer, self.skip(struct.calcsize(layout)))

    def string(self, kept_bytes: int) -> str | None:
        (length,) = self.unpack("<Q")
        start = self.skip(length)
        if length > kept_bytes:
            return None
        return printable(self.buffer[start : self.position].decode(errors="replace"))

    def name(self) -> str:
        text = self.string(limits.MAX_NAME_BYTES)
        if text is None:
            raise self.damaged(f"a name is longer than the limit of {limits.MAX_NAME_BYTES} bytes")
        return text

    def skip_strings(self, count: int) -> None:
        """The one hot loop: a vocabulary and its merges are up to a million strings."""
        length_at, buffer, position = struct.Struct("<Q").unpack_from, self.buffer, self.position
        last_loaded = len(buffer) - 8
        for _ in range(count):
            if position > last_loaded:
                self.load(position + 8)
                last_loaded = len(buffer) - 8
            position += 8 + length_at(buffer, position)[0]
        self.skip(position - self.position)

    def within(self, count: int, limit: int, what: str) -> None:
        if count > limit:
            raise self.damaged(f"it claims {count:,} {what}, over the limit of {limit:,}")

    def damaged(self, cause: str) -> InputError:
        return InputError(
            f"Cannot read {self.origin}: {cause}. If it is damaged, download it again."
        )


def _read_preamble(cursor: _Cursor) -> tuple[int, int]:
    (magic,) = cursor.unpack("<4s")
    if magic != MAGIC:
        seems = {b"vers": "a Git LFS pointer", b"<!DO": "a web page", b"<!do": "a web page"}
        cause = f"{seems[magic]}, not" if magic in seems else "not"
        raise InputError(
            f"{cursor.origin} is {cause} a GGUF file. Name the model's .gguf file or config.json."
        )
    version, tensor_count, key_count = cursor.unpack("<IQQ")
    if version not in (2, 3):
        kind = "a big-endian GGUF" if version & 0xFFFF == 0 else f"GGUF version {version}"
        raise InputError(
            f"{cursor.origin} is {kind}, and llamaplan reads little-endian versions 2 and 3. "
            "Get another conversion of the model."
        )
    cursor.within(tensor_count, limits.MAX_TENSORS, "tensors")
    cursor.within(key_count, limits.MAX_KEYS, "metadata keys")
    return tensor_count, key_count


def _read_value(cursor: _Cursor) -> MetadataValue | None:
    (value_type,) = cursor.unpack("<I")
    if value_type == STRING:
        return cursor.string(_KEPT_STRING_BYTES)
    if value_type != ARRAY:
        scalar: int | float = cursor.unpack(f"<{_scalar_format(cursor, value_type)}")[0]
        return scalar
    item_type, count = cursor.unpack("<IQ")
    cursor.array_items += count
    cursor.within(cursor.array_items, limits.MAX_ARRAY_ITEMS, "array items")
    if item_type == STRING:
        cursor.skip_strings(count)
        return None
    layout = f"<{count}{_scalar_format(cursor, item_type)}"
    if count <= _KEPT_ITEMS:
        return cursor.unpack(layout)
    cursor.skip(struct.calcsize(layout))
    return None


def _scalar_format(cursor: _Cursor, value_type: int) -> str:
    if value_type == ARRAY:
        raise cursor.damaged("it nests arrays, which no engine reads; the limit is one level")
    if value_type not in SCALAR_FORMATS:
        raise cursor.damaged(f"its metadata has the unknown value type {value_type}")
    return SCALAR_FORMATS[value_type]


def _read_tensor(cursor: _Cursor) -> TensorInfo:
    name = cursor.name()
    (rank,) = cursor.unpack("<I")
    cursor.within(rank, _MAX_RANK, f"dimensions for {name}")
    *shape, type_id, offset = cursor.unpack(f"<{rank}QIQ")
    if 0 in shape:
        raise cursor.damaged(f"the tensor {name} is empty")
    cursor.within(prod(shape), limits.MAX_TENSOR_ELEMENTS, f"elements for {name}")
    return TensorInfo(name, tuple(shape) or (1,), type_id, offset)
