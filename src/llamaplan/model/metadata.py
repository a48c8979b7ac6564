"""Numbers from a model's metadata, checked as they are read."""

from collections.abc import Mapping
from dataclasses import dataclass

from llamaplan.domain import InputError, MetadataValue
from llamaplan.model.limits import MAX_BLOCKS, MAX_DIMENSION


@dataclass(frozen=True)
class Metadata:
    values: Mapping[str, MetadataValue]
    origin: str  # names the model in messages

    def count(self, key: str, default: int = 0, *, limit: int = MAX_DIMENSION) -> int:
        """A whole number; of a per-layer array, the largest."""
        value = self.values.get(key, default)
        items = value if isinstance(value, tuple) else (value,)
        return max((self._checked(key, item, limit) for item in items), default=default)

    def required(self, key: str, *, limit: int = MAX_DIMENSION) -> int:
        value = self.count(key, limit=limit)
        if not value:
            raise self.fault(f"gives no {key}")
        return value

    def per_block(self, key: str, default: int = 0) -> list[int]:
        """A value for each block, whether the key holds one number or an array."""
        value = self.values.get(key)
        if not isinstance(value, tuple):
            return [self.count(key, default)] * self.blocks
        if not self.main_blocks <= len(value) <= self.blocks:
            raise self.fault(f"has {len(value)} values of {key} for {self.blocks} blocks")
        counts = [self._checked(key, item, MAX_DIMENSION) for item in value]
        return counts + counts[-1:] * (self.blocks - len(counts))

    @property
    def blocks(self) -> int:
        return self.required("block_count", limit=MAX_BLOCKS)

    @property
    def main_blocks(self) -> int:
        """The blocks before the MTP ones."""
        return self.blocks - self.count("nextn_predict_layers", limit=self.blocks - 1)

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
