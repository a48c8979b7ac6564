"""What an engine's tools are given, and what a dry run gives back."""

from dataclasses import dataclass
from pathlib import Path

from llamaplan.domain import Build, Settings, Site

DRY_RUN_LIMIT_S = 120


@dataclass(frozen=True, slots=True)
class EngineJob:
    build: Build
    path: Path  # of the model
    settings: Settings
    limit_s: float
    sites: tuple[Site, ...] = ()  # whose memory is watched


@dataclass(frozen=True, slots=True)
class Allocation:
    device: str
    weights_mib: float
    context_mib: float
    compute_mib: float

    @property
    def total_mib(self) -> float:
        return self.weights_mib + self.context_mib + self.compute_mib
