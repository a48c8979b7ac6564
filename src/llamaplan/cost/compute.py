"""The compute buffer of each device: the most that one micro-batch holds at a time.

Each term is a set of tensors that live together in the engine's graph. The engine's allocator
also leaves holes, which no sum predicts: the shares below cover the usual ones.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from llamaplan.basics.sizes import MIB
from llamaplan.cost.cache import cell_bytes, layer_cells
from llamaplan.cost.setup import Layout
from llamaplan.cost.table import Places, as_places, table_of
from llamaplan.domain import FLOAT_TYPES, Layer, Model

_HOLES = 1.09
_HOLES_BESIDE_LOGITS = 0.13  # the logits rarely fit in what the blocks have freed
_BESIDE_WEIGHTS = 0.85  # of the activations are live while the largest weight is
_VALUE_BYTES = 4
# What a device does in a token's path, as bits.
_MIXER, _DENSE_UP, _DENSE_DOWN, _EXPERT_UP, _EXPERT_DOWN, _OUTPUT = 1, 2, 4, 8, 16, 32


@dataclass(frozen=True, slots=True)
class _Shapes:
    dense_width: int
    expert_width: int
    has_ffn_biases: bool
    step_roles: Places


@lru_cache(maxsize=64)
def _shapes(model: Model) -> _Shapes:
    table = table_of(model)
    downs = [table.tensors[rows["down"]] for rows in table.ffn_rows.values() if "down" in rows]
    is_expert, is_down = table.is_expert[table.steps], table.is_down[table.steps]
    ffn_roles = np.where(is_expert, _EXPERT_UP, _DENSE_UP) * np.where(is_down, 2, 1)
    other_roles = np.where(table.layer[table.steps] == table.output_layer, _OUTPUT, _MIXER)
    return _Shapes(
        dense_width=max((t.shape[0] for t in downs if not t.is_routed_expert), default=0),
        expert_width=max((t.shape[0] for t in downs if t.is_routed_expert), default=0),
        has_ffn_biases=any(n.endswith(("_exps.bias", "exp_probs_b.bias")) for n in table.names),
        step_roles=np.where(table.step_ffn_share > 0, ffn_roles, other_roles).astype(np.uint8),
    )


def compute_bytes(layout: Layout) -> list[float]:
    table, host = table_of(layout.setup.model), layout.placement.host
    places = as_places(layout.placement.tensor_places)
    helper, streamed_bytes = layout.stream_place, 0.0
    if helper is not None:
        streams = (places == host) & ~table.is_input
        streams &= np.where(
            table.is_expert,
            layout.micro_batch >= layout.expert_stream_tokens,
            layout.micro_batch >= layout.dense_stream_tokens,
        )
        streamed_bytes = float(table.size_bytes[streams].max(initial=0))
        places = np.where(streams, np.uint8(helper), places)
    roles = np.zeros(host + 1, dtype=np.uint8)
    np.bitwise_or.at(roles, places[table.steps], _shapes(layout.setup.model).step_roles)
    return [
        _buffer_bytes(layout, where, role, streamed_bytes * (where == helper))
        for where, role in enumerate(roles.tolist())
    ]


def _buffer_bytes(layout: Layout, where: int, role: int, streamed_bytes: float) -> float:
    model, is_host = layout.setup.model, where == layout.placement.host
    if not role and not is_host:
        return 0.0
    token_bytes = _VALUE_BYTES * layout.micro_batch
    size: float = token_bytes * _ffn_values(layout, role) * _HOLES
    if streamed_bytes:
        # Weights come one tensor at a time. But where small biases cross between GPUs too,
        # one of them can land behind a weight and keep the next from taking its place.
        crosses = _shapes(model).has_ffn_biases and layout.placement.host > 1
        size = streamed_bytes + max(size * _BESIDE_WEIGHTS, streamed_bytes * crosses)
    if role & _MIXER:
        kinds = layout.layer_kinds
        size = max(size, *(_mixer_bytes(layout, kind, where) * _HOLES for kind in kinds))
    if role & _MIXER or is_host:
        size += _mask_bytes(layout) * _HOLES
    if role & _OUTPUT:
        logits = token_bytes * (model.vocab_size + model.embedding_length * (1 + is_host))
        size = max(size, logits + min(size, logits * _HOLES_BESIDE_LOGITS))
    return size


def _ffn_values(layout: Layout, role: int) -> int:
    """Per token. Up, gate and their product; down needs more only if it outgrows two of them."""
    model, used = layout.setup.model, layout.experts_used
    embedding, shapes = model.embedding_length, _shapes(model)
    residual = embedding * (3 + bool(used) if role & _MIXER else 2)
    live = [0, used * embedding * bool(role & _MIXER)]
    for up, down, width, count in (
        (_DENSE_UP, _DENSE_DOWN, shapes.dense_width, 1),
        (_EXPERT_UP, _EXPERT_DOWN, shapes.expert_width, used),
    ):
        if role & up:
            outgrows = bool(role & down) and embedding > 2 * width
            live.append(count * (3 * width + embedding * outgrows))
        elif role & down:
            live.append(count * (width + embedding))
    return max(live) + residual


def _mixer_bytes(layout: Layout, layer: Layer, where: int) -> float:
    model, tokens = layout.setup.model, layout.micro_batch
    embedding = model.embedding_length
    is_elsewhere = not layout.settings.kv_offload and where != layout.placement.host
    if layer.cache == "recurrent":
        inner = model.metadata.get("ssm.inner_size")
        values = 5 * (inner if isinstance(inner, int) else embedding) + 4 * embedding
        states = layer.state_elements * layout.slots * (2 + is_elsewhere)
        return _VALUE_BYTES * (tokens * values + states)
    cells, queries = layer_cells(layout, layer), layer.heads * layer.key_length
    if layer.cache == "latent":
        values = 2 * queries + (layer.heads * 128 + 2 * embedding) * layout.flash + 2 * embedding
    else:
        rotates = layout.settings.cache_type_k not in FLOAT_TYPES  # one more copy of Q
        values = (2 + rotates) * queries + 3 * embedding
    size = _VALUE_BYTES * tokens * (values + (not layout.flash) * cells * layer.heads)
    if is_elsewhere:  # a layer's cache is copied over for each micro-batch
        size += cells * layout.streams * cell_bytes(layout, layer)
    return size + _converted_cache_bytes(layout, layer, where)


def _converted_cache_bytes(layout: Layout, layer: Layer, where: int) -> float:
    """Scratch that only CUDA and ik need, as their sources size it."""
    setup, placement, settings = layout.setup, layout.placement, layout.settings
    cells = layer_cells(layout, layer) * layout.streams
    if setup.build.is_ik:
        if layer.cache != "latent" or settings.mla_mode < 2:
            return 0.0
        expanded = _VALUE_BYTES * cells * layer.heads * 256  # K and V of every head, for prompts
        return 2.0 * min(expanded, settings.attention_scratch_mib * MIB or expanded)
    is_cuda = where < placement.host and placement.sites[where].device.backend in ("CUDA", "ROCm")
    if is_cuda and setup.year > 2026.4 and settings.cache_type_k not in FLOAT_TYPES:
        return 2.0 * cells * layer.kv_heads * (layer.key_length + layer.value_length)
    return 0.0


def _mask_bytes(layout: Layout) -> float:
    kinds = layout.layer_kinds
    cells = {k.cache: layer_cells(layout, k) for k in kinds if k.cache not in ("recurrent", "none")}
    # Before mid-2026, the f16 mask of flash attention was a copy beside the f32 one.
    value_bytes = 4 if not layout.flash else 2 if layout.setup.year > 2026.4 else 6
    return layout.micro_batch * sum(cells.values()) * value_bytes
