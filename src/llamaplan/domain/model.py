"""A model as the engine sees it: tensors, and what each block caches."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Literal

from llamaplan.domain.warnings import CodedWarning

# Where the tensor types came from: a real header, a known file's recipe, the quantizer's
# own rules, or a mix scaled to a known size.
TypeSource = Literal["header", "recipe", "rules", "guessed"]
FLOAT_TYPES = ("f32", "f16", "bf16")  # every other tensor or cache type is quantized
MetadataValue = int | float | bool | str | tuple[int | float | bool | str, ...]
_LOOKUP_TABLES = re.compile(r"(token|position|engram)_embd\.|token_types|tid2eid")


@dataclass(frozen=True, slots=True)
class Tensor:
    name: str
    shape: tuple[int, ...]  # ggml order: the row length comes first
    type_name: str  # as ggml spells it: "q4_K", "f32"
    size_bytes: int

    @property
    def elements(self) -> int:
        return prod(self.shape)

    @property
    def block(self) -> int | None:
        """The index in `blk.N.`, or None for embeddings and the output layer."""
        parts = self.name.split(".", 2)
        if len(parts) == 3 and parts[0] == "blk" and parts[1].isdecimal():
            return int(parts[1])
        return None

    @property
    def is_routed_expert(self) -> bool:
        return "_exps" in self.name or "_chexps" in self.name

    @property
    def is_lookup_table(self) -> bool:
        """A token reads a few rows of it, and multiplies by none."""
        return bool(_LOOKUP_TABLES.search(self.name))


@dataclass(frozen=True, slots=True)
class Layer:
    """The attention or recurrent part of one block."""

    cache: str  # the `kind` of a class in cost/caches.py: "full", "window", "latent", ...
    heads: int = 0
    kv_heads: int = 0
    key_length: int = 0
    value_length: int = 0
    state_elements: int = 0  # f32 values per sequence, where the block has a recurrent part
    tokens_per_cell: int = 1  # of a cache that is compressed, or that is scanned in pools
    top_k: int = 0  # the cells that an indexer leaves to attend to. 0 is all.
    source: int | None = None  # the block that owns this cache, where this one only reads it
    beside: tuple["Layer", ...] = ()  # the block's further caches


@dataclass(frozen=True, slots=True)
class DraftFile:
    """A published file that drafts for a model, and is none by itself."""

    kind: str  # "mtp", "dflash", "dspark" or "eagle3"
    repo: str
    path: str
    size_bytes: int


@dataclass(frozen=True, eq=False)  # identity is the key of the cost model's caches
class Model:
    name: str
    quant: str
    spec: str  # text that loads this model again
    architecture: str
    tensors: tuple[Tensor, ...] = field(repr=False)
    layers: tuple[Layer, ...] = field(repr=False)  # one per block, MTP and repeats included
    metadata: Mapping[str, MetadataValue] = field(repr=False)  # without the architecture prefix
    vocab_size: int
    embedding_length: int
    context_length: int
    expert_count: int = 0
    experts_used: int = 0
    window_tokens: int = 0
    mtp_blocks: int = 0  # the last blocks; loaded only for MTP drafting
    type_source: TypeSource = "header"
    path: Path | None = None  # the first shard, only when all the weights are on disk
    hf_ref: str | None = None  # "owner/repo:QUANT", where a GGUF of it can be downloaded
    ik_only_types: tuple[str, ...] = ()
    mainline_only_types: tuple[str, ...] = ()
    warnings: tuple[CodedWarning, ...] = ()
    # A looped model has a further layer for each further visit. These are the blocks that they run.
    repeats: tuple[int, ...] = ()
    hf_path: str | None = None  # of its first file in the repo of `hf_ref`
    shares_hf_tag: bool = False  # so the engine's -hf, given `hf_ref` alone, may take another file
    drafts: tuple[DraftFile, ...] = ()

    @property
    def label(self) -> str:
        return f"{self.name}:{self.quant}" if self.quant else self.name

    @property
    def block_count(self) -> int:
        return len(self.layers)

    @property
    def main_blocks(self) -> int:
        """Those that the file stores, but for the MTP ones."""
        return self.block_count - self.mtp_blocks - len(self.repeats)

    @cached_property
    def size_bytes(self) -> int:
        return sum(tensor.size_bytes for tensor in self.tensors)

    @cached_property
    def parameters(self) -> int:
        return sum(tensor.elements for tensor in self.tensors)

    @property
    def bits_per_weight(self) -> float:
        return 8 * self.size_bytes / self.parameters
