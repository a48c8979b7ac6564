"""The compute buffer of each device: the most that one micro-batch holds at a time.

Each term is a set of tensors that live together in the engine's graph. The engine's allocator
also leaves holes, which no sum predicts: the shares below cover the usual ones.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from llamaplan.cost.cache import layer_cells
from llamaplan.cost.setup import Layout
from llamaplan.cost.table import as_places, table_of
from llamaplan.domain import Layer, Model

_HOLES = 1.04
_HOLES_BESIDE_LOGITS = 0.13  # the logits rarely fit in what the blocks have freed
_UNQUANTIZED = ("f16", "bf16", "f32")


@dataclass(frozen=True, slots=True)
class _Widths:
    """Of the feed-forward parts, in values per token."""

    dense: int
    expert: int


@lru_cache(maxsize=64)
def _widths(model: Model) -> _Widths:
    table = table_of(model)
    downs = [table.tensors[rows["down"]] for rows in table.ffn_rows.values() if "down" in rows]
    return _Widths(
        dense=max((t.shape[0] for t in downs if not t.is_routed_expert), default=0),
        expert=max((t.shape[0] for t in downs if t.is_routed_expert), default=0),
    )


def compute_bytes(layout: Layout) -> list[float]:
    model, placement = layout.setup.model, layout.placement
    table, host, tokens = table_of(model), placement.host, layout.micro_batch
    places, layers = as_places(placement.tensor_places), as_places(placement.layer_places)
    path = places[table.steps]
    helper = layout.stream_place if tokens >= layout.settings.stream_min_tokens else None
    streamed_bytes = 0.0
    if helper is not None:
        streams = (places == host) & ~table.is_input
        if tokens < layout.expert_stream_tokens:
            streams &= ~table.is_expert
        streamed_bytes = float(table.size_bytes[streams].max(initial=0))
        path = np.where(streams[table.steps], helper, path)

    def runs_on(chosen: np.ndarray) -> set[int]:
        return set(np.unique(path[chosen]).tolist())

    is_ffn, is_expert = table.step_ffn_share > 0, table.is_expert[table.steps]
    with_experts, with_dense = runs_on(is_expert), runs_on(is_ffn & ~is_expert)
    with_layers = set(layers[: table.run_blocks].tolist())
    with_mixers = runs_on(~is_ffn & (table.layer[table.steps] < table.run_blocks))
    with_attention = with_mixers if layout.settings.kv_offload else {host}
    sizes = []
    for where in range(host + 1):
        embedding = model.embedding_length
        live = [2 * embedding]
        if where in with_experts:
            live.append(_expert_values(layout))
        if where in with_dense:
            live.append(3 * _widths(model).dense + 3 * embedding)
        if where in with_mixers:
            live.append((layout.experts_used + 5) * embedding)
            live += [_mixer_values(model, kind) for kind in table.layer_kinds]
        size = 4.0 * tokens * max(live) + (streamed_bytes if where == helper else 0)
        if where in with_attention:
            size = max(size, *(_attention_bytes(layout, kind, where) for kind in table.layer_kinds))
        if where in with_attention or where == host:
            size += _mask_bytes(layout)
        size *= _HOLES
        if where == path[-1]:
            logits = 4.0 * tokens * (model.vocab_size + embedding)
            size = max(size, logits + min(size, logits * _HOLES_BESIDE_LOGITS))
        sizes.append(size)
    return sizes


def _expert_values(layout: Layout) -> int:
    """Up, gate and their product; down needs new room only if it outgrows the first two."""
    model = layout.setup.model
    embedding, width = model.embedding_length, _widths(model).expert
    return layout.experts_used * (3 * width + embedding * (embedding > 2 * width)) + 4 * embedding


def _mixer_values(model: Model, layer: Layer) -> int:
    if layer.cache == "recurrent":
        return (
            7 * int(model.metadata.get("ssm.inner_size", model.embedding_length))
            + 2 * model.embedding_length
        )
    if layer.cache == "latent":
        return 3 * layer.heads * layer.key_length + 2 * model.embedding_length
    return layer.heads * (layer.key_length + layer.value_length) * 1.5 + 3 * model.embedding_length


def _attention_bytes(layout: Layout, layer: Layer, where: int) -> float:
    if layer.cache in ("recurrent", "none"):
        return 0.0
    tokens, cells = layout.micro_batch, layer_cells(layout, layer)
    size = 4.0 * tokens * _mixer_values(layout.setup.model, layer)
    if not layout.flash:
        size += 4.0 * tokens * cells * layer.heads
    return size


def _mask_bytes(layout: Layout) -> float:
    kinds = table_of(layout.setup.model).layer_kinds
    cells = sum({layer_cells(layout, k) for k in kinds if k.cache not in ("recurrent", "none")})
    return layout.micro_batch * cells * (2 if layout.flash else 4)
