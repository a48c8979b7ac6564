"""Which files of llama.cpp's releases suit a machine. The names are its release workflow's."""

import platform
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from llamaplan.domain import InputError
from llamaplan.machine.detection.nvml import NvidiaCard, Version, cuda_range, read_nvidia_cards

ReleaseBackend = Literal["cuda", "vulkan", "rocm", "sycl", "metal", "cpu"]
_ARCHITECTURES = {"x86_64": "x64", "amd64": "x64", "aarch64": "arm64", "arm64": "arm64"}
_SYSTEMS = {"linux": "ubuntu", "win32": "win", "darwin": "macos"}
# What stands between the system and the architecture in a name.
_FLAVOURS: dict[ReleaseBackend, str] = {
    "cuda": r"-cuda-(\d+)\.(\d+)",
    "vulkan": "-vulkan",
    "rocm": r"-rocm-[\d.]+|-hip-radeon",
    "sycl": "-sycl(?:-fp16)?",
    "metal": "",
    "cpu": "(?:-cpu)?",
}


@dataclass(frozen=True, slots=True)
class Target:
    system: str  # as the names have it: "ubuntu", "win", "macos"
    architecture: str
    cards: tuple[NvidiaCard, ...] = ()
    has_gpu_driver: bool = False  # of any maker

    @property
    def backends(self) -> tuple[ReleaseBackend, ...]:
        """The best first. Vulkan needs nothing but the driver; ROCm and SYCL need toolkits."""
        if self.system == "macos":
            return ("metal",) if self.architecture == "arm64" else ("cpu",)
        if self.cards:
            return "cuda", "vulkan"
        return ("vulkan", "cpu") if self.has_gpu_driver else ("cpu",)


def this_target() -> Target:
    system, architecture = _SYSTEMS.get(sys.platform), platform.machine().lower()
    if system is None or architecture not in _ARCHITECTURES:
        raise InputError(
            f"llama.cpp has no release for {sys.platform} on {architecture}. Build it, and give "
            "--engine its folder."
        )
    has_driver = system == "win" or any(Path("/dev/dri").glob("renderD*"))
    return Target(system, _ARCHITECTURES[architecture], tuple(read_nvidia_cards()), has_driver)


def choose_files(names: Sequence[str], target: Target, backend: ReleaseBackend) -> list[str]:
    """The engine, then any runtime that is apart from it. Empty if the release lacks either."""
    if backend == "metal" and (target.system, target.architecture) != ("macos", "arm64"):
        return []
    ending = rf"-bin-{target.system}(?:{_FLAVOURS[backend]})-{target.architecture}\.(?:zip|tar\.gz)"
    engines = [found for name in names if (found := re.fullmatch(rf"llama-b\d+{ending}", name))]
    if backend != "cuda":
        return [found[0] for found in engines[:1]]
    by_version = {(int(found[1]), int(found[2])): found[0] for found in engines}
    for version in _cuda_versions(list(by_version), target.cards):
        own_ending = by_version[version].partition("-bin-")[2]
        runtime = rf"cudart-llama(?:-b\d+)?-bin-{re.escape(own_ending)}"
        if runtimes := [name for name in names if re.fullmatch(runtime, name)]:
            return [by_version[version], runtimes[0]]
    return []


def _cuda_versions(offered: list[Version], cards: Sequence[NvidiaCard]) -> Iterator[Version]:
    """The newest that the driver knows. A later one of its major version works for most cards."""
    lowest, too_new = cuda_range(cards)
    driver = min((card.driver_cuda for card in cards if card.driver_cuda), default=(0, 0))
    usable = sorted(version for version in offered if lowest <= version < too_new)
    yield from reversed([version for version in usable if version <= driver])
    yield from (version for version in usable if version > driver)
