"""Speeds that no run can have: above what its memory can read, or its chips can multiply."""

from collections.abc import Iterator, Sequence

from llamaplan.basics.sizes import MIB
from llamaplan.cost import Layout
from llamaplan.cost.time.passes import bandwidth_ceiling_tps
from llamaplan.cost.time.work import DeviceWork, active_bytes, expert_share, work_of
from llamaplan.domain import Cpu, Device, Machine, Point
from llamaplan.domain.measurement import is_a_speed

_MARGIN = 1.5  # for overclocking, and for a placement that --fit made otherwise
_GUESSED_PART, _ASSUMED_RAM = 8.0, 2.0  # how much faster than described they may be
_GPU_CACHE_MIB = 128.0  # the largest that is sold
_NARROW_TYPES = 4  # 4-bit matrix units against the 16-bit peak
_CORE_OPERATIONS, _AMX_OPERATIONS = 512, 2048  # on 8-bit values, in a cycle


def impossible_speeds(
    layout: Layout, points: Sequence[Point], *, is_unsure: bool = False
) -> dict[Point, str]:
    """Each with its cause, as a clause. `is_unsure` takes the whole description for a guess."""
    work, margin = work_of(layout), _MARGIN * (_GUESSED_PART if is_unsure else 1)
    reading_tps, arithmetic_tps = _reading_tps(layout, work), _arithmetic_tps(layout, work)
    causes = {}
    for point in points:
        speed = f"{point.probe.test} {point.tps:.5g} t/s"
        if not all(map(is_a_speed, (point.tps, *point.samples_tps))):
            causes[point] = f"{speed} is not the speed of a run that worked"
        # Sequences share one reading of the weights, but not the arithmetic.
        elif point.probe.test == "tg" and point.tps > margin * reading_tps:
            causes[point] = (
                f"{speed} is impossible: this memory can read the weights for at most "
                f"{reading_tps:,.0f} t/s"
            )
        elif point.total_tps > margin * arithmetic_tps:
            causes[point] = (
                f"{speed} is impossible: this machine can multiply the weights for at most "
                f"{arithmetic_tps / point.probe.sequences:,.0f} t/s"
            )
    return causes


def _reading_tps(layout: Layout, work: list[DeviceWork]) -> float:
    """The bandwidth equation, less what a chip's cache can hold, and with every draft accepted."""
    machine, sites = layout.setup.machine, layout.placement.sites
    memories = [
        (_GPU_CACHE_MIB, site.device.bandwidth_gbs * _gpu_doubt(machine, site.device))
        for site in sites
    ]
    memories.append((machine.cpu.cache_mib, machine.ram.bandwidth_gbs * _ram_doubt(machine)))
    reads = [
        (max(active_bytes(layout, own) - cache_mib * MIB, 0), gbs)
        for own, (cache_mib, gbs) in zip(work, memories, strict=True)
    ]
    at_once = len(sites) if sites and layout.settings.split_mode != "layer" else 1
    return bandwidth_ceiling_tps(reads) * at_once * (1 + layout.drafting.most_tokens)


def _arithmetic_tps(layout: Layout, work: list[DeviceWork]) -> float:
    """As if all chips worked at once, since weights may be streamed to any of them."""
    share = expert_share(layout)
    weights = sum(
        matrices.weights * (share if matrices.is_expert else 1)
        for own in work
        for matrices in own.matrices
        if not matrices.is_for_outputs
    )
    return sum(_peak_operations(layout)) / max(2 * weights, 1)


def _peak_operations(layout: Layout) -> Iterator[float]:
    machine = layout.setup.machine
    yield _cpu_operations(machine.cpu) * (_GUESSED_PART if "cpu" in machine.assumed else 1)
    for gpu in (site.device for site in layout.placement.sites):
        if gpu.remote_cpu:
            yield _cpu_operations(gpu.remote_cpu)
        else:
            yield gpu.matrix_tflops * 1e12 * _NARROW_TYPES * _gpu_doubt(machine, gpu)


def _cpu_operations(cpu: Cpu) -> float:
    each = _AMX_OPERATIONS if cpu.isa == "amx" else _CORE_OPERATIONS
    return cpu.cores * cpu.clock_ghz * 1e9 * each


def _ram_doubt(machine: Machine) -> float:
    assumed = set(machine.assumed)
    if "ram" in assumed or {"cpu", "ram.channels"} <= assumed:
        return _GUESSED_PART
    return _ASSUMED_RAM if assumed & {"ram.speed_mts", "ram.channels"} else 1.0


def _gpu_doubt(machine: Machine, device: Device) -> float:
    own = [f"gpus.{index}" for index, gpu in enumerate(machine.gpus) if gpu.name == device.name]
    facts = {path + fact for path in own for fact in ("", ".bandwidth_gbs", ".matrix_tflops")}
    if facts.intersection(machine.assumed):
        return _GUESSED_PART
    return _ram_doubt(machine) if device.shares_host_ram else 1.0
