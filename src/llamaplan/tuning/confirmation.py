"""Finalists and baselines measured afresh in turns, then the winner proven in llama-server."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import mean

import numpy as np

from llamaplan.basics.ratios import paired_gains
from llamaplan.domain import Gain, Point, Probe, Run
from llamaplan.engine.durations import affordable, all_probes, load_seconds, run_seconds
from llamaplan.planning.goals import goal_seconds
from llamaplan.tuning.candidates import Candidate
from llamaplan.tuning.scheduler import UPKEEP_S
from llamaplan.tuning.search import Search

_PLANNED_ROUNDS, _MOST_ROUNDS = 4, 8
_CONFIRMING_SHARE = 0.72  # of the time left after the search
_SURE_TO_FIT = 0.95
_LEAST_CHECK_TOKENS = 64
NO_GAIN = Gain(1.0, 1.0, 1.0)


@dataclass
class Confirmation:
    search: Search
    runs: dict[Candidate, list[Run]] = field(default_factory=dict)
    probes: list[Probe] = field(default_factory=list)
    failures: list[tuple[Candidate, str, Run]] = field(default_factory=list)  # and where

    @property
    def rounds(self) -> int:
        return min(map(len, self.runs.values()), default=0)

    @property
    def reference(self) -> Candidate | None:
        """The first baseline that runs; if none does, whichever came first."""
        return next(iter(self.runs), None)

    def measure(self) -> None:
        search, scheduler = self.search, self.search.scheduler
        entrants = self._entrants()
        if not entrants or scheduler.left_s <= 0:
            return
        # The check may load as slowly as the slowest run did, and it matters more than a round.
        left_s = scheduler.budget_s - scheduler.booked_s
        slowest_s = max(
            (attempt.run.seconds for attempt in scheduler.attempts if attempt.run.ok), default=0
        )
        allowed_s = max(min(left_s * _CONFIRMING_SHARE, left_s - 2 * slowest_s), left_s / 3)
        deadline_s = scheduler.booked_s + allowed_s

        def mean_seconds(probe: Probe) -> float:
            return float(search.strategy.surrogate.seconds(entrants, probe).mean())

        each_s = allowed_s / len(entrants) / _PLANNED_ROUNDS - self._load_s() - UPKEEP_S
        self.probes = all_probes(affordable(scheduler.pool.task.request, mean_seconds, each_s))
        round_s = len(entrants) * (run_seconds(mean_seconds, self.probes) + self._load_s())
        scheduler.begin_comparison([candidate.layout for candidate in entrants])
        self.runs = {candidate: [] for candidate in entrants}
        for number in range(_MOST_ROUNDS):
            started_s = max(scheduler.booked_s, scheduler.spent_s)
            if not self.runs or (number and started_s + round_s > deadline_s):
                break
            turn = list(self.runs)
            for candidate in turn[::-1] if number % 2 else turn:  # so that drift favours nobody
                text = f"Confirming, round {number + 1}: {candidate.name or 'a finalist'}"
                search.report(text)
                run = scheduler.confirm(
                    candidate, self.probes, scheduler.left_s * _CONFIRMING_SHARE
                )
                if run.ok:
                    self.runs[candidate].append(run)
                elif run.outcome == "timeout" and number:  # the earlier rounds stand
                    return
                else:
                    self.failures.append((candidate, run.tool, run))
                    del self.runs[candidate]
            round_s = max(scheduler.booked_s, scheduler.spent_s) - started_s

    def _load_s(self) -> float:
        search = self.search
        if search.scheduler.screener or search.load_s is None:
            return load_seconds(search.scheduler.pool.task.setup.model.size_bytes)
        return search.load_s

    def _entrants(self) -> list[Candidate]:
        search, scheduler = self.search, self.search.scheduler
        failed = {a.candidate for a in scheduler.attempts if a.run.outcome not in ("ok", "timeout")}
        ranked = [c for c in search.strategy.ranking() if c.genome is not None]
        tried = {attempt.candidate for attempt in scheduler.attempts}
        ranked += [plan for plan in scheduler.pool.plans if plan not in tried]  # time ran out first
        # Each engine's best has a place, so that the builds can be compared.
        finalists = list({c.engine: c for c in reversed(ranked)}.values())[::-1]
        if len(finalists) == 1:
            finalists += self._runner_up(ranked)
        return [*(b for b in search.baselines if b not in failed), *finalists]

    def _runner_up(self, ranked: Sequence[Candidate]) -> list[Candidate]:
        """If the leader may not fit at the full context, its own roomier version."""
        scheduler, leader = self.search.scheduler, ranked[0]
        space = scheduler.pool.spaces[leader.engine]
        margins = [knob.values for knob in space.knobs if knob.name == "margin_mib"]
        if (
            margins
            and leader.genome
            and scheduler.failure_model.chances([leader])[0] < _SURE_TO_FIT
        ):
            roomier = space.changed(leader.genome, margin_mib=margins[0][-1])
            safe = scheduler.pool.candidate(leader.engine, roomier)
            if safe and safe is not leader:
                return [safe]
        return list(ranked[1:2])

    def seconds(self, candidate: Candidate) -> list[np.ndarray]:
        """The request's prompt and output times, by round, at the speeds of its own depth."""
        depth = self.probes[-1].depth if self.probes else 0
        wanted = self.search.scheduler.pool.task.probes
        return [
            np.array(
                [
                    probe.tokens / point.tps
                    for run in self.runs[candidate][: self.rounds]
                    for point in run.points
                    if (point.probe.test, point.probe.depth) == (probe.test, depth)
                ]
            )
            for probe in wanted
        ]

    def gains(self, against: Candidate) -> dict[Candidate, Gain]:
        """In what the goal names."""
        task = self.search.scheduler.pool.task

        def times(candidate: Candidate) -> list[float]:
            prompt_s, output_s = self.seconds(candidate)
            return list(
                map(float, goal_seconds(task.goal, prompt_s * task.request.users, output_s))
            )

        rivals = [candidate for candidate in self.runs if candidate is not against]
        gains = paired_gains(times(against), [times(c) for c in rivals]) if rivals else []
        return dict(zip(rivals, gains, strict=True)) | {against: NO_GAIN}

    def keeps_floors(self, candidate: Candidate) -> bool:
        assert self.reference is not None
        own, baseline = (
            [s.mean(keepdims=True) for s in self.seconds(c)] for c in (candidate, self.reference)
        )
        return bool(self.search.strategy.objective.shortfall(own, baseline)[0] <= 1)

    def preference(self) -> list[Candidate]:
        """Clear winners, then the baseline, then the rest in case all of those fail to serve."""
        if self.reference is None or not self.rounds:
            return self.search.strategy.ranking()
        gains = self.gains(self.reference)
        return sorted(
            gains,
            key=lambda c: (
                not self.keeps_floors(c),
                0 if gains[c].is_real else 1 if c is self.reference else 2,
                -gains[c].ratio,
            ),
        )

    def first_that_serves(self) -> tuple[Candidate, Run] | None:
        search, scheduler = self.search, self.search.scheduler
        for candidate in self.preference():
            if scheduler.left_s <= 0:
                break
            tokens = self._check_tokens(candidate)
            text = f"Checking in llama-server with {tokens:,} tokens of text"
            search.report(text)
            run = scheduler.verify(candidate, tokens)
            if run.ok:
                return candidate, run
            self.failures.append((candidate, "llama-server", run))
        return None

    def _check_tokens(self, candidate: Candidate) -> int:
        """Most of the context, or as much as a part of the time left allows."""
        scheduler, tokens = self.search.scheduler, candidate.layout.stream_cells * 7 // 8
        most_s = (scheduler.budget_s - scheduler.booked_s) * 0.4 - self._load_s()
        seconds = self.search.seconds_of(candidate)
        while tokens >= 2 * _LEAST_CHECK_TOKENS and seconds(Probe("pp", tokens)) > most_s:
            tokens = tokens * 3 // 4
        return tokens

    def points(self, candidate: Candidate) -> list[Point]:
        """One for each probe, with a sample from each round."""
        by_probe = zip(*(run.points for run in self.runs[candidate][: self.rounds]), strict=True)
        samples = [tuple(point.tps for point in points) for points in by_probe]
        return [Point(p, mean(own), own) for p, own in zip(self.probes, samples, strict=True)]
