"""Memory per device: what the engine reports, and what it leaves out."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from llamaplan.basics.sizes import MIB
from llamaplan.cost.caches import CompressedCache, caches_of, has_latent_cache
from llamaplan.cost.memory import room
from llamaplan.cost.memory.compute import compute_bytes
from llamaplan.cost.memory.drafts import draft_layout, mtp_layout, side_draft_bytes
from llamaplan.cost.memory.paging import with_paging
from llamaplan.cost.memory.server_caches import server_cache_mib
from llamaplan.cost.residency import expert_cache_bytes
from llamaplan.cost.setup import Layout
from llamaplan.cost.splits import split_shares
from llamaplan.cost.table import Places, as_places, table_of
from llamaplan.domain import HOST, DeviceMemory
from llamaplan.model.architectures.layers import is_listed

_PROJECTOR_COMPUTE_SHARE = 0.6  # of its weights, for the largest image: an estimate that errs high
_Q8_1_BYTES = 36 / 32


@dataclass(frozen=True, slots=True)
class MemoryUse:
    gpus: tuple[DeviceMemory, ...]  # in the order of the placement's sites
    host: DeviceMemory

    @property
    def rows(self) -> tuple[DeviceMemory, ...]:
        return (*self.gpus, self.host)

    @property
    def fits(self) -> bool:
        return all(row.spare_mib >= 0 for row in self.rows)


def memory_of(layout: Layout) -> MemoryUse:
    placement = layout.placement
    sizes, projector_mib = _allocated_bytes(layout), _projector_mib(layout)

    def row(place: int, name: str, *, overhead_mib: float, capacity_mib: float) -> DeviceMemory:
        weights_mib, context_mib, compute_mib, pool_mib = (sizes[:, place] / MIB).tolist()
        return DeviceMemory(
            name,
            weights_mib=weights_mib,
            context_mib=context_mib,
            compute_mib=compute_mib,
            overhead_mib=overhead_mib + pool_mib + projector_mib[place],
            capacity_mib=capacity_mib,
        )

    machine = layout.setup.machine
    gpus = tuple(
        row(
            gpu,
            site.name,
            overhead_mib=room.overhead_mib(site.device, machine),
            capacity_mib=room.capacity_mib(site.device, machine),
        )
        for gpu, site in enumerate(placement.sites)
    )
    ram_mib = room.usable_ram_mib(machine) * layout.host.memory_share
    host = row(placement.host, HOST, overhead_mib=room.PROCESS_MIB, capacity_mib=ram_mib)
    gpus, host = _pooled(layout, gpus, host)
    host = with_paging(layout, host)
    room_mib = max(host.spare_mib - 1, 0)
    return MemoryUse(
        gpus, replace(host, server_cache_mib=min(server_cache_mib(layout.unplaced), room_mib))
    )


def _pooled(
    layout: Layout, gpus: tuple[DeviceMemory, ...], host: DeviceMemory
) -> tuple[tuple[DeviceMemory, ...], DeviceMemory]:
    """What a GPU takes of the RAM, beyond its carve-out, is not there for the CPU."""
    machine, rows = layout.setup.machine, list(gpus)
    for gpu, site in enumerate(layout.placement.sites):
        if site.device.shares_host_ram:
            pool_mib = room.pool_mib(machine)
            rows[gpu] = replace(rows[gpu], pool_mib=pool_mib)
            taken_mib = min(rows[gpu].needed_mib, rows[gpu].capacity_mib) - site.device.carved_mib
            left_mib = host.capacity_mib - max(taken_mib, 0)
            host = replace(host, capacity_mib=max(left_mib, 1.0), pool_mib=pool_mib)
    return tuple(rows), host


def _allocated_bytes(layout: Layout) -> NDArray[np.float64]:
    """Rows of weights, context, compute and pool, with a draft's, and a column for each place."""
    sizes = _context_bytes(layout)
    if layout.expert_cache.size_mib:
        sizes[1] += expert_cache_bytes(layout)
    if layout.setup.side_draft and not layout.setup.is_bench:
        place = layout.placement.output_place
        sizes[:3, place] += side_draft_bytes(layout, layout.setup.side_draft, sizes[2, place])
    if mtp := mtp_layout(layout):
        sizes[1:] += _context_bytes(mtp, room.SCRATCH_MIB)[1:]
        if layout.traits.caches_mtp_block_twice:
            sizes[1] += _cache_bytes(mtp)
    if shares := split_shares(layout):
        _share_out(layout, sizes, shares)
    if draft := draft_layout(layout):
        names, own = layout.placement.names, _context_bytes(draft, room.SCRATCH_MIB)
        for place, name in enumerate(draft.placement.names):
            if name in names:  # a device that only the draft uses has no row
                sizes[:, names.index(name)] += own[:, place]
    return sizes


