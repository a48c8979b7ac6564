"""The work of a layout, counted exactly. No rate enters here."""

from dataclasses import dataclass, field, replace

import numpy as np

from llamaplan.cost.caches import Cache
from llamaplan.cost.setup import Layout
from llamaplan.cost.splits import split_shares
from llamaplan.cost.table import Use, as_places, table_of


@dataclass(slots=True)
class Matrices:
    """All the matrices of one type and use on one device. Experts are counted whole."""

    type_name: str
    size_bytes: float
    weights: float
    is_expert: bool
    is_for_outputs: bool  # applied only to the tokens that get logits


@dataclass(slots=True)
class Attention:
    cache: Cache
    count: float  # of blocks, or of their parts


@dataclass(slots=True)
class DeviceWork:
    matrices: list[Matrices] = field(default_factory=list)
    attention: list[Attention] = field(default_factory=list)
    mixer_layers: float = 0.0  # blocks whose attention or recurrent weights are here
    ffn_layers: float = 0.0
    entries: int = 0  # times that a token's path arrives here from another device
    reductions: float = 0.0  # times that the GPUs of a split sum their parts


def work_of(layout: Layout) -> list[DeviceWork]:
    """By place."""
    table, placement = table_of(layout.setup.model), layout.placement
    host, places = placement.host, as_places(placement.tensor_places)
    work = [DeviceWork() for _ in range(host + 1)]

    group_count = len(Use) * len(table.type_names)
    keys = np.minimum(places, host + 1).astype(int) * group_count + table.group
    keys[table.is_mtp] = (host + 1) * group_count
    visits = table.visits[table.layer]
    sizes = np.bincount(keys, table.size_bytes * visits)
    weights = np.bincount(keys, table.weights * visits)
    for key in np.flatnonzero(sizes[: (host + 1) * group_count]).tolist():
        where, group = divmod(key, group_count)
        type_index, use = divmod(group, len(Use))
        if use != Use.LOOKUP:
            work[where].matrices.append(
                Matrices(
                    table.type_names[type_index],
                    float(sizes[key]),
                    float(weights[key]),
                    is_expert=use in (Use.EXPERT, Use.LAST_EXPERT),
                    is_for_outputs=use in (Use.LAST_DENSE, Use.LAST_EXPERT),
                )
            )

    path = places[table.steps]
    arrivals = np.bincount(path[1:][path[1:] != path[:-1]], minlength=host + 1).tolist()
    ffn = np.bincount(path, table.step_ffn_share, host + 1).tolist()
    mixers = np.bincount(path, table.step_mixer_share, host + 1).tolist()
    for where, device in enumerate(work):
        device.entries = arrivals[where] + int(where != host and path[:1].tolist() == [where])
        device.ffn_layers, device.mixer_layers = ffn[where], mixers[where]
    _add_attention(layout, work)
    if layout.setup.model.repeats:
        _add_trips_to_caches(layout, work)
    shares = split_shares(layout)
    return _on_slowest_gpu(layout, work, shares) if shares else work


def _on_slowest_gpu(
    layout: Layout, work: list[DeviceWork], shares: list[float]
) -> list[DeviceWork]:
    """The GPUs of a split work at once, so only the one that takes longest counts.

    Beside experts on the host, no report shows a gain but in attention.
    """
    *gpus, host = work
    sites = layout.placement.sites
    slowest = max(layout.placement.gpus, key=lambda g: shares[g] / sites[g].device.bandwidth_gbs)
    share = shares[slowest]
    part = 1.0 if any(matrices.is_expert for matrices in host.matrices) else share
    mixer_layers = sum(gpu.mixer_layers for gpu in gpus)
    own = DeviceWork(
        [
            replace(m, size_bytes=m.size_bytes * part, weights=m.weights * part)
            for gpu in gpus
            for m in gpu.matrices
        ],
        [Attention(a.cache, a.count * share) for gpu in gpus for a in gpu.attention],
        mixer_layers,
        sum(gpu.ffn_layers for gpu in gpus),
        entries=host.entries + 1,
        reductions=2 * mixer_layers,
    )
    return [*(own if gpu == slowest else DeviceWork() for gpu in layout.placement.gpus), host]


def _add_attention(layout: Layout, work: list[DeviceWork]) -> None:
    table, host = table_of(layout.setup.model), layout.placement.host
    kinds = layout.caches
    owners = as_places(layout.placement.layer_places)[: table.run_blocks].astype(int)
    counts = np.bincount(owners * len(kinds) + table.layer_kind)
    lacks_kernel = layout.flash and layout.lacks_gpu_attention_kernel
    for key in np.flatnonzero(counts).tolist():
        (owner, kind), count = divmod(key, len(kinds)), int(counts[key])
        attends = any(not cache.is_state for cache in kinds[kind])
        is_elsewhere = layout.is_cache_elsewhere(owner) and bool(kinds[kind])
        if owner != host and (is_elsewhere or (lacks_kernel and attends)):
            work[owner].entries += count
            work[host].entries += count
            owner = host
        work[owner].attention += [Attention(cache, count) for cache in kinds[kind]]


def _add_trips_to_caches(layout: Layout, work: list[DeviceWork]) -> None:
    """-ngl and -ts deal out a loop's further visits too, so their caches can lie elsewhere."""
    model, places = layout.setup.model, layout.placement.layer_places
    for layer, block in enumerate(model.repeats, model.main_blocks):
        if places[layer] != places[block]:
            work[places[layer]].entries += 1
            work[places[block]].entries += 1


def active_bytes(layout: Layout, device: DeviceWork) -> float:
    """Weight bytes read for one generated token."""
    share = expert_share(layout)
    return sum(m.size_bytes * (share if m.is_expert else 1) for m in device.matrices)


def expert_share(layout: Layout) -> float:
    return layout.experts_used / (layout.setup.model.expert_count or 1) or 1.0
