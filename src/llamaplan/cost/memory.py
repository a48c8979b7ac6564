"""Memory per device: what the engine reports, and what it leaves out."""

from dataclasses import replace

import numpy as np

from llamaplan.basics.sizes import MIB
from llamaplan.cost.cache import checkpoint_bytes, layer_cache_bytes
from llamaplan.cost.compute import compute_bytes
from llamaplan.cost.placing import place
from llamaplan.cost.setup import Layout, Setup
from llamaplan.cost.table import as_places, table_of
from llamaplan.domain import HOST, Device, DeviceMemory, Settings

# What a driver keeps before the engine allocates anything: a context, and a share of the card
# for page tables and firmware. An engine that listed the device has already left both out.
_DRIVER_CONTEXT_MIB = 250
_DRIVER_SHARE = 0.008
_LISTED_DEVICE_SCRATCH_MIB = 96
_PROCESS_MIB = 200  # code, vocabulary and HTTP server
_PROJECTOR_COMPUTE_SHARE = 0.6  # of its weights, for the largest image: an estimate that errs high


def memory_of(layout: Layout) -> tuple[DeviceMemory, ...]:
    placement, machine = layout.placement, layout.setup.machine
    weights, caches, compute = weight_bytes(layout), cache_bytes(layout), compute_bytes(layout)
    companions = _companion_mib(layout)
    rows = [
        DeviceMemory(
            site.name,
            weights[index] / MIB,
            caches[index] / MIB,
            compute[index] / MIB,
            _driver_mib(site.device) + companions[index],
            site.device.memory_mib,
        )
        for index, site in enumerate(placement.sites)
    ]
    shared_mib = sum(
        row.needed_mib
        for row, site in zip(rows, placement.sites, strict=True)
        if site.device.unified and not site.device.address
    )
    host = DeviceMemory(
        HOST,
        weights[-1] / MIB,
        caches[-1] / MIB,
        compute[-1] / MIB,
        _PROCESS_MIB + companions[-1] + shared_mib,
        machine.ram.size_gib * 1024,
    )
    room_mib = max(host.spare_mib - 1, 0)
    return (*rows, replace(host, server_cache_mib=min(server_cache_mib(layout), room_mib)))


def server_cache_mib(layout: Layout) -> float:
    """RAM that the server fills as requests come."""
    settings = layout.settings
    unlimited = settings.prompt_cache_mib < 0
    prompts = layout.setup.machine.ram.size_gib * 1024 if unlimited else settings.prompt_cache_mib
    return prompts + settings.checkpoints * layout.slots * checkpoint_bytes(layout) / MIB


def weight_bytes(layout: Layout) -> list[float]:
    table, host = table_of(layout.setup.model), layout.placement.host
    places = as_places(layout.placement.tensor_places)
    sizes: list[float] = np.bincount(places, table.size_bytes, host + 1)[: host + 1].tolist()
    if table.is_tied and places[-1] == host:  # one copy serves both ends
        sizes[host] -= float(table.size_bytes[-1])
    return sizes


def cache_bytes(layout: Layout) -> list[float]:
    model, placement = layout.setup.model, layout.placement
    table = table_of(model)
    sizes = np.array([layer_cache_bytes(layout, kind) for kind in layout.layer_kinds], dtype=float)
    by_block = sizes[table.layer_kind]
    # Since mid-2026 llama.cpp gives GLM's MTP block a cache even when it skips its weights.
    setup = layout.setup
    if layout.settings.mtp or (model.architecture == "glm4moe" and setup.year > 2026.4):
        by_block = np.append(by_block, [by_block[-1]] * model.mtp_blocks)
    places = as_places(placement.layer_places)[: len(by_block)]
    if not layout.settings.kv_offload:
        places = np.full_like(places, placement.host)
    by_place: list[float] = np.bincount(places, by_block, placement.host + 1).tolist()
    return by_place


def _driver_mib(device: Device) -> float:
    if device.remote_cpu is not None:
        return _PROCESS_MIB
    if device.engine_name or device.unified:
        return device.used_mib + _LISTED_DEVICE_SCRATCH_MIB
    return device.used_mib + _DRIVER_CONTEXT_MIB + _DRIVER_SHARE * device.memory_mib


def _companion_mib(layout: Layout) -> list[float]:
    """The projector goes to the first local GPU; a draft model is spread over all of them."""
    setup, placement = layout.setup, layout.placement
    sizes = [0.0] * (placement.host + 1)
    if setup.projector_mib:
        local = [i for i, site in enumerate(placement.sites) if not site.device.address]
        on_gpu = local and "--no-mmproj-offload" not in layout.settings.extra
        sizes[local[0] if on_gpu else -1] += setup.projector_mib * (1 + _PROJECTOR_COMPUTE_SHARE)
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
        draft = Layout(own, settings, place(own, settings, placement.context))
        parts = zip(
            sizes, weight_bytes(draft), cache_bytes(draft), compute_bytes(draft), strict=True
        )
        sizes = [mib + sum(draft_bytes) / MIB for mib, *draft_bytes in parts]
    return sizes
