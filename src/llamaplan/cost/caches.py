"""A class for each kind of thing that a block keeps between tokens. A block may have several."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, ClassVar

from llamaplan.basics.sizes import MIB, round_up
from llamaplan.cost.table import table_of
from llamaplan.dialects.support import keeps_index
from llamaplan.domain import FLOAT_TYPES, Backend, InputError, Layer, Model
from llamaplan.model import row_bytes
from llamaplan.model.architectures.layers import is_listed

if TYPE_CHECKING:
    from llamaplan.cost.setup import Layout

Tensors = dict[str, float]  # sizes by name
F16_BYTES, F32_BYTES = 2, 4
MLA_ROPE_LENGTH = 64
_MLA_HEAD_LENGTH = 256  # an expanded head's K without RoPE, and its V
_FUSED_INDEXER_HEADS = 32  # DeepSeek's kind has this many or more. The others have no fused kernel.
_row_bytes = lru_cache(maxsize=256)(row_bytes)
_KINDS: list[type["Cache"]] = []


@dataclass(eq=False)
class Cache:
    """K and V for each token and head. A new kind is a subclass, which overrides what differs."""

    kind: ClassVar[str]
    is_per_head: ClassVar[bool] = True  # so a slow kernel reads it once for each query head
    stores_values: ClassVar[bool] = True  # or else V is a view of K
    has_mask: ClassVar[bool] = True
    is_state: ClassVar[bool] = False  # of a fixed size, and updated rather than attended to

    layout: "Layout"
    layer: Layer

    def __init_subclass__(cls) -> None:
        _KINDS.append(cls)

    @classmethod
    def is_kept_by(cls, layer: Layer) -> bool:
        return layer.cache == cls.kind

    @cached_property
    def cell_bytes(self) -> int:
        """Of one token."""
        if not self.stores_values:
            return self._key_bytes
        layout, layer = self.layout, self.layer
        width = layer.kv_heads * layer.value_length
        if not layout.flash:  # V is stored transposed, every layer as wide as the widest
            width = max(other.kv_heads * other.value_length for other in layout.layer_kinds)
        return self._key_bytes + _row_bytes(layout.settings.cache_type_v, width)

    @property
    def _key_bytes(self) -> int:
        layer = self.layer
        return _row_bytes(self.layout.settings.cache_type_k, layer.kv_heads * layer.key_length)

    @property
    def cells(self) -> int:
        """In each stream."""
        return self.layout.stream_cells

    @property
    def read_bytes(self) -> int:
        """Of a cell that is attended to."""
        return self.cell_bytes

    @property
    def streams(self) -> int:
        return self.layout.streams

    @property
    def size_bytes(self) -> int:
        return self.cells * self.streams * self.cell_bytes

    @property
    def is_own(self) -> bool:
        """Otherwise it is an earlier block's, and takes no room here."""
        return self.layer.source is None

    @property
    def checkpoint_bytes(self) -> int:
        """What the server copies, since it cannot roll it back."""
        return 0

    def parked_bytes(self, tokens: int) -> int:
        """Of a conversation that the server has moved to its prompt cache."""
        return self.checkpoint_bytes or self.cell_bytes * tokens

    def visible(self, depth: float) -> float:
        """The cells that a token at this depth may look at."""
        return depth / self.layer.tokens_per_cell

    def attended(self, depth: float, tokens: int, backend: Backend) -> float:
        """The cells that a kernel works on. Most only mask those that an indexer has left out."""
        cells, top_k = self.visible(depth), self.layer.top_k
        return min(cells, top_k) if top_k and self._skips_unchosen(tokens, backend) else cells

    @property
    def chosen_bytes(self) -> int:
        """For each token, of the values that unmask the cells which an indexer chose."""
        return 0 if self._chooses_blocks else F32_BYTES * min(self.layer.top_k, self.cells)

    @property
    def _chooses_blocks(self) -> bool:
        return is_listed(self.layout.setup.model.architecture, "chooses_cell_blocks")

    def _skips_unchosen(self, tokens: int, backend: Backend) -> bool:
        layout, architecture = self.layout, self.layout.setup.model.architecture
        if not layout.flash or not layout.uses_indexer:
            return False
        if tokens == 1 and (backend == "CPU" or is_listed(architecture, "gathers_chosen_cells")):
            return True
        has_kernel = backend in ("CUDA", "Metal", "RPC") and layout.traits.has("sparse_attention")
        return has_kernel and not self._chooses_blocks

    def flops(self, tokens: int, cells: float) -> float:
        """Of a batch of tokens against that many cached ones."""
        layer = self.layer
        return 2.0 * layer.heads * (layer.key_length + layer.value_length) * tokens * cells

    def scratch(self, place: int) -> Tensors:
        """What a micro-batch holds in that device's compute buffer while it works on this."""
        layout, values = self.layout, self._live_values()
        if not layout.flash and self.has_mask:
            values["kq"] = self.cells * self.layer.heads
        if self.has_mask and "attention.relative_length" in layout.setup.model.metadata:
            values["position bias, and a copy"] = 2 * self.cells * self.layer.heads
        if self.layer.top_k and layout.uses_indexer:
            values["kq_mask of the chosen cells"] = self.cells * (1 if layout.flash else 2)
        tensors = {name: F32_BYTES * layout.micro_batch * count for name, count in values.items()}
        return tensors | {"cache, converted": self._converted_bytes(place)}

    def _live_values(self) -> Tensors:
        """For each token."""
        layer, model = self.layer, self.layout.setup.model
        queries = layer.heads * layer.key_length
        is_rotated = self.layout.settings.cache_type_k not in FLOAT_TYPES
        return {
            "l_out, attn_norm": 2 * model.embedding_length,
            "Qcur": queries,
            "Qcur, rotated": max(queries - model.embedding_length, 0) if is_rotated else 0,
            "gate": queries if is_listed(model.architecture, "interval_recurrent") else 0,
            "kqv_out": queries,
        }

    def _converted_bytes(self, place: int) -> float:
        """CUDA's f16 copy of a quantized cache."""
        layout, layer = self.layout, self.layer
        if (
            layout.is_cuda(place)
            and layout.traits.has("reserves_converted_cache")
            and layout.settings.cache_type_k not in FLOAT_TYPES
        ):
            values = layer.kv_heads * (layer.key_length + layer.value_length)
            return 2.0 * self.cells * self.streams * values
        return 0.0