def _share_out(layout: Layout, sizes: NDArray[np.float64], shares: list[float]) -> None:
    """Every GPU works on every block, so each needs the largest buffers."""
    gpus = slice(layout.placement.host)
    sizes[0, gpus] = sizes[0, gpus].sum() * np.array(shares)
    is_mirrored = has_latent_cache(layout.setup.model)  # it has no heads to share out
    sizes[1, gpus] = sizes[1, gpus].sum() * (1 if is_mirrored else np.array(shares))
    sizes[2:, gpus] = sizes[2:, gpus].max(axis=1, keepdims=True)


def _context_bytes(layout: Layout, scratch_mib: float = 0) -> NDArray[np.float64]:
    compute = compute_bytes(layout)
    pools = [
        scratch_mib * MIB + _pool_bytes(layout, gpu) if compute[gpu] else 0
        for gpu in layout.placement.gpus
    ]
    return np.array([_weight_bytes(layout), _cache_bytes(layout), compute, [*pools, 0]])


def _pool_bytes(layout: Layout, gpu: int) -> float:
    """CUDA quantizes a product's input into a pool, which grows during a run and is in no log."""
    if not layout.is_cuda(gpu):
        return 0.0
    rows = layout.micro_batch * max(layout.experts_used, 1)
    return rows * layout.setup.model.embedding_length * _Q8_1_BYTES


def _weight_bytes(layout: Layout) -> list[float]:
    table, host = table_of(layout.setup.model), layout.placement.host
    places = as_places(layout.placement.tensor_places)
    sizes: list[float] = np.bincount(places, table.size_bytes, host + 1)[: host + 1].tolist()
    has_two = is_listed(layout.setup.model.architecture, "copies_tied_embeddings")
    if table.is_tied and places[-1] == host and not has_two:  # one copy serves both ends
        sizes[host] -= float(table.size_bytes[-1])
    sizes[host] = max(sizes[host] - layout.disk_bytes, 0)
    if (metal := _metal_place(layout)) is not None:
        mapped_bytes = mapped_beside_gpu_mib(layout) * MIB
        sizes[metal] += mapped_bytes
        sizes[host] -= mapped_bytes
    return sizes


def _cache_bytes(layout: Layout) -> list[float]:
    model, placement = layout.setup.model, layout.placement
    by_block = layout.cache_bytes_by_block()
    if _caches_unused_mtp(layout):
        mtp_bytes = sum(cache.size_bytes for cache in caches_of(layout, model.layers[-1]))
        by_block = np.append(by_block, [mtp_bytes] * model.mtp_blocks)
    places = as_places(placement.layer_places)[: len(by_block)]
    if not layout.settings.kv_offload:
        places = np.full_like(places, placement.host)
    by_place: list[float] = np.bincount(places, by_block, placement.host + 1).tolist()
    if is_listed(model.architecture, "mirrors_shared_cache"):
        for place, source in _readers(layout, places):
            by_place[place] += _shared_bytes(layout, source) if place != places[source] else 0
    return by_place


def _caches_unused_mtp(layout: Layout) -> bool:
    model = layout.setup.model
    if not model.mtp_blocks:
        return False
    if model.architecture == "glm4moe":
        return layout.traits.has("caches_unused_mtp_block") and not layout.runs_mtp
    return is_listed(model.architecture, "always_caches_mtp")


def _readers(layout: Layout, places: Places) -> set[tuple[int, int]]:
    """Each place that reads a cache of another block, with that block."""
    return {
        (place, part.source)
        for place, layer in zip(places.tolist(), layout.setup.model.layers, strict=False)
        for part in layer.beside
        if part.source is not None
    }


def _shared_bytes(layout: Layout, block: int) -> int:
    caches = caches_of(layout, layout.setup.model.layers[block])
    return sum(cache.size_bytes for cache in caches if isinstance(cache, CompressedCache))


def mapped_beside_gpu_mib(layout: Layout) -> float:
    """Host weights that Metal counts too: it maps a file from its first tensor to its last."""
    gpu = _metal_place(layout)
    if gpu is None or not layout.settings.load_mode.startswith("mmap"):
        return 0.0
    table, count = table_of(layout.setup.model), len(layout.setup.model.tensors)
    places = as_places(layout.placement.tensor_places)[:count]
    rows = np.flatnonzero(places == gpu)
    span = slice(rows[0], rows[-1]) if len(rows) else slice(0)
    on_host = places[span] == layout.placement.host
    if layout.disk_bytes:
        on_host &= ~table.is_lazy[span]
    return float(table.size_bytes[span][on_host].sum()) / MIB


def _metal_place(layout: Layout) -> int | None:
    devices = (site.device for site in layout.placement.sites)
    found = (i for i, d in enumerate(devices) if d.backend == "Metal" and d.shares_host_ram)
    return next(found, None)


def _projector_mib(layout: Layout) -> list[float]:
    """By place. It goes to the first local GPU."""
    placement = layout.placement
    sizes = [0.0] * (placement.host + 1)
    local = [i for i, site in enumerate(placement.sites) if not site.device.address]
    is_on_gpu = local and "--no-mmproj-offload" not in layout.settings.extra
    size_mib = layout.setup.projector_mib * (1 + _PROJECTOR_COMPUTE_SHARE)
    sizes[local[0] if is_on_gpu else placement.host] = size_mib
    return sizes
