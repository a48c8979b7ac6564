"""Numbers from a model's metadata, checked as they are read."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from llamaplan.domain import InputError, MetadataValue
from llamaplan.model.limits import MAX_BLOCKS, MAX_DIMENSION

_NOT_PER_BLOCK = re.compile(r"dimension_sections|source_layers|^ple\.|^engram\.")


@dataclass(frozen=True)
class Metadata:
    values: Mapping[str, MetadataValue]
    origin: str  # names the model in messages

    def count(self, key: str, default: int = 0, *, limit: int = MAX_DIMENSION) -> int:
        """A whole number; of a per-layer array, the largest."""
        value = self.values.get(key, default)
        if not isinstance(value, tuple):
            return self._checked(key, value, limit)
        return max((self._checked(key, item, limit) for item in value), default=default)

    def required(self, key: str, *, limit: int = MAX_DIMENSION) -> int:
        value = self.count(key, limit=limit)
        if not value:
            raise self.fault(f"gives no {key}")
        return value

    def numbers(self, key: str, *, limit: int = MAX_DIMENSION) -> list[int]:
        value = self.values.get(key, ())
        items = value if isinstance(value, tuple) else (value,)
        return [self._checked(key, item, limit) for item in items]

    def of_block(self, key: str, block: int, default: int = 0) -> int:
        value = self.values.get(key)
        if not isinstance(value, tuple):
            return self.count(key, default)
        if len(value) == self.blocks:
            return self._checked(key, value[block], MAX_DIMENSION)
        return self.per_block(key)[block]

    def per_block(self, key: str, default: int = 0) -> list[int]:
        """A value for each block, whether the key holds one number or an array."""
        value = self.values.get(key)
        if not isinstance(value, tuple):
            return [self.count(key, default)] * self.blocks
        if key == "attention.compress_ratios":  # also lists drafting blocks that the file lacks
            value = value[: self.blocks]
        if not self.main_blocks <= len(value) <= self.blocks:
            raise self.fault(f"has {len(value)} values of {key} for {self.blocks} blocks")
        counts = [self._checked(key, item, MAX_DIMENSION) for item in value]
        return counts + counts[-1:] * (self.blocks - len(counts))

    @cached_property
    def blocks(self) -> int:
        return self.required("block_count", limit=MAX_BLOCKS)

    @cached_property
    def main_blocks(self) -> int:
        """The blocks before the MTP ones."""
        return self.blocks - self.count("nextn_predict_layers", limit=self.blocks - 1)

    def per_block_arrays(self) -> dict[str, tuple[int | float | bool | str, ...]]:
        return {
            key: value[: self.blocks]
            for key, value in self.values.items()
            if isinstance(value, tuple)
            and len(value) >= self.main_blocks
            and not _NOT_PER_BLOCK.search(key)
        }

    def with_mtp_blocks(self, count: int) -> "Metadata":
        """In each array they take the largest value, so they attend, and slide where any does."""
        if not count:
            return self
        values = {**self.values, "block_count": self.blocks + count, "nextn_predict_layers": count}
        for key, array in self.per_block_arrays().items():
            if key != "attention.indexer.types":  # the engine wants it for the main blocks alone
                values[key] = array + (max(array),) * count
        return Metadata(values, self.origin)

    def fault(self, what: str) -> InputError:
        return InputError(
            f"{self.origin} {what}. Check that it describes a language model and is not damaged."
        )

    def _checked(self, key: str, value: object, limit: int) -> int:
        if not isinstance(value, int):
            raise self.fault(f"has a {key} that is not a whole number")
        if not 0 <= value <= limit:
            raise self.fault(f"has {key} = {value:,}, outside the limit of 0 to {limit:,}")
        return int(value)
