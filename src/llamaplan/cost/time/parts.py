"""The parts that a time is told in."""

from typing import Literal

from llamaplan.cost.constants import slower_of

TimePart = Literal[
    "ram_read",
    "cpu_arithmetic",
    "cpu_fixed",
    "cpu_attention",
    "gpu_read",
    "gpu_arithmetic",
    "gpu_fixed",
    "gpu_attention",
    "streaming",
    "hops",
    "remote",
    "reductions",
    "cache_misses",
    "disk_read",
    "drafting",
    "sampling",
]
TimeParts = dict[TimePart, float]
CPU_PARTS: tuple[TimePart, ...] = ("cpu_arithmetic", "cpu_fixed", "cpu_attention")
GPU_PARTS: tuple[TimePart, ...] = ("gpu_read", "gpu_arithmetic", "gpu_fixed", "gpu_attention")


def add(parts: TimeParts, part: TimePart, seconds: float) -> None:
    parts[part] = parts.get(part, 0.0) + seconds


def add_all(parts: TimeParts, more: TimeParts, times: float = 1.0) -> None:
    for part, seconds in more.items():
        add(parts, part, seconds * times)


def add_overlapped(
    parts: TimeParts, first: tuple[TimePart, float], second: tuple[TimePart, float]
) -> None:
    both_s = slower_of(first[1], second[1])
    first_s = both_s * (first[1] / both_s) ** 2
    add(parts, first[0], first_s)
    add(parts, second[0], both_s - first_s)
