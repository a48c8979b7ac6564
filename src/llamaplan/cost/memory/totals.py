"""Memory per device: what the engine reports, and what it leaves out."""

from dataclasses import dataclass, replace

import numpy as np

from llamaplan.basics.sizes import MIB
from llamaplan.cost.memory import room
from llamaplan.cost.memory.compute import compute_bytes
from llamaplan.cost.placement.placing import place
from llamaplan.cost.setup import Layout, Setup
from llamaplan.cost.table import as_places, table_of
from llamaplan.domain import HOST, DeviceMemory, Settings

_PROJECTOR_COMPUTE_SHARE = 0.6  # of its weights, for the largest image: an estimate that errs high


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
    weights, caches, compute = _weight_bytes(layout), _cache_bytes(layout), compute_bytes(layout)
    companions = _companion_mib(layout)

    def row(place: int, name: str, *, overhead_mib: float, capacity_mib: float) -> DeviceMemory:
        return DeviceMemory(
            name,
            weights_mib=weights[place] / MIB,
            context_mib=caches[place] / MIB,
            compute_mib=compute[place] / MIB,
            overhead_mib=overhead_mib + companions[place],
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
    ram_mib = room.usable_ram_mib(machine)
    host = row(placement.host, HOST, overhead_mib=room.PROCESS_MIB, capacity_mib=ram_mib)
    gpus, host = _pooled(layout, gpus, host)
    room_mib = max(host.spare_mib - 1, 0)
    return MemoryUse(gpus, replace(host, server_cache_mib=min(server_cache_mib(layout), room_mib)))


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


def server_cache_mib(layout: Layout) -> float:
    """RAM that the server fills as requests come."""
    settings = layout.settings
    unlimited = settings.prompt_cache_mib < 0
    prompts = layout.setup.machine.ram.size_gib * 1024 if unlimited else settings.prompt_cache_mib
    sizes = [sum(cache.checkpoint_bytes for cache in caches) for caches in layout.caches]
    checkpoint_bytes = int(np.array(sizes)[table_of(layout.setup.model).layer_kind].sum())
    return prompts + settings.checkpoints * layout.slots * checkpoint_bytes / MIB


def _weight_bytes(layout: Layout) -> list[float]:
    table, host = table_of(layout.setup.model), layout.placement.host
    places = as_places(layout.placement.tensor_places)
    sizes: list[float] = np.bincount(places, table.size_bytes, host + 1)[: host + 1].tolist()
    if table.is_tied and places[-1] == host:  # one copy serves both ends
        sizes[host] -= float(table.size_bytes[-1])
    if (metal := _metal_place(layout)) is not None:
        mapped_bytes = mapped_beside_gpu_mib(layout) * MIB
        sizes[metal] += mapped_bytes
        sizes[host] -= mapped_bytes
    return sizes


def _cache_bytes(layout: Layout) -> list[float]:
    model, placement = layout.setup.model, layout.placement
    by_block = layout.cache_bytes_by_block()
    is_wasted = model.architecture == "glm4moe" and layout.traits.has("caches_unused_mtp_block")
    if layout.settings.mtp or is_wasted:
        by_block = np.append(by_block, [by_block[-1]] * model.mtp_blocks)
    places = as_places(placement.layer_places)[: len(by_block)]
    if not layout.settings.kv_offload:
        places = np.full_like(places, placement.host)
    by_place: list[float] = np.bincount(places, by_block, placement.host + 1).tolist()
    return by_place


def mapped_beside_gpu_mib(layout: Layout) -> float:
    """Host weights that Metal counts too: it maps a file from its first tensor to its last."""
    gpu = _metal_place(layout)
    if gpu is None or not layout.settings.load_mode.startswith("mmap"):
        return 0.0
    table, count = table_of(layout.setup.model), len(layout.setup.model.tensors)
    places = as_places(layout.placement.tensor_places)[:count]
    rows = np.flatnonzero(places == gpu)
    span = slice(rows[0], rows[-1]) if len(rows) else slice(0)
    return float(table.size_bytes[span][places[span] == layout.placement.host].sum()) / MIB


def _metal_place(layout: Layout) -> int | None:
    devices = (site.device for site in layout.placement.sites)
    found = (i for i, d in enumerate(devices) if d.backend == "Metal" and d.shares_host_ram)
    return next(found, None)


def _companion_mib(layout: Layout) -> list[float]:
    """The projector goes to the first local GPU; a draft model is spread over all of them."""
    setup, placement = layout.setup, layout.placement
    sizes = [0.0] * (placement.host + 1)
    if setup.projector_mib:
        local = [i for i, site in enumerate(placement.sites) if not site.device.address]
        on_gpu = local and "--no-mmproj-offload" not in layout.settings.extra
        sizes[local[0] if on_gpu else placement.host] += setup.projector_mib * (
            1 + _PROJECTOR_COMPUTE_SHARE
        )
    if setup.draft is not None:
        main = layout.settings
        settings = Settings(
            devices=main.devices,
            split_mode=main.split_mode,
            main_gpu=main.main_gpu,
            rpc_servers=main.rpc_servers,
            environment=main.environment,
            tensor_split=main.tensor_split,
            batch=main.batch,
            ubatch=main.ubatch,
            slots=main.slots,
        )
        own = Setup(setup.draft, setup.machine, setup.build)
        draft = place(own, settings, placement.context)
        parts = zip(
            sizes, _weight_bytes(draft), _cache_bytes(draft), compute_bytes(draft), strict=True
        )
        sizes = [mib + sum(draft_bytes) / MIB for mib, *draft_bytes in parts]
    return sizes
