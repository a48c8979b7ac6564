"""Results that hold several predictions or measurements."""

from dataclasses import dataclass

from llamaplan.domain.build import Build
from llamaplan.domain.machine import Machine
from llamaplan.domain.measurement import Outcome, Point
from llamaplan.domain.prediction import Evidence, ModelInfo, Prediction
from llamaplan.domain.settings import Settings
from llamaplan.domain.warnings import CodedWarning
from llamaplan.domain.workload import Goal, Probe


@dataclass(frozen=True, slots=True)
class Gain:
    """How many times faster, with a 95% interval."""

    ratio: float
    low: float
    high: float

    @property
    def is_real(self) -> bool:
        return self.low > 1


@dataclass(frozen=True, slots=True)
class VerdictRow:
    probe: Probe
    baseline: Point
    tuned: Point
    gain: Gain


@dataclass(frozen=True, slots=True)
class Trial:
    """One run of the search, in order."""

    label: str  # its flags, in short
    outcome: Outcome
    pp_tps: float | None
    tg_tps: float | None
    seconds: float
    on_front: bool = False  # no other setting beats it on both pp and tg


@dataclass(frozen=True, slots=True)
class Tuning:
    winner: Prediction  # the baseline, when nothing beat it
    goal: Goal
    gain: Gain
    verified: bool  # the winner answered a long prompt in llama-server, at the full context
    verdict: str  # one sentence
    baseline_name: str
    baseline_command: tuple[str, ...]
    rows: tuple[VerdictRow, ...]
    trials: tuple[Trial, ...]
    confirmation_runs: int
    rounds: int  # interleaved repetitions behind `rows`
    seconds: float
    seed: int
    peak_mib: tuple[tuple[str, float], ...] = ()
    stand_in: bool = False
    interrupted: bool = False
    id: str = ""
    in_server: bool = False  # the runs behind `rows` were made there, on real text
    baseline_environment: tuple[tuple[str, str], ...] | None = None  # None: the winner's

    @property
    def runs(self) -> int:
        return len(self.trials)

    @property
    def evidence(self) -> Evidence:
        """Of its runs."""
        return "rehearsed" if self.stand_in else "measured"

    @property
    def baseline_variables(self) -> tuple[tuple[str, str], ...]:
        own = self.baseline_environment
        return self.winner.environment if own is None else own

    @property
    def has_baseline_command(self) -> bool:
        """Whether the winner is started just as the baseline is."""
        winner = self.winner
        return (winner.command, winner.environment) == (
            self.baseline_command,
            self.baseline_variables,
        )

    @property
    def keeps_baseline(self) -> bool:
        return all(row.tuned == row.baseline for row in self.rows)


@dataclass(frozen=True, slots=True)
class Series:
    """One model with one set of settings in a sweep."""

    label: str  # what sets it apart from the others
    model: ModelInfo
    settings: Settings
    command: tuple[str, ...]  # the llama-server command that these settings stand for
    outcome: Outcome
    points: tuple[Point, ...]
    message: str = ""
    peak_mib: tuple[tuple[str, float], ...] = ()
    stand_in: bool = False
    in_server: bool = False  # some of its runs were made there


@dataclass(frozen=True, slots=True)
class Sweep:
    machine: Machine
    build: Build
    series: tuple[Series, ...]
    repetitions: int
    warnings: tuple[CodedWarning, ...] = ()
    id: str = ""


@dataclass(frozen=True, slots=True)
class ComparisonRow:
    model: ModelInfo
    change: str  # "" for the machine as it is
    plan: Prediction | None  # None when nothing fits
    problem: str = ""
    download_command: tuple[str, ...] = ()
    machine: str = ""  # its name, where several are compared
    hardware: str = ""  # what the machine is with the change, in words


@dataclass(frozen=True, slots=True)
class Comparison:
    rows: tuple[ComparisonRow, ...]
    goal: Goal
    findings: tuple[str, ...]
    id: str = ""
    # Those that bear on the comparison; each plan has its own.
    warnings: tuple[CodedWarning, ...] = ()


@dataclass(frozen=True, slots=True)
class Serving:
    command: tuple[str, ...]
    environment: tuple[tuple[str, str], ...]
    host: str
    port: int
    basis: Prediction  # the tuning's winner, or the plan
    tuning_id: str | None
    passed_over: tuple[str, ...]  # why each stored tuning of this model is not used
    warnings: tuple[CodedWarning, ...]

    @property
    def url(self) -> str:
        return f"http://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"


Result = Prediction | Tuning | Sweep | Comparison
