"""What each family of engines must say about its tools."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from llamaplan.dialects.traits import by_family
from llamaplan.domain import Build, Probe, Run, Settings
from llamaplan.engine import ik, llama_cpp
from llamaplan.engine.jobs import Allocation, EngineJob
from llamaplan.engine.locate import has_tool


class Tools(Protocol):
    """A module of this package."""

    DRY_RUN_PROGRAM: str
    DRY_RUN_ALLOCATES: bool  # so it is slow, and needs the memory to be free
    SWEEPS_DEPTHS: bool  # one run passes every depth on the way to the deepest

    def measure(self, job: EngineJob, probes: Sequence[Probe], repetitions: int) -> Run:
        """The job's settings must hold an explicit placement."""

    def dry_run(self, build: Build, path: Path, settings: Settings) -> list[Allocation]:
        """A row for each device, the host's included."""

    def fitted_settings(self, build: Build, path: Path, settings: Settings) -> Settings | None:
        """What --fit chooses here and now. None if it gives up, or cannot be asked."""


def tools_of(build: Build) -> Tools:
    tools: Tools = by_family(build.family, llama_cpp=llama_cpp, ik=ik)
    return tools


def can_dry_run(build: Build) -> bool:
    return has_tool(build, tools_of(build).DRY_RUN_PROGRAM)


def dry_run(build: Build, path: Path, settings: Settings) -> list[Allocation]:
    """The engine's own account of memory, without loading any weights. The file may be sparse."""
    return tools_of(build).dry_run(build, path, settings)
