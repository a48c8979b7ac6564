"""A model before quantization: its metadata, and the tensors that follow from that."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from llamaplan.model.architectures.blocks import all_shapes
from llamaplan.model.architectures.parts import Shapes
from llamaplan.model.metadata import Metadata
from llamaplan.model.tables import read_table


@dataclass(frozen=True)
class Blueprint:
    """`traits` are what the metadata does not show. catalogue/entry_format.py lists them."""

    architecture: str
    metadata: Metadata
    vocab_size: int
    traits: frozenset[str] = frozenset()
    listed_shapes: Shapes | None = None  # as a header gave them, so no code need derive them
    listed_types: Mapping[str, str] = field(default_factory=dict)  # which no quant changes

    @cached_property
    def width(self) -> int:
        return self.metadata.required("embedding_length")

    @cached_property
    def heads(self) -> int:
        return self.metadata.required("attention.head_count")

    @cached_property
    def kv_heads(self) -> int:
        return self.metadata.count("attention.head_count_kv") or self.heads

    @cached_property
    def head_length(self) -> int:
        return self.metadata.count("attention.key_length") or max(self.width // self.heads, 1)

    @cached_property
    def experts(self) -> int:
        return self.metadata.count("expert_count")

    @cached_property
    def shapes(self) -> Shapes:
        """Every tensor's shape by its name, in the order of the blocks."""
        shapes = self.listed_shapes or all_shapes(self)
        if any(min(shape) < 1 for shape in shapes.values()):
            raise self.metadata.fault("gives a tensor no size")
        return shapes

    @cached_property
    def kept_types(self) -> dict[str, str]:
        """The type of each tensor that the quantizer leaves alone."""
        rules = [
            (re.compile(rule), kind) for kind, rule in read_table("quants.toml")["kept"].items()
        ]
        kept = {}
        for name, shape in self.shapes.items():
            if listed := self.listed_types.get(name):
                kept[name] = listed
            elif len(shape) < 2 or not name.endswith(".weight"):
                kept[name] = "f32"
            elif by_rule := next((kind for rule, kind in rules if rule.search(name)), None):
                kept[name] = by_rule
        return kept
