"""The choices that a plan or a search has, on this engine and this machine."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from llamaplan.cost.caches import has_latent_cache
from llamaplan.cost.placement.sites import default_sites, listed_sites
from llamaplan.cost.sockets import host_of
from llamaplan.dialects.render import rows_for
from llamaplan.dialects.setting import Offer, Searched, When
from llamaplan.domain import FLOAT_TYPES, Site
from llamaplan.planning.task import PlanTask

_MICRO_BATCHES = (128, 256, 512, 1024, 2048, 4096, 8192)
_SEARCH_MARGINS_MIB = (-384, 512, 1024)  # added to the task's
_SMALLEST_MARGIN_MIB = 128
# Beside a card, an integrated GPU reads the same RAM as the CPU, and must compute this much faster.
_WORTHY_OF_CPU = 2
# The placer's own choices, which no flag stands for.
_PLACER_KNOBS = {"margin_mib": Searched(rank=3, ordered=True), "parts": Searched(rank=3)}

KnobValues = tuple[Any, ...]


@dataclass(frozen=True, slots=True)
class Knob:
    name: str
    values: KnobValues
    usual: int  # the index of the value that needs no reason
    searched: Searched
    moves_tensors: bool


def knobs_for(task: PlanTask, *, searching: bool) -> list[Knob]:
    """`searching` adds the choices on which the cost model has no opinion."""
    state = _state(task, searching)
    worked_out = {
        name: (values, usual)
        for name, values, usual in (*_placement_values(task, state), *_work_values(task, state))
    }
    described = {name: (searched, True) for name, searched in _PLACER_KNOBS.items()} | {
        row.searched.knob or row.name: (row.searched, row.moves_tensors)
        for row in rows_for(task.setup.build)
        if row.searched
    }
    knobs = []
    for name, (searched, moves_tensors) in described.items():
        offered = (offer.values for offer in searched.offers if _is_open(offer, task, state))
        values, usual = worked_out.get(name, (next(offered, ()), 0))
        if values and name not in task.held_fields:
            knobs.append(Knob(name, values, usual, searched, moves_tensors))
    return sorted(knobs, key=lambda knob: knob.searched.rank)


def available_sites(task: PlanTask) -> tuple[Site, ...]:
    machine = task.setup.machine
    servers = task.held.rpc_servers or tuple(gpu.address for gpu in machine.gpus if gpu.address)
    listed = listed_sites(task.setup, task.held.environment, servers)
    if not any(site.device.is_card for site in listed):
        return listed
    cpu = machine.cpu
    cpu_tflops = cpu.cores * cpu.clock_ghz * cpu.vector_bits_per_cycle / 32 * 2 / 1000
    return tuple(
        site
        for site in listed
        if not site.device.shares_host_ram
        or site.device.matrix_tflops >= _WORTHY_OF_CPU * cpu_tflops
    )


def _state(task: PlanTask, searching: bool) -> When:
    sites, model = available_sites(task), task.setup.model
    has_gpu = any(not site.device.address for site in sites)
    conditions = {
        When.TUNING: searching,
        When.PLACING: bool(sites) and not task.holds_placement,
        When.GPU: has_gpu,
        When.NO_GPU: not has_gpu,
        When.NUMA: task.setup.machine.cpu.numa_nodes > 1,
        When.EXPERTS: bool(model.expert_count),
        When.LATENT_CACHE: has_latent_cache(model),
    }
    return When(sum(condition.value for condition, holds in conditions.items() if holds))


def _is_open(offer: Offer, task: PlanTask, state: When) -> bool:
    build = task.setup.build
    can_measure = offer.bench_option is None or offer.bench_option in build.bench_options
    return offer.when in state and offer.only in (None, build.family) and can_measure


def _in_order(name: str, values: set[int], usual: int) -> tuple[str, KnobValues, int]:
    choices = tuple(sorted(values | {usual}))
    return name, choices, choices.index(usual)


def _placement_values(task: PlanTask, state: When) -> Iterator[tuple[str, KnobValues, int]]:
    """Each knob's name, its values, and the index of its usual one."""
    if When.PLACING not in state:
        return
    names_devices = task.held.split_mode != "layer" or task.held.main_gpu or task.held.rpc_servers
    if not names_devices:
        remote_first = task.setup.traits.lists_remote_first
        yield "devices", _device_orders(available_sites(task), remote_first), 0
    if When.TUNING in state:
        usual_mib = int(task.margin_mib)
        margins = {max(usual_mib + more, _SMALLEST_MARGIN_MIB) for more in _SEARCH_MARGINS_MIB}
        yield _in_order("margin_mib", margins, usual_mib)
        if When.EXPERTS in state:
            yield "parts", (True, False), 0


