"""How much wider than usual a prediction's interval should be."""

from math import sqrt

from llamaplan.cost.time.timing import TimePart, Timing
from llamaplan.domain import Probe

# What a guessed fact adds to the variance, in units of the usual variance, when the time that
# depends on it is all of the time.
_CPU_PARTS: tuple[TimePart, ...] = ("cpu_arithmetic", "cpu_fixed", "cpu_attention")
_GPU_PARTS: tuple[TimePart, ...] = ("gpu_read", "gpu_arithmetic", "gpu_fixed", "gpu_attention")
_DOUBTS: tuple[tuple[str, tuple[TimePart, ...], float], ...] = (
    ("cpu", (*_CPU_PARTS, "ram_read"), 4.0),
    ("ram", ("ram_read",), 2.0),
    ("ram.channels", ("ram_read",), 0.7),
    ("ram.speed_mts", ("ram_read",), 0.4),
    ("gpus.N", _GPU_PARTS, 8.0),
    ("gpus.N.link", ("streaming",), 0.3),
)
_GUESSED_TYPES = 0.15
_ANY_CPU = 1.5  # BIOS settings and builds make CPUs differ more than GPUs
_SEVERAL_SOCKETS = 5.0
_NEVER_FITTED = 4.0  # no report in the corpus used a remote device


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
    cpu_doubt = _ANY_CPU + (_SEVERAL_SOCKETS if setup.machine.cpu.sockets > 1 else 0)
    variance += cpu_doubt * share((*_CPU_PARTS, "ram_read")) ** 2
    return sqrt(variance + (_NEVER_FITTED if "remote" in parts else 0))
