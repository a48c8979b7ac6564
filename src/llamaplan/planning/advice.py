"""Warnings about settings: the ways in which people's commands are known to go wrong."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from llamaplan.basics.sizes import MIB, short_duration, short_tokens
from llamaplan.cost import Layout, MemoryUse, Timing, memory_of
from llamaplan.cost.caches import has_latent_cache
from llamaplan.cost.memory.server_caches import LEAST_CHECKPOINTS, server_cache_mib
from llamaplan.cost.memory.totals import mapped_beside_gpu_mib
from llamaplan.cost.placement.express import NO_PIPELINE_RULE
from llamaplan.cost.placement.resolve import fit_gives_up
from llamaplan.cost.repacking import lacks_vector_code
from llamaplan.cost.table import as_places, table_of
from llamaplan.cost.time.conversation import conversation_times
from llamaplan.dialects import flag_groups, server_flags
from llamaplan.dialects.parse import meant_flag
from llamaplan.dialects.passthrough import UNMODELLED_MEMORY_FLAGS
from llamaplan.dialects.settings_table import PLACEMENT_FIELDS
from llamaplan.dialects.traits import accepts
from llamaplan.domain import (
    FLOAT_TYPES,
    Build,
    CodedWarning,
    Machine,
    Probe,
    Request,
    Settings,
    Warn,
)
from llamaplan.planning.levers.advice import lever_blockers, lever_warnings
from llamaplan.planning.rule_checks import rule_warnings

_TIGHT_MIB = 200
_CLEARLY_FASTER = 1.25
_LEAST_MEANT_CONTEXT = 256
_LAPTOP_CPU = re.compile(r"\d{3}H[KSX]?\b|\bHX \d{3}")


def warnings_for(timing: Timing, memory: MemoryUse, request: Request) -> list[CodedWarning]:
    layout = timing.layout
    return [
        *_memory(layout, memory),
        *_mapping(layout, memory),
        *rule_warnings(layout),
        *_whole_layers(layout),
        *_cache(layout),
        *thread_warnings(layout),
        *_streaming(timing, request.probes_at(request.depth)[0]),
        *_lengths(layout, request),
        *_reuse(timing, request),
        *lever_warnings(timing, memory, request),
        *_devices(layout),
        *_passed_through(layout),
        *build_warnings(layout.setup.build),
    ]


def build_warnings(build: Build) -> list[CodedWarning]:
    return [Warn.SLOW_BUILD(engine=build.label)] if lacks_vector_code(build.cpu_features) else []


def machine_warnings(machine: Machine) -> Iterator[CodedWarning]:
    yield from (Warn.GPU_UNUSED(why=why) for why in machine.unused_gpus)
    yield from (Warn.HARDWARE_GUESSED(doubt=doubt) for doubt in machine.doubts)
    for index, gpu in enumerate(machine.gpus):
        is_guessed = {f"gpus.{index}", f"gpus.{index}.memory_mib"} & set(machine.assumed)
        is_said = any(doubt.startswith(f"{gpu.address or gpu.name}: ") for doubt in machine.doubts)
        is_known = gpu.engine_name or gpu.shares_host_ram
        if is_guessed and not (is_said or is_known):
            yield Warn.GPU_SIZE_GUESSED(gib=gpu.memory_mib / 1024, name=gpu.name)
        is_desktop_card = re.fullmatch(r"RTX \d0\d0( Ti)?", gpu.name) and not gpu.address
        if is_desktop_card and not is_known and _LAPTOP_CPU.search(machine.cpu.name):
            yield Warn.DESKTOP_CARD_TAKEN(name=gpu.name)


def _mapping(layout: Layout, memory: MemoryUse) -> Iterator[CodedWarning]:
    """In unified memory, mmap can cost the room that it saves elsewhere."""
    if not layout.settings.load_mode.startswith("mmap"):
        return
    flag = " ".join(server_flags(Settings(load_mode="none"), layout.setup.build))
    for site, row in zip(layout.placement.sites, memory.gpus, strict=True):
        if (mapped_mib := mapped_beside_gpu_mib(layout)) and row.pool_mib and row.spare_mib < 0:
            yield Warn.METAL_MAPS_FILE(gib=mapped_mib / 1024, device=row.device, flag=flag)
        is_copied = row.pool_mib and site.device.backend != "Metal"
        if is_copied and memory.fits and row.weights_mib > memory.host.spare_mib:
            yield Warn.MAPPED_TWICE(flag=flag)


def _memory(layout: Layout, memory: MemoryUse) -> Iterator[CodedWarning]:
    gpus, host = memory.gpus, memory.host
    for row in gpus:
        roomiest, over_gib = max(gpus, key=lambda other: other.spare_mib), -row.spare_mib / 1024
        if row.spare_mib < 0 and roomiest.spare_mib > 1024:
            free_gib = roomiest.spare_mib / 1024
            yield Warn.GPUS_UNBALANCED(
                device=row.device, gib=over_gib, other=roomiest.device, free_gib=free_gib
            )
        elif row.spare_mib < 0:
            yield Warn.GPU_OVERFULL(device=row.device, gib=over_gib)
        elif row.spare_mib < _TIGHT_MIB:
            yield Warn.GPU_TIGHT(device=row.device, mib=row.spare_mib)
    if layout.is_pipelined and not memory.fits:
        ruled = replace(layout, placement=replace(layout.placement, has_rules=True))
        if memory_of(ruled).fits:
            yield Warn.PIPELINE_OVERFILLS(
                rule=f"{NO_PIPELINE_RULE.pattern}={NO_PIPELINE_RULE.buffer}"
            )
    if host.spare_mib < 0:
        yield Warn.RAM_OVERFULL(device=host.device, gib=-host.spare_mib / 1024)
    is_over_margin = any(row.spare_mib < layout.settings.fit_margin_mib[0] for row in gpus)
    if is_over_margin and fit_gives_up(layout):
        yield Warn.FIT_GIVES_UP()
    if 0 <= host.spare_mib < (wanted_mib := server_cache_mib(layout)):
        yield Warn.SERVER_CACHES_OUTGROW_RAM(gib=wanted_mib / 1024, left_gib=host.spare_mib / 1024)


def leaves_whole_layers(layout: Layout) -> bool:
    """On the CPU, while a GPU holds experts in whose room those layers' other parts would fit."""
    table, placement = table_of(layout.setup.model), layout.placement
    on_host = as_places(placement.tensor_places) == placement.host
    in_block = table.layer < table.output_layer
    others = on_host & in_block & ~(table.is_expert | table.is_input)
    experts_on_gpus = table.is_expert & np.isin(as_places(placement.tensor_places), placement.gpus)
    host_blocks = placement.block_places.count(placement.host)
    return (
        host_blocks > 1 and table.size_bytes[experts_on_gpus].sum() > table.size_bytes[others].sum()
    )