class FullCache(Cache):
    kind = "full"


class WindowCache(Cache):
    """Attention to the last tokens only, whose cache need hold no more than those."""

    kind = "window"

    @property
    def _is_short(self) -> bool:
        is_full = self.layout.settings.full_window_cache
        return self.layout.traits.shortens_window_cache if is_full is None else not is_full

    @property
    def cells(self) -> int:
        layout = self.layout
        if not self._is_short:
            return layout.stream_cells
        sharing_slots = layout.slots // self.streams
        wanted = layout.setup.model.window_tokens * sharing_slots + layout.micro_batch
        return round_up(min(layout.stream_cells, wanted), 256)

    @property
    def checkpoint_bytes(self) -> int:
        cells = min(self.layout.setup.model.window_tokens, self.layout.stream_cells)
        return cells * self.cell_bytes if self._is_short else 0

    def visible(self, depth: float) -> float:
        return min(depth, self.layout.setup.model.window_tokens)


class LatentCache(Cache):
    """MLA: one K row for each token, of which V is a view."""

    kind = "latent"
    is_per_head = False
    stores_values = False

    @property
    def _is_expanded(self) -> bool:
        """For prompts, into plain K and V, once for each batch."""
        return self.layout.traits.has_mla_modes and self.layout.settings.mla_mode > 1

    def flops(self, tokens: int, cells: float) -> float:
        heads, rank = self.layer.heads, self.layer.key_length - MLA_ROPE_LENGTH
        if self._is_expanded and tokens > 1:
            attending = tokens * (_MLA_HEAD_LENGTH + MLA_ROPE_LENGTH)
            return 2.0 * heads * cells * (attending + rank * _MLA_HEAD_LENGTH)
        return 2.0 * heads * (self.layer.key_length + rank) * tokens * cells

    def _live_values(self) -> Tensors:
        layer, embedding = self.layer, self.layout.setup.model.embedding_length
        queries = layer.heads * layer.key_length
        values: Tensors = {"l_out, attn_norm": 2 * embedding, "Qcur": queries, "kqv": queries}
        if self.layout.flash:
            values |= {
                "fattn_mla": layer.heads * _MLA_HEAD_LENGTH / 2,
                "q_pe, q_nope": 2 * embedding,
            }
        return values

    def _converted_bytes(self, place: int) -> float:
        if not self._is_expanded:
            return super()._converted_bytes(place)
        layout = self.layout
        expanded = F32_BYTES * self.cells * layout.streams * self.layer.heads * _MLA_HEAD_LENGTH
        return 2.0 * min(expanded, layout.settings.attention_scratch_mib * MIB or expanded)


