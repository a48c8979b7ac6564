"""The tensor types of llama.cpp and ik_llama.cpp, and the bytes that they take."""

import csv
from dataclasses import dataclass
from functools import cache, lru_cache
from math import prod

from llamaplan.basics.text import printable
from llamaplan.domain import InputError, Tensor
from llamaplan.model.tables import DATA_FOLDER

Shape = tuple[int, ...]
_I2_S_TRAILER_BYTES = 32
_UNKNOWN_PREFIX = "type_"


@dataclass(frozen=True, slots=True)
class TensorType:
    """One row of data/tensor-types.csv, whose head explains the fields."""

    id: int
    name: str
    engines: str
    block_size: int
    block_bytes: int
    row_extra: int
    interleave: int
    scale: str
    scale_offset: int
    scale_count: int
    unit_rms: float

    @property
    def bits(self) -> float:
        return 8 * self.block_bytes / self.block_size

    def fits(self, shape: Shape) -> bool:
        return shape[0] % self.block_size == 0 and prod(shape[1:]) % self.interleave == 0

    def row_bytes(self, elements: int) -> int:
        return self.row_extra + -(-elements // self.block_size) * self.block_bytes

    def tensor_bytes(self, shape: Shape) -> int:
        trailer = _I2_S_TRAILER_BYTES if self.name == "i2_s" else 0
        return self.row_bytes(shape[0]) * prod(shape[1:]) + trailer


@cache
def types_by_id() -> dict[int, TensorType]:
    lines = (DATA_FOLDER / "tensor-types.csv").read_text(encoding="utf-8").splitlines()
    _, *rows = csv.reader(line for line in lines if not line.startswith("#"))
    columns = (int, str, str, int, int, int, int, str, int, int, float)
    types = [TensorType(*(to(cell) for to, cell in zip(columns, row, strict=True))) for row in rows]
    return {kind.id: kind for kind in types}


@cache
def _types_by_name() -> dict[str, TensorType]:
    by_name = {kind.name.lower(): kind for kind in types_by_id().values()}
    return by_name | {"q1_0_g128": by_name["q1_0"]}


def find_type(type_name: str) -> TensorType | None:
    return _types_by_name().get(type_name.lower())


@lru_cache(maxsize=256)
def tensor_type(type_name: str) -> TensorType:
    kind = find_type(type_name)
    if kind is None:
        raise InputError(
            f"'{printable(type_name)}' is not a tensor type that llamaplan knows. "
            "Use one of ggml's, such as f16, q8_0 or q4_K."
        )
    return kind


def row_bytes(type_name: str, elements: int) -> int:
    return tensor_type(type_name).row_bytes(elements)


def bits_per_weight(type_name: str) -> float:
    """Without the few bytes that some of ik's types add to each row."""
    return tensor_type(type_name).bits


@lru_cache(maxsize=2**14)  # a model's quants have many tensors in common
def sized_tensor(name: str, shape: Shape, type_name: str) -> Tensor:
    kind = tensor_type(type_name)
    return Tensor(name, shape, kind.name, kind.tensor_bytes(shape))


def unknown_type_name(number: int) -> str:
    return f"{_UNKNOWN_PREFIX}{number}"


def type_id(type_name: str) -> int:
    if type_name.startswith(_UNKNOWN_PREFIX):
        return int(type_name.removeprefix(_UNKNOWN_PREFIX))
    return tensor_type(type_name).id