def _whole_layers(layout: Layout) -> Iterator[CodedWarning]:
    if layout.settings.gpu_layers and not layout.settings.overrides and leaves_whole_layers(layout):
        yield Warn.LAYERS_NOT_EXPERTS(layers=layout.settings.gpu_layers)


def _cache(layout: Layout) -> Iterator[CodedWarning]:
    k, v = layout.settings.cache_type_k, layout.settings.cache_type_v
    is_unusual = k != v or k not in (*FLOAT_TYPES, "q8_0", "q4_0")
    if layout.lacks_gpu_attention_kernel:
        effect = "attention runs on the CPU" if layout.flash else "flash attention goes off"
        yield Warn.NO_FLASH_KERNEL(k=k, v=v, effect=effect)
    elif is_unusual and layout.placement.sites and not has_latent_cache(layout.setup.model):
        yield Warn.SLOW_CACHE_TYPES(k=k, v=v)
    yield from load_blockers(layout)


def load_blockers(layout: Layout) -> Iterator[CodedWarning]:
    k, v = layout.settings.cache_type_k, layout.settings.cache_type_v
    if v not in FLOAT_TYPES and not layout.flash:
        yield Warn.QUANTIZED_V_NEEDS_FLASH()
    is_refused = k != v and layout.traits.has("refuses_unequal_latent_types")
    if is_refused and has_latent_cache(layout.setup.model):
        yield Warn.UNEQUAL_LATENT_TYPES()
    yield from lever_blockers(layout)


