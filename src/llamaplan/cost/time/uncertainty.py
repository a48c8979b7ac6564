"""How much wider than usual a prediction's interval should be."""

from math import hypot, log, sqrt

from llamaplan.cost.time.parts import CPU_PARTS, GPU_PARTS, TimePart
from llamaplan.cost.time.speculation import Speculation
from llamaplan.cost.time.timing import Timing
from llamaplan.domain import Probe

# What a guessed fact adds to the variance, in units of the usual variance, when the time that
# depends on it is all of the time.
_DOUBTS: tuple[tuple[str, tuple[TimePart, ...], float], ...] = (
    ("cpu", (*CPU_PARTS, "ram_read"), 4.0),
    ("ram", ("ram_read",), 2.0),
    ("ram.channels", ("ram_read",), 0.7),
    ("ram.speed_mts", ("ram_read",), 0.4),
    ("gpus.N", GPU_PARTS, 8.0),
    ("gpus.N.link", ("streaming",), 0.3),
)
_GUESSED_TYPES = 0.15
_ANY_CPU = 1.5  # BIOS settings and builds make CPUs differ more than GPUs
_SEVERAL_SOCKETS = 5.0
_NEVER_FITTED = 4.0  # no report in the corpus used a remote device
# Half the 80% interval that a lever adds, in log speed. Paging's is of its own part of the time.
_DRAFT_STEP_WIDTH, _EXPERT_CACHE_WIDTH, _SPLIT_WIDTH, _PAGING_FACTOR = 0.15, 0.3, 0.2, 5.0


def spread_factor(timing: Timing, probe: Probe) -> float:
    setup = timing.layout.setup
    parts = timing.parts(probe)
    total_s = sum(parts.values())

    def share(names: tuple[TimePart, ...]) -> float:
        return sum(parts.get(name, 0.0) for name in names) / total_s

    assumed = {
        ".".join("N" if word.isdecimal() else word for word in path.split("."))
        for path in setup.machine.assumed
    }
    variance = 1 + sum(doubt * share(names) for path, names, doubt in _DOUBTS if path in assumed)
    if setup.model.type_source == "guessed":
        variance += _GUESSED_TYPES
    cpu_doubt = _ANY_CPU + (_SEVERAL_SOCKETS if timing.layout.host.cpu.sockets > 1 else 0)
    variance += cpu_doubt * share((*CPU_PARTS, "ram_read")) ** 2
    return sqrt(variance + (_NEVER_FITTED if "remote" in parts else 0))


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
