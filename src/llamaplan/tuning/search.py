"""The search: baselines first, then whatever the strategy asks for, until the budget says stop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import geometric_mean

from llamaplan.basics.progress import Progress, Update, silent
from llamaplan.domain import Probe, Run
from llamaplan.engine.durations import (
    affordable,
    all_probes,
    load_seconds,
    longest_and_shortest,
    run_seconds,
)
from llamaplan.tuning.candidates import Candidate
from llamaplan.tuning.scheduler import UPKEEP_S, Scheduler
from llamaplan.tuning.strategy import GuidedEvolution

DEFAULT_RUNS = 30
_SEARCH_SHARE = 0.48  # of the budget; the rest confirms and verifies
_RUNS_TO_PLAN_FOR = 14
_CONTROL_EVERY = 9
_PROPOSE_EVERY = 4
_LOSER_FACTOR, _LOSER_GRACE_S = 2.5, 5.0
_DRIFT_WORTH_SAYING = 1.1
_MOST_REFUSALS = 20

SettingsProposer = Callable[["Search"], Sequence[Candidate]]


@dataclass
class Search:
    scheduler: Scheduler
    strategy: GuidedEvolution
    baselines: Sequence[Candidate]  # the one that gains are stated against comes first
    most_runs: int = DEFAULT_RUNS
    proposer: SettingsProposer | None = None
    progress: Progress = silent
    probe_budget_s: float | None = None  # a resumed search keeps the runs' first length
    drift: float | None = None  # how a control run compared with its first, if far off
    load_s: float | None = None  # what a run takes beyond its tokens, once one has run

    def run(self) -> None:
        self.strategy.baseline = self.baselines[0]
        probes = self._choose_probes()
        # With very few runs allowed, the plan comes first: baselines are confirmed in any case.
        opening = [*self.baselines, *self.scheduler.pool.plans]
        for candidate in opening[::-1] if self.most_runs <= len(opening) else opening:
            if self._has_room(candidate, probes) and (
                candidate.genome is None or self._admits(candidate)
            ):
                self._try(candidate, probes, may_drop=False)
        proposed: list[Candidate] = []
        refusals = 0
        while refusals < _MOST_REFUSALS and len(self.scheduler.attempts) < self.most_runs:
            runs, ranked = len(self.scheduler.attempts), self.strategy.ranking()
            if ranked and runs % _CONTROL_EVERY == 0 and self._has_room(ranked[0], probes):
                self._control(ranked[0], probes)
                continue
            if self.proposer and ranked and not proposed and runs % _PROPOSE_EVERY == 0:
                proposed = [c for c in self.proposer(self) if self.scheduler.admits(c)][:1]
            asked = proposed.pop() if proposed else self._ask(probes)
            if asked is None or not self._has_room(asked, probes):
                break
            if self._admits(asked):
                self._try(asked, probes, may_drop=True)
            else:
                refusals += 1

    def _ask(self, probes: Sequence[Probe]) -> Candidate | None:
        """A resumed search takes what it has run before, though other arithmetic or a later
        release may rank the children otherwise."""
        asked = self.strategy.ask()
        choices = [asked, *self.strategy.bred] if asked else self.strategy.bred
        index = self.scheduler.earliest_recorded([c.layout for c in choices], probes)
        return asked if index is None else choices[index]

    def seconds_of(self, candidate: Candidate) -> Callable[[Probe], float]:
        return lambda probe: float(self.strategy.surrogate.seconds([candidate], probe)[0])

    def _choose_probes(self) -> list[Probe]:
        """Short enough for the runs that the budget should hold. Unless that is sure to be the
        full request, a pilot run first finds how fast this machine really is."""
        request = self.scheduler.pool.task.request
        request = replace(request, depths=(request.depth,))
        most_s = (
            (self.probe_budget_s or self.scheduler.budget_s) * _SEARCH_SHARE / _RUNS_TO_PLAN_FOR
        )
        pilot = self.scheduler.pool.plans[0]
        full, shortest = longest_and_shortest(request)
        is_quick = run_seconds(self.seconds_of(pilot), all_probes(full)) * 10 < most_s
        if not is_quick and self.most_runs > len(self.baselines) + 1:
            pilot = replace(pilot, name="pilot")
            self._try(pilot, all_probes(shortest), may_drop=False, ranks=False)
        most_s -= (self.load_s or 0) + UPKEEP_S
        return all_probes(
            affordable(request, self.seconds_of(pilot), most_s / self.scheduler.screening_share)
        )

    def _expected_s(self, candidate: Candidate, probes: Sequence[Probe]) -> float:
        size_bytes = candidate.layout.setup.model.size_bytes
        load_s = (
            load_seconds(size_bytes) * self.scheduler.screening_share
            if self.load_s is None
            else self.load_s
        )
        return (
            load_s
            + run_seconds(self.seconds_of(candidate), probes) * self.scheduler.screening_share
        )

    def report(self, text: str) -> None:
        scheduler = self.scheduler
        self.progress(Update(text, scheduler.spent_s / scheduler.budget_s, scheduler.left_s))

    def _has_room(self, candidate: Candidate, probes: Sequence[Probe]) -> bool:
        scheduler = self.scheduler
        used_s = max(scheduler.booked_s, scheduler.spent_s) + self._expected_s(candidate, probes)
        is_in_time = used_s <= scheduler.budget_s * _SEARCH_SHARE or not self.strategy.ranking()
        return len(scheduler.attempts) < self.most_runs and is_in_time and scheduler.left_s > 0

    def _admits(self, candidate: Candidate) -> bool:
        if not (admitted := self.scheduler.admits(candidate)):
            self.strategy.rule_out(candidate)
        return admitted

    def _try(
        self, candidate: Candidate, probes: Sequence[Probe], *, may_drop: bool, ranks: bool = True
    ) -> Run:
        scheduler, ranked = self.scheduler, self.strategy.ranking()
        limit_s = scheduler.budget_s * _SEARCH_SHARE / 2
        if ranked and may_drop:
            limit_s = min(
                self._expected_s(ranked[0], probes) * _LOSER_FACTOR + _LOSER_GRACE_S, limit_s
            )
        best = ""
        if ranked:
            pp, tg = (p.tokens / self.seconds_of(ranked[0])(p) for p in probes[-2:])
            best = f", best so far pp {pp:.0f} tg {tg:.1f}"
        text = f"Run {len(scheduler.attempts) + 1}: {candidate.name or 'searching'}{best}"
        self.report(text)
        run = scheduler.search(candidate, probes, limit_s)
        self.strategy.tell(candidate, probes, run, ranks=ranks)
        if run.ok:
            tokens_s = (
                run_seconds(self.seconds_of(candidate), probes) * self.scheduler.screening_share
            )
            latest_s = max(run.seconds - tokens_s, 0.1)
            self.load_s = latest_s if self.load_s is None else (self.load_s + latest_s) / 2
        return run

    def _control(self, candidate: Candidate, probes: Sequence[Probe]) -> None:
        """The leader again: it tells the predictor of drift, and of a lucky first run."""
        before = next(
            a.run for a in self.scheduler.attempts if a.candidate is candidate and a.run.ok
        )
        after = self._try(candidate, probes, may_drop=True)
        ratios = [new.tps / old.tps for new, old in zip(after.points, before.points, strict=False)]
        ratio = geometric_mean(ratios or [1])
        if max(ratio, 1 / ratio) > _DRIFT_WORTH_SAYING:
            self.drift = ratio