def _device_orders(sites: tuple[Site, ...], remote_first: bool) -> tuple[tuple[str, ...], ...]:
    """Prompts stream to the first local GPU, so the best-connected leads. Slow ones may sit out."""

    def in_order(chosen: list[Site]) -> tuple[str, ...]:
        # The last device holds the output layer: better a local one than logits on the wire.
        ranked = sorted(
            chosen,
            key=lambda s: (
                bool(s.device.address) != remote_first,
                s.device.unified,
                -s.device.link_gbs,
                -s.device.matrix_tflops,
            ),
        )
        return tuple(site.buffer for site in ranked)

    by_speed = sorted(sites, key=lambda s: (bool(s.device.address), -s.device.bandwidth_gbs))
    local = [site for site in by_speed if not site.device.address]
    sizes = sorted({len(sites), len(sites) - 1, len(sites) // 2, len(local), 1, 0}, reverse=True)
    orders = [in_order(by_speed[:size]) for size in sizes]
    if (usual := default_sites(by_speed)) != tuple(by_speed):
        orders.insert(0, in_order(list(usual)))
    orders += [(site.buffer,) for site in local if site.device.unified]
    if len(local) > 1 and len({site.device for site in local}) > 1:
        remote = tuple(buffer for buffer in orders[0] if buffer.startswith("RPC"))
        fastest_first = tuple(site.buffer for site in local)
        orders += [(*remote, *fastest_first), (*remote, *fastest_first[::-1])]
    return tuple(dict.fromkeys(orders))


def _work_values(task: PlanTask, state: When) -> Iterator[tuple[str, KnobValues, int]]:
    searching = When.TUNING in state
    cpu, held, request = host_of(task.setup.machine, task.held).cpu, task.held, task.request
    largest = held.batch if "batch" in task.held_fields else _MICRO_BATCHES[-1]
    longest = max(request.prompt_tokens, request.opening_tokens)
    largest = min(largest, request.context, max(2 * longest - 1, 512))
    yield _in_order("ubatch", {n for n in _MICRO_BATCHES if n <= largest}, min(512, largest))
    if len(available_sites(task)) > 1 or (searching and request.prompt_tokens > 2048):
        yield "batch", (1, 4), 0  # in micro-batches

    fast = max(cpu.performance_cores, 1)
    threads = {fast, cpu.cores, -(-3 * fast // 4), max(fast // 2, 1), -(-fast // cpu.sockets)}
    threads |= {fast - 1, fast // 4} if searching and fast >= 8 else set()
    yield _in_order("threads", threads, fast)
    if "threads" not in task.held_fields:
        fewer = {max(fast // 2, 1), -(-3 * fast // 4)} if searching else set()
        yield _in_order("batch_threads", {cpu.cores, *fewer}, fast)

    # Flash attention and the cache type; None leaves the type as it is held.
    pairs: list[tuple[bool, str | None]] = [(True, name) for name in task.cache_types]
    pairs.append((False, "f16"))
    if task.held_fields & {"cache_type_k", "cache_type_v"}:
        pairs = (
            [(True, None), (False, None)] if held.cache_type_v in FLOAT_TYPES else [(True, None)]
        )
    if "flash_attention" in task.held_fields:
        pairs = [pair for pair in pairs if pair[0] == held.flash_attention]
    yield "attention", tuple(pairs), 0
