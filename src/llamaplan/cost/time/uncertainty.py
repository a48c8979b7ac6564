"""A prediction's 80% interval. Each width is half of one, in log speed. They add in squares."""

from collections import Counter
from math import hypot, log, sqrt
from typing import Literal, NamedTuple

from llamaplan.cost.constants import Fitted
from llamaplan.cost.repacking import ARM_ISAS
from llamaplan.cost.setup import Layout
from llamaplan.cost.time.gpu_kinds import kind_of
from llamaplan.cost.time.parts import CPU_PARTS, GPU_PARTS, TimePart, TimeParts
from llamaplan.cost.time.speculation import Speculation
from llamaplan.cost.time.timing import Timing
from llamaplan.domain import Device, Probe

MissingFact = Literal[
    "cpu", "host_share", "ram_speed", "ram_channels", "gpu", "link", "tensor_types"
]


class _Doubt(NamedTuple):
    path: str  # in Machine.assumed
    parts: tuple[TimePart, ...]
    width: float  # where those parts are all of the time


_HOST_PARTS: tuple[TimePart, ...] = (*CPU_PARTS, "ram_read")
_DOUBTS: dict[MissingFact, _Doubt] = {
    "cpu": _Doubt("cpu", (*_HOST_PARTS, "hops", "sampling", "streaming"), 0.4),
    "host_share": _Doubt("cpu.share", _HOST_PARTS, 0.8),
    "ram_speed": _Doubt("ram.speed_mts", ("ram_read",), 0.25),
    "ram_channels": _Doubt("ram.channels", ("ram_read",), 0.2),
    "gpu": _Doubt("gpus.N", GPU_PARTS, 0.6),
    "link": _Doubt("gpus.N.link", ("streaming", "reductions", "cache_misses"), 0.3),
}
_GUESSED_TYPES_WIDTH = 0.1
# Of a kind of hardware that no report shows. It shrinks as a mean's error does.
_UNSEEN_KIND_WIDTH = 0.7
_SOCKETS_WIDTH = 0.5  # where the pages lie differs from run to run, and no report says
_REMOTE_WIDTH = 0.35  # no report in the corpus used a remote device
# What a lever adds. Paging's is of its own part of the time.
_DRAFT_STEP_WIDTH, _EXPERT_CACHE_WIDTH, _SPLIT_WIDTH, _PAGING_FACTOR = 0.15, 0.3, 0.2, 5.0


def prior_width(timing: Timing, probe: Probe, fitted: Fitted) -> float:
    """Before any run on the machine, and without levers."""
    layout, parts = timing.layout, timing.parts(probe)
    widths = [fitted.spread[probe.test], *missing_fact_widths(timing, probe).values()]
    for kind, share in kind_shares(layout, parts).items():
        widths.append(share * _UNSEEN_KIND_WIDTH / sqrt(1 + fitted.machines.get(kind, 0)))
    if layout.host.cpu.sockets > 1:
        widths.append(_share(parts, _HOST_PARTS) * _SOCKETS_WIDTH)
    return hypot(*widths, _REMOTE_WIDTH if "remote" in parts else 0)


def missing_fact_widths(timing: Timing, probe: Probe) -> dict[MissingFact, float]:
    """A guess matters as far as the time depends on it."""
    setup, parts = timing.layout.setup, timing.parts(probe)
    assumed = {
        ".".join("N" if word.isdecimal() else word for word in path.split("."))
        for path in setup.machine.assumed
    }
    if setup.machine.ram.measured_gbs:
        assumed -= {_DOUBTS["ram_speed"].path, _DOUBTS["ram_channels"].path}
    widths = {
        fact: doubt.width * _share(parts, doubt.parts)
        for fact, doubt in _DOUBTS.items()
        if doubt.path in assumed
    }
    if setup.model.type_source == "guessed":
        widths["tensor_types"] = _GUESSED_TYPES_WIDTH
    return widths


def kind_shares(layout: Layout, parts: TimeParts) -> dict[str, float]:
    """The share of the time that each kind of hardware takes. GPUs are taken to share evenly."""
    cpu, ram = layout.host.cpu, layout.host.ram
    host = "Arm" if cpu.isa in ARM_ISAS else "x86 server" if ram.channels > 2 else "x86 desktop"
    devices = [site.device for site in layout.placement.sites]
    gpus = Counter(map(_gpu_kind, devices))
    gpu_share = _share(parts, (*GPU_PARTS, "hops", "streaming"))
    shares = {kind: gpu_share * count / len(devices) for kind, count in gpus.items()}
    return shares | {host: _share(parts, _HOST_PARTS)}


def _gpu_kind(gpu: Device) -> str:
    """CUDA has enough reports for its older cards, whose kernels differ, to stand alone."""
    kind = kind_of(gpu)
    is_older = kind == "CUDA" and not gpu.has_matrix_units
    return "CUDA GPU without matrix units" if is_older else f"{kind} GPU"


def _share(parts: TimeParts, names: tuple[TimePart, ...]) -> float:
    return sum(parts.get(name, 0.0) for name in names) / sum(parts.values())


def with_levers(width: float, timing: Timing, probe: Probe) -> float:
    """Half an interval in log speed, widened by what no plain run can tell."""
    parts, layout = timing.parts(probe), timing.layout
    widths = [width, _SPLIT_WIDTH if "reductions" in parts else 0]
    disk_share = parts.get("disk_read", 0.0) / sum(parts.values())
    widths.append(log(1 + disk_share * (_PAGING_FACTOR - 1)))
    if probe.test == "tg" and layout.expert_cache.size_mib:
        widths.append(_EXPERT_CACHE_WIDTH)
    if probe.test == "tg" and timing.speculation:
        widths += [_acceptance_width(timing.speculation, probe), _DRAFT_STEP_WIDTH]
    return hypot(*widths)


def _acceptance_width(drafts: Speculation, probe: Probe) -> float:
    chances = drafts.acceptance.low, drafts.acceptance.high
    low_s, high_s = (sum(drafts.parts(probe, chance).values()) for chance in chances)
    return abs(log(low_s / high_s)) / 2
