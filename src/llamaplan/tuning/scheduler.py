"""The one way to a run: it owns what may run, what has run, and the budget."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from llamaplan.cost import Layout, memory_of
from llamaplan.domain import Probe, Run
from llamaplan.engine import Runner
from llamaplan.engine.server_bench import as_measured
from llamaplan.tuning.candidates import Candidate, CandidatePool
from llamaplan.tuning.failures import FailureModel

# Booked for choosing and starting each run. Plans go by booked time rather than by the clock,
# so that a resumed or repeated search makes the same choices.
UPKEEP_S = 0.8
_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class SearchRun:
    candidate: Candidate
    run: Run


@dataclass
class Scheduler:
    pool: CandidatePool
    runner: Runner
    budget_s: float
    clock: Callable[[], float] = time.monotonic
    screener: Runner | None = None  # a quicker stand-in for the runner, for the search alone
    screening_share: float = 1.0  # its time against the runner's
    dry_run_fits: Callable[[Candidate], bool] = lambda candidate: True
    begin_comparison: Callable[[Sequence[Layout]], None] = lambda layouts: None
    earliest_recorded: Callable[[Sequence[Layout], Sequence[Probe]], int | None] = lambda *_: None
    failure_model: FailureModel = field(default_factory=FailureModel)
    attempts: list[SearchRun] = field(default_factory=list)  # of the search
    confirmation_runs: int = 0
    booked_s: float = 0.0

    def __post_init__(self) -> None:
        self._started = self.clock()

    @property
    def spent_s(self) -> float:
        return max(self.clock() - self._started, self.booked_s - UPKEEP_S * len(self.attempts))

    @property
    def left_s(self) -> float:
        return max(self.budget_s - self.spent_s, 0)

    def admits(self, candidate: Candidate) -> bool:
        return (
            all(attempt.candidate is not candidate for attempt in self.attempts)
            and memory_of(candidate.layout).fits
            and self.failure_model.chances([candidate])[0] > 0
            and self.dry_run_fits(candidate)
        )

    def search(self, candidate: Candidate, probes: Sequence[Probe], limit_s: float) -> Run:
        run = self._measure(self.screener or self.runner, candidate, probes, limit_s)
        self.attempts.append(SearchRun(candidate, run))
        return run

    def confirm(self, candidate: Candidate, probes: Sequence[Probe], limit_s: float) -> Run:
        run = self._measure(self.runner, candidate, probes, limit_s)
        self.confirmation_runs += 1
        return run

    def verify(self, candidate: Candidate, prompt_tokens: int) -> Run:
        run = self.runner.verify(self.pool.finished(candidate), prompt_tokens, self.left_s)
        self.booked_s += run.seconds + UPKEEP_S
        self.failure_model.learn(candidate, run, candidate.layout)
        return run

    def _measure(
        self, runner: Runner, candidate: Candidate, probes: Sequence[Probe], limit_s: float
    ) -> Run:
        run = runner.measure(candidate.layout, probes, 1, min(limit_s, self.left_s))
        _log.info("%s: %s", run.outcome, [(p.probe.label, round(p.tps, 2)) for p in run.points])
        self.booked_s += run.seconds + UPKEEP_S
        if runner is self.runner or not run.ok:  # a slice says nothing of the whole's memory
            allocated = as_measured(candidate.layout, probes, in_server=run.in_server)
            self.failure_model.learn(candidate, run, allocated)
        return run