class IndexCache(Cache):
    """The keys that an indexer scores. `kv_heads` counts the rows stored, of which one is read."""

    kind = "index"
    is_per_head = False

    @cached_property
    def cell_bytes(self) -> int:
        values = _row_bytes(self.layout.settings.cache_type_v, self.layer.value_length)
        return self.layer.kv_heads * self.read_bytes + values

    @property
    def read_bytes(self) -> int:
        layout = self.layout
        type_name = "f16" if layout.traits.has_f16_indexer else layout.settings.cache_type_k
        return _row_bytes(type_name, self.layer.key_length)

    def visible(self, depth: float) -> float:
        return super().visible(depth) if self.layout.uses_indexer else 0.0

    @property
    def is_own(self) -> bool:
        setup = self.layout.setup
        return super().is_own and keeps_index(setup.build, setup.model.architecture)

    def flops(self, tokens: int, cells: float) -> float:
        return 2.0 * self.layer.heads * self.layer.key_length * tokens * cells

    def scratch(self, place: int) -> Tensors:
        layout, layer = self.layout, self.layer
        is_fused = layout.traits.has("fused_indexer") and layer.heads >= _FUSED_INDEXER_HEADS
        scores = self.visible(layout.stream_cells) * (1 if is_fused else 2 * layer.heads)
        values = {
            "l_out, attn_norm": 2 * layout.setup.model.embedding_length,
            "indexer_q": 2 * layer.heads * layer.key_length,
            "indexer_score": scores,
        }
        return {name: F32_BYTES * layout.micro_batch * count for name, count in values.items()}


class LatentWindowCache(WindowCache):
    """DeepSeek V4's last tokens, whole: a K row that is its own V."""

    kind = "latent_window"
    is_per_head = False
    stores_values = False

    @property
    def streams(self) -> int:
        """Even where the slots are asked to share one."""
        return self.layout.slots if self.layout.traits.has_cache_per_slot else 1


class CompressedCache(Cache):
    """One such row for several tokens. Each slot has its own, as long as the context."""

    kind = "compressed"
    is_per_head = False
    stores_values = False

    @property
    def cells(self) -> int:
        return round_up(-(-self.layout.stream_cells // self.layer.tokens_per_cell), 256)

    @property
    def streams(self) -> int:
        return self.layout.slots

    def parked_bytes(self, tokens: int) -> int:
        return self.cell_bytes * tokens // self.layer.tokens_per_cell


class CompressedIndexCache(IndexCache, CompressedCache):
    kind = "compressed_index"


class RecurrentState(Cache):
    """For each slot, alone in its block or beside attention."""

    kind = "recurrent"
    has_mask = False
    is_state = True
    cell_bytes = 0

    @classmethod
    def is_kept_by(cls, layer: Layer) -> bool:
        return layer.state_elements > 0 and layer.cache != CompressorState.kind

    @property
    def updated_elements(self) -> int:
        """By each token."""
        return self.layer.state_elements

    @property
    def size_bytes(self) -> int:
        return self.checkpoint_bytes * self.layout.slots * (1 + self.layout.rollback_tokens)

    @property
    def checkpoint_bytes(self) -> int:
        return F32_BYTES * self.layer.state_elements

    def scratch(self, place: int) -> Tensors:
        tensors = super().scratch(place) | {"state": self.checkpoint_bytes * self.layout.slots}
        if not self.layout.is_cache_elsewhere(place):  # the mixed input is freed by then
            tensors["new_state"] = max(self.size_bytes - tensors["qkv_mixed"], 0)
        return tensors

    def _live_values(self) -> Tensors:
        model = self.layout.setup.model
        inner = model.metadata.get("ssm.inner_size")
        width = inner if isinstance(inner, int) else model.embedding_length
        return {
            "l_out, attn_norm, attn_out": 4 * model.embedding_length,
            "qkv_mixed": 2 * width,
            "conv_output": 2 * width,
            "z": width,
        }


class CompressorState(RecurrentState):
    """The tokens that a compressed cache has yet to take in. Each token writes one row of it."""

    kind = "compressor"
    updated_elements = 0

    @classmethod
    def is_kept_by(cls, layer: Layer) -> bool:
        return layer.cache == cls.kind

    def scratch(self, place: int) -> Tensors:
        return {}


def caches_of(layout: "Layout", layer: Layer) -> tuple[Cache, ...]:
    if layer.cache != "none" and all(kind.kind != layer.cache for kind in _KINDS):
        raise InputError(
            f"{layout.setup.model.label} has a cache of the kind '{layer.cache}', which this "
            "llamaplan cannot size. Upgrade llamaplan, or ask the engine: llama-fit-params "
            "--fit-print on."
        )
    own = (kind(layout, layer) for kind in _KINDS if kind.is_kept_by(layer))
    return (*own, *(cache for other in layer.beside for cache in caches_of(layout, other)))


def has_latent_cache(model: Model) -> bool:
    kinds = table_of(model).layer_kinds
    return any(layer.cache in (LatentCache.kind, LatentWindowCache.kind) for layer in kinds)


def as_latent(layer: Layer, rank: int) -> Layer:
    """A block of an MLA file from before llama.cpp could cache the latent alone."""
    is_plain = layer.cache == FullCache.kind
    return Layer(LatentCache.kind, layer.heads, 1, rank + MLA_ROPE_LENGTH) if is_plain else layer
