"""What a run of the engine showed."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import stdev
from typing import Literal

from llamaplan.domain.build import Build
from llamaplan.domain.machine import Machine
from llamaplan.domain.prediction import ModelInfo
from llamaplan.domain.settings import Settings
from llamaplan.domain.workload import Probe

Outcome = Literal[
    "ok", "out_of_memory", "rejected_flag", "bad_model", "timeout", "crashed", "bad_output"
]
Source = Literal["bench", "tune", "calibrate", "rehearse", "import"]
_LEAST_TPS, _MOST_TPS = 1e-6, 1e8


def is_a_speed(tps: float) -> bool:
    """For any model on any machine."""
    return _LEAST_TPS < tps < _MOST_TPS


@dataclass(frozen=True, slots=True)
class Point:
    probe: Probe
    tps: float  # of one sequence
    samples_tps: tuple[float, ...] = ()
    reported_sd_tps: float | None = None  # from a table that gives no samples
    step_tokens: float | None = None  # with drafts: what a step yields
    acceptance: float | None = None  # each draft's chance, which only real weights show

    @property
    def is_yield_predicted(self) -> bool:
        return self.step_tokens is not None and self.acceptance is None

    @property
    def total_tps(self) -> float:
        return self.tps * self.probe.sequences

    @property
    def sd_tps(self) -> float | None:
        return stdev(self.samples_tps) if len(self.samples_tps) > 1 else self.reported_sd_tps


def has_users(points: Iterable[Point]) -> bool:
    """Whether any is of several sequences at once."""
    return any(point.probe.sequences > 1 for point in points)


@dataclass(frozen=True, slots=True)
class Run:
    """One try of one set of settings. A failure is a result too."""

    outcome: Outcome
    points: tuple[Point, ...] = ()
    seconds: float = 0.0
    message: str = ""  # the cause of a failure
    peak_mib: tuple[tuple[str, float], ...] = ()  # by device, where it could be observed
    in_server: bool = False  # measured in llama-server, on real text, rather than in a bench tool

    @property
    def ok(self) -> bool:
        return self.outcome == "ok"

    @property
    def tool(self) -> str:
        return "llama-server" if self.in_server else "llama-bench"

    @property
    def cause(self) -> str:
        return f"{self.outcome.replace('_', ' ')}: {self.message}"


@dataclass(frozen=True, slots=True)
class Measurement:
    model: ModelInfo
    machine: Machine
    build: Build
    settings: Settings
    run: Run
    source: Source
    stand_in: bool = False  # random weights
    id: str = ""
    created: str = ""  # UTC, ISO 8601
    doubt: str = ""  # of an import: what its text showed that keeps it from calibrating
