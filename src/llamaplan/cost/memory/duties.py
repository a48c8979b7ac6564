"""What each device does for a prompt's micro-batch, which decides what its buffer must hold."""

import re
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from llamaplan.cost.caches import Cache
from llamaplan.cost.setup import Layout
from llamaplan.cost.table import Places, TensorTable, as_places, table_of
from llamaplan.domain import Model
from llamaplan.model.architectures.layers import is_listed


class Duty(IntEnum):
    """What a device does in a token's path, as bits. A Flag's `&` would take ten times as long."""

    MIXER = 1
    DENSE_UP = 2
    DENSE_DOWN = 4
    EXPERT_UP = 8
    EXPERT_DOWN = 16
    OUTPUT = 32


@dataclass(frozen=True, slots=True)
class Graph:
    """What holds for a model wherever it lies."""

    dense_width: int
    expert_width: int
    expert_output_width: int  # less than the model's, where the experts work in a latent
    has_expert_gate: bool
    has_ffn_biases: bool
    has_top_k: bool  # an indexer chooses the cells of some cache
    residual_streams: int  # what passes from block to block, in embeddings
    block_input_width: int  # of the embeddings that a token has for each block, all together
    step_duties: Places
    prompt_duties: Places  # without the last block's, where only the outputs pass through it
    mixer_rows: NDArray[np.int_]
    mixer_layers: NDArray[np.int_]
    first_attending: int  # block
    last_new_mask: int  # the block that first needs the last kind of mask
    odd_half_bytes: NDArray[np.float64]  # by row: the smaller of a gate and an up that differ


class Streamed(NamedTuple):
    """What is copied from the host to a GPU, one tensor at a time."""

    largest_expert_bytes: float = 0.0
    largest_dense_bytes: float = 0.0
    precedes_mask: bool = False  # experts come both before a mask is first needed and after
    odd_half_bytes: float = 0.0


_NOTHING_STREAMED = Streamed()
_MASKED = ("full", "window", "latent")


class Assignment(NamedTuple):
    """All that one device's buffer depends on in a placement."""

    place: int
    duty: int  # of Duty
    caches: tuple[Cache, ...]  # the kinds that it holds and works on
    copied_caches: tuple[Cache, ...]  # those that lie elsewhere
    streamed: Streamed
    attends_first: bool
    holds_first_layer: bool
    is_pipelined: bool
    chosen_bytes: float  # for each token, of all its blocks that have an indexer


@lru_cache(maxsize=64)
def graph_of(model: Model) -> Graph:
    table = table_of(model)
    downs = [table.tensors[rows["down"]] for rows in table.ffn_rows.values() if "down" in rows]
    is_expert, is_down = table.is_expert[table.steps], table.is_down[table.steps]
    ffn_duties = np.select(
        [is_expert & is_down, is_expert, is_down],
        [Duty.EXPERT_DOWN, Duty.EXPERT_UP, Duty.DENSE_DOWN],
        Duty.DENSE_UP,
    )
    others = np.where(table.step_layer == table.output_layer, Duty.OUTPUT, Duty.MIXER)
    duties = np.where(table.step_ffn_share > 0, ffn_duties, others).astype(np.uint8)
    is_last_ffn = (table.step_ffn_share > 0) & (table.step_layer == table.last_block)
    # Those that can draft with MTP keep every token to the end.
    is_last_ffn &= not model.mtp_blocks and not is_listed(model.architecture, "interval_recurrent")
    is_mixer = (table.step_ffn_share == 0) & (others == Duty.MIXER)
    experts = [tensor for tensor in downs if tensor.is_routed_expert and len(tensor.shape) > 1]
    return Graph(
        dense_width=max((t.shape[0] for t in downs if not t.is_routed_expert), default=0),
        expert_width=max((tensor.shape[0] for tensor in experts), default=0),
        expert_output_width=max((tensor.shape[1] for tensor in experts), default=0),
        has_expert_gate=any(t.is_routed_expert and ".ffn_gate" in t.name for t in table.tensors),
        residual_streams=_residual_streams(model),
        block_input_width=next(
            (t.shape[-1] for t in table.tensors if t.name == "per_layer_model_proj.weight"), 0
        ),
        has_ffn_biases=any(n.endswith(("_exps.bias", "exp_probs_b.bias")) for n in table.names),
        has_top_k=any(x.top_k for kind in table.layer_kinds for x in (kind, *kind.beside)),
        step_duties=duties,
        prompt_duties=np.where(is_last_ffn, np.uint8(0), duties),
        first_attending=next((block for block, x in enumerate(model.layers) if x.heads), 0),
        last_new_mask=_last_new_mask(model),
        odd_half_bytes=_odd_half_bytes(table),
        mixer_rows=table.steps[is_mixer],
        mixer_layers=table.step_layer[is_mixer],
    )


