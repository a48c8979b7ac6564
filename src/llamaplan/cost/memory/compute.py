"""The compute buffer of each device: the most that one micro-batch holds at a time.

Each term is a set of tensors that live together in the engine's graph. The engine's allocator
also leaves holes, which no sum predicts: the shares below cover the usual ones.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from llamaplan.cost.caches import F32_BYTES, Cache
from llamaplan.cost.setup import Layout
from llamaplan.cost.table import Places, as_places, table_of
from llamaplan.domain import Model

_HOLES = 1.09
_HOLES_BESIDE_LOGITS = 0.13  # the logits rarely fit in what the blocks have freed
_BESIDE_WEIGHTS = 0.85  # of the activations are live while the largest weight is
# What a device does in a token's path, as bits.
_MIXER, _DENSE_UP, _DENSE_DOWN, _EXPERT_UP, _EXPERT_DOWN, _OUTPUT = 1, 2, 4, 8, 16, 32


@dataclass(frozen=True, slots=True)
class _Widths:
    dense_width: int
    expert_width: int
    has_ffn_biases: bool
    step_roles: Places


@lru_cache(maxsize=64)
def _widths(model: Model) -> _Widths:
    table = table_of(model)
    downs = [table.tensors[rows["down"]] for rows in table.ffn_rows.values() if "down" in rows]
    is_expert, is_down = table.is_expert[table.steps], table.is_down[table.steps]
    ffn_roles = np.select(
        [is_expert & is_down, is_expert, is_down],
        [_EXPERT_DOWN, _EXPERT_UP, _DENSE_DOWN],
        _DENSE_UP,
    )
    other_roles = np.where(table.layer[table.steps] == table.output_layer, _OUTPUT, _MIXER)
    return _Widths(
        dense_width=max((t.shape[0] for t in downs if not t.is_routed_expert), default=0),
        expert_width=max((t.shape[0] for t in downs if t.is_routed_expert), default=0),
        has_ffn_biases=any(n.endswith(("_exps.bias", "exp_probs_b.bias")) for n in table.names),
        step_roles=np.where(table.step_ffn_share > 0, ffn_roles, other_roles).astype(np.uint8),
    )


def compute_bytes(layout: Layout) -> list[float]:
    """By place."""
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
    np.bitwise_or.at(roles, places[table.steps], _widths(layout.setup.model).step_roles)
    caches = [cache for of_layer in layout.caches for cache in of_layer]
    return [
        _buffer_bytes(layout, caches, where, role, streamed_bytes if where == helper else 0.0)
        for where, role in enumerate(roles.tolist())
    ]


def _buffer_bytes(
    layout: Layout, caches: list[Cache], where: int, role: int, streamed_bytes: float
) -> float:
    model, is_host = layout.setup.model, where == layout.placement.host
    if not role and not is_host:
        return 0.0
    token_bytes = F32_BYTES * layout.micro_batch
    size: float = token_bytes * _ffn_values(layout, role) * _HOLES
    if streamed_bytes:
        # Weights come one tensor at a time. But where small biases cross between GPUs too,
        # one of them can land behind a weight and keep the next from taking its place.
        crosses = _widths(model).has_ffn_biases and len(layout.placement.sites) > 1
        size = streamed_bytes + max(size * _BESIDE_WEIGHTS, streamed_bytes if crosses else 0)
    if role & _MIXER:
        size = max(size, *(cache.scratch_bytes(where) * _HOLES for cache in caches))
    if role & _MIXER or is_host:
        size += _mask_bytes(layout, caches) * _HOLES
    if role & _OUTPUT:
        values = model.vocab_size + model.embedding_length * (2 if is_host else 1)
        logits = F32_BYTES * layout.reserved_outputs * values
        size = max(size, logits + min(size, logits * _HOLES_BESIDE_LOGITS))
    return size


def _ffn_values(layout: Layout, role: int) -> int:
    """Per token. Up, gate and their product; down needs more only if it outgrows two of them."""
    model, used = layout.setup.model, layout.experts_used
    embedding, widths = model.embedding_length, _widths(model)
    residual, live = 2 * embedding, [0]
    if role & _MIXER:
        residual, live = (4 if used else 3) * embedding, [used * embedding]
    for up, down, width, count in (
        (_DENSE_UP, _DENSE_DOWN, widths.dense_width, 1),
        (_EXPERT_UP, _EXPERT_DOWN, widths.expert_width, used),
    ):
        if role & up:
            outgrows = bool(role & down) and embedding > 2 * width
            live.append(count * (3 * width + (embedding if outgrows else 0)))
        elif role & down:
            live.append(count * (width + embedding))
    return max(live) + residual


def _mask_bytes(layout: Layout, caches: list[Cache]) -> float:
    """One mask for each kind of cache."""
    cells = {cache.kind: cache.cells for cache in caches if cache.has_mask}
    flash_bytes = 2 if layout.traits.has("f16_mask") else 2 + F32_BYTES
    return layout.micro_batch * sum(cells.values()) * (flash_bytes if layout.flash else F32_BYTES)