def thread_warnings(layout: Layout) -> Iterator[CodedWarning]:
    cpu, settings = layout.host.cpu, layout.settings
    best = cpu.performance_cores
    # It takes them for hyperthreads.
    skips_every_other_core = cpu.threads_per_core == 1 and layout.setup.machine.system == "linux"
    if layout.threads > cpu.cores:
        yield Warn.TOO_MANY_THREADS(threads=layout.threads, cores=cpu.cores, best=best)
    elif settings.threads is None and cpu.efficiency_cores and skips_every_other_core:
        yield Warn.TOO_FEW_THREADS(best=best)
    is_spread = settings.numa == "distribute" and cpu.numa_nodes > 1
    if is_spread and not settings.load_mode.startswith("mmap"):
        flags = server_flags(Settings(load_mode=settings.load_mode), layout.setup.build)
        yield Warn.NUMA_NEEDS_MMAP(flag=" ".join(flags))
    if settings.ubatch > settings.batch:
        yield Warn.MICRO_BATCH_CUT(ubatch=settings.ubatch, batch=settings.batch)


def _streaming(timing: Timing, prompt: Probe) -> Iterator[CodedWarning]:
    parts = timing.parts(prompt)
    if "streaming" not in parts:
        return
    layout = timing.layout
    on_cpu = replace(layout, settings=replace(layout.settings, streaming=False))
    gain = sum(parts.values()) / Timing(on_cpu, timing.rates, timing.work).seconds(prompt)
    if gain > _CLEARLY_FASTER:
        flag = " ".join(server_flags(Settings(streaming=False), layout.setup.build))
        yield Warn.STREAMING_LOSES(flag=flag, gain=gain)


def _lengths(layout: Layout, request: Request) -> Iterator[CodedWarning]:
    context, trained = layout.placement.context, layout.setup.model.context_length
    if layout.settings.context is None and context < trained:
        yield Warn.CONTEXT_CUT(tokens=short_tokens(context))
    if context < _LEAST_MEANT_CONTEXT:
        yield Warn.CONTEXT_TINY(tokens=context)
    if layout.slot_context > trained:
        yield Warn.CONTEXT_BEYOND_TRAINING(tokens=short_tokens(trained))
    if max(request.depths) + request.prompt_tokens + request.output_tokens > layout.slot_context:
        yield Warn.SLOT_TOO_SMALL(tokens=short_tokens(layout.slot_context))


def _reuse(timing: Timing, request: Request) -> Iterator[CodedWarning]:
    layout = timing.layout
    if layout.checkpoints or not layout.checkpoint_bytes or layout.setup.is_bench:
        return
    if not request.depth:
        return
    as_turn = replace(request, opening_tokens=request.opening_tokens or 1)
    can_keep = replace(layout, settings=replace(layout.settings, checkpoints=1)).checkpoints
    size_mib = LEAST_CHECKPOINTS * layout.slots * layout.checkpoint_bytes / MIB
    yield Warn.NO_CHECKPOINTS(
        time=short_duration(conversation_times(timing, as_turn).rereading_s),
        depth=short_tokens(request.depth),
        remedy=f"Give --ctx-checkpoints {LEAST_CHECKPOINTS}, which takes {size_mib:,.0f} MiB of RAM"
        if can_keep
        else "This build keeps none: take a newer one",
    )


def _devices(layout: Layout) -> Iterator[CodedWarning]:
    machine, settings = layout.setup.machine, layout.settings
    yield from machine_warnings(machine)
    devices = [site.device for site in layout.placement.sites if not site.device.address]
    backends = sorted({device.backend for device in devices})
    if len(backends) > 1 and not all(device.engine_name for device in devices):
        yield Warn.MIXED_BACKENDS(backends=" and ".join(backends))
    if not machine.gpus and not machine.unused_gpus and asks_for_gpus(settings):
        yield Warn.NO_GPU()
    if settings.rpc_servers:
        yield Warn.RPC_UNGUARDED()


def asks_for_gpus(settings: Settings) -> bool:
    return any(getattr(settings, name) for name in PLACEMENT_FIELDS)


def _passed_through(layout: Layout) -> Iterator[CodedWarning]:
    flags = [group[0].partition("=")[0] for group in flag_groups(layout.settings.extra)]
    if hungry := [flag for flag in flags if flag in UNMODELLED_MEMORY_FLAGS]:
        yield Warn.FLAGS_NOT_MODELLED(flags=", ".join(hungry))
    meant = {
        flag: meant_flag(flag)
        for flag in flags[:100]
        if flag not in layout.setup.build.server_options
    }
    yield from (Warn.FLAG_MISSPELT(flag=f, known=known) for f, known in meant.items() if known)
    if unknown := [f for f in flags if not (accepts(layout.setup.build, f) or meant.get(f))]:
        yield Warn.FLAGS_UNLISTED(flags=", ".join(unknown))