def _last_new_mask(model: Model) -> int:
    """0 where a bias or a scale follows down, whose weight is then freed before any mask comes."""
    if any(re.search(r"ffn_down_exps\.(bias|scale)", tensor.name) for tensor in model.tensors):
        return 0
    kinds = [layer.cache for layer in model.layers]
    return max((kinds.index(kind) for kind in _MASKED if kind in kinds), default=0)


def _odd_half_bytes(table: TensorTable) -> NDArray[np.float64]:
    sizes = np.zeros_like(table.size_bytes)
    for rows in table.ffn_rows.values():
        if {"gate", "up"} <= rows.keys():
            gate_bytes, up_bytes = table.size_bytes[[rows["gate"], rows["up"]]]
            sizes[rows["gate"]] = min(gate_bytes, up_bytes) if gate_bytes != up_bytes else 0
    return sizes


def _residual_streams(model: Model) -> int:
    """Hyper-connections mix several. Kimi K3 keeps one for each group of blocks so far."""
    if isinstance(group := model.metadata.get("attn_res.block_size"), int) and group > 0:
        return -(-model.main_blocks // group)
    count = model.metadata.get("hyper_connection.count")
    return count if isinstance(count, int) else 1


def assignments(layout: Layout) -> list[Assignment]:
    """By place."""
    table, graph = table_of(layout.setup.model), graph_of(layout.setup.model)
    places, streamed = _with_streaming(layout)
    is_capped = layout.reserved_outputs < layout.micro_batch
    duties = np.zeros(layout.placement.host + 1, dtype=np.uint8)
    step_duties = graph.prompt_duties if is_capped else graph.step_duties
    np.bitwise_or.at(duties, places[table.steps], step_duties)
    held, copied = _caches_by_place(layout, places)
    first = places[graph.mixer_rows[graph.first_attending :][:1]].tolist()
    chosen_bytes = _chosen_bytes(layout)
    return [
        Assignment(
            place,
            duty,
            tuple(held[place]),
            tuple(copied[place]),
            streamed if place == layout.stream_place else _NOTHING_STREAMED,
            attends_first=place in first,
            holds_first_layer=place == layout.placement.layer_places[0],
            is_pipelined=layout.is_pipelined,
            chosen_bytes=chosen_bytes[place],
        )
        for place, duty in enumerate(duties.tolist())
    ]


def _chosen_bytes(layout: Layout) -> list[float]:
    """By place. Each block has its own, and all of them are allocated before the first runs."""
    host = layout.placement.host
    if not graph_of(layout.setup.model).has_top_k:
        return [0.0] * (host + 1)
    by_block = layout.unplaced.chosen_bytes_by_block
    places = as_places(layout.placement.layer_places)[: len(by_block)]
    by_place: list[float] = np.bincount(places, by_block, host + 1).tolist()
    if layout.stream_place is not None:
        by_place[layout.stream_place] += by_place[host]
    return by_place


def _caches_by_place(layout: Layout, places: Places) -> tuple[list[list[Cache]], list[list[Cache]]]:
    """The kinds that each device works on: those that it holds, and those that are copied to it.

    Attention runs where its projections do, wherever the cache lies.
    """
    table, host, by_kind = table_of(layout.setup.model), layout.placement.host, layout.caches
    graph = graph_of(layout.setup.model)
    blocks, workers = graph.mixer_layers, places[graph.mixer_rows]
    owners = as_places(layout.placement.layer_places)[blocks]
    is_copied = workers != (owners if layout.settings.kv_offload else host)
    held, copied = ([list[Cache]() for _ in range(host + 1)] for _ in range(2))
    uses = zip(workers.tolist(), is_copied.tolist(), table.layer_kind[blocks].tolist(), strict=True)
    for worker, is_copy, kind in sorted(set(uses)):
        (copied if is_copy else held)[worker] += by_kind[kind]
    held[host] = [cache for caches in by_kind for cache in caches]  # it makes every mask
    return held, copied


def _with_streaming(layout: Layout) -> tuple[Places, Streamed]:
    """Where each tensor is multiplied during a prompt."""
    table, placement = table_of(layout.setup.model), layout.placement
    places = as_places(placement.tensor_places)
    if layout.stream_place is None:
        return places, _NOTHING_STREAMED
    on_host = (places == placement.host) & ~table.is_input & ~table.is_mtp
    if layout.reserved_outputs < layout.dense_stream_tokens:
        on_host &= table.layer != table.output_layer
    experts = on_host & table.is_expert & (layout.micro_batch >= layout.expert_stream_tokens)
    dense = on_host & ~table.is_expert & (layout.micro_batch >= layout.dense_stream_tokens)
    graph = graph_of(layout.setup.model)
    blocks, first_masked = table.layer[experts], graph.last_new_mask
    streamed = Streamed(
        float(table.size_bytes[experts].max(initial=0)),
        float(table.size_bytes[dense].max(initial=0)),
        precedes_mask=bool(first_masked and len(blocks))
        and bool(blocks.min() < first_masked <= blocks.max()),
        odd_half_bytes=float(graph.odd_half_bytes[experts].max(initial=0)),
    )
    return np.where(experts | dense, np.uint8(layout.stream_place), places), streamed
