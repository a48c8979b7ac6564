"""The model-guided evolutionary search. It only asks and is told: it runs nothing."""

import random
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from llamaplan.calibration.fitting import Vector
from llamaplan.domain import Probe, Run
from llamaplan.tuning.breeding import breed, elites
from llamaplan.tuning.candidates import Candidate, CandidatePool
from llamaplan.tuning.failures import FailureModel
from llamaplan.tuning.features import Features
from llamaplan.tuning.objective import Objective
from llamaplan.tuning.surrogate import SpeedSample, Surrogate

_GENERATIONS, _CHILDREN = 3, 80  # bred for each run
_KEPT_CHILDREN = 200
_SAMPLES = 128
_LEAST_PROMISE = 0.0003  # the expected gain, as a share, that is worth a run
_LEAST_RUNS = 8
_CLIFF_HEIGHT = 1.6  # what is expected to be slower than this is not worth a look
_DROPPED_SLOWDOWN, _DROPPED_NOISE = 2.0, 0.4


class GuidedEvolution:
    def __init__(
        self,
        pool: CandidatePool,
        objective: Objective,
        failure_model: FailureModel,
        seed: int,
        features: Features | None = None,
    ) -> None:
        self.pool, self.objective, self.failure_model = pool, objective, failure_model
        self.surrogate = Surrogate(features or Features(pool))
        self.baseline: Candidate | None = None  # what a floor of "now" refers to
        self._rng, self._sampler = random.Random(seed), np.random.default_rng(seed)
        self._tried: dict[Candidate, bool] = {}  # whether it worked
        self._runs = 0
        self._reading_factors: dict[Candidate, float] = {}
        self.bred: list[Candidate] = []  # untried, the most promising first

    def rule_out(self, candidate: Candidate) -> None:
        self._tried.setdefault(candidate, False)

    def tell(
        self, candidate: Candidate, probes: Sequence[Probe], run: Run, *, ranks: bool = True
    ) -> None:
        """A run that does not rank only teaches the predictor."""
        self._runs += 1
        self._tried[candidate] = (run.ok and ranks) or self._tried.get(candidate, False)
        for point in run.points:
            self.surrogate.add(SpeedSample(candidate, point.probe, point.tps, self._runs))
        if run.outcome == "timeout" and (ranked := self.ranking()):
            # All that is known is that it was far slower than the best.
            for probe in probes:
                best_s, own_s = self.surrogate.seconds([ranked[0], candidate], probe)
                tps = probe.tokens / max(best_s * _DROPPED_SLOWDOWN, own_s)
                self.surrogate.add(SpeedSample(candidate, probe, tps, self._runs, _DROPPED_NOISE))

    def ranking(self) -> list[Candidate]:
        """Those that ran and may hold at the full context, best first."""
        worked = [candidate for candidate, ok in self._tried.items() if ok]
        if not worked:
            return []
        everyone = [*worked, self.baseline or worked[0]]
        costs = self._costs(everyone, self.surrogate.seconds)
        chances = self.failure_model.chances(worked)
        return [worked[i] for i in np.argsort(costs, kind="stable") if chances[i] > 0]

    def ask(self) -> Candidate | None:
        """None when nothing is worth a run."""
        ranked = self.ranking()
        if untried := [plan for plan in self.pool.plans if plan not in self._tried]:
            return untried[0]
        archive = elites([*ranked, *self.pool.plans])
        bred, promise = self.bred, np.zeros(0)
        for generation in range(_GENERATIONS):
            parents = bred[:8] + elites(bred)[:4] if generation else archive
            children = breed(self.pool, parents, self._rng, _CHILDREN)
            bred = [c for c in dict.fromkeys([*bred, *children]) if c not in self._tried]
            promise = self.promise(bred, ranked[0] if ranked else None)
            order = np.argsort(-promise, kind="stable")[:_KEPT_CHILDREN]
            bred, promise = [bred[i] for i in order], promise[order]
        self.bred = bred
        least = _LEAST_PROMISE if self._runs >= _LEAST_RUNS else 0
        if bred and promise[0] > least:
            return bred[0]
        return self._untried_choice(ranked)

    def _untried_choice(self, ranked: Sequence[Candidate]) -> Candidate | None:
        """Before stopping: the leader with a value that no run has had, where cliffs are known
        to hide. The predictor cannot expect a cliff that it has never seen."""
        leader = next((candidate for candidate in ranked if candidate.genome is not None), None)
        if leader is None or leader.genome is None:
            return None
        space = self.pool.spaces[leader.engine]
        tried = [
            space.choices(c.genome) for c in self._tried if c.genome and c.engine == leader.engine
        ]
        variants = [
            self.pool.candidate(leader.engine, space.changed(leader.genome, **{knob.name: value}))
            for knob in space.knobs
            if knob.searched.hides_cliffs
            for value in knob.values
            if all(choices[knob.name] != value for choices in tried)
        ]
        fresh = [variant for variant in variants if variant and variant not in self._tried]
        if not fresh:
            return None
        everyone = [*fresh, leader, self.baseline or leader]
        *costs, leader_cost = self._costs(everyone, self.surrogate.seconds)
        costs = np.where(self.failure_model.chances(fresh) > 0, costs, np.inf).tolist()
        return fresh[int(np.argmin(costs))] if min(costs) < leader_cost * _CLIFF_HEIGHT else None

    def promise(self, candidates: Sequence[Candidate], best: Candidate | None) -> Vector:
        """The expected share of time that each would save, over all that the runs leave open."""
        if not candidates:
            return np.zeros(0)
        everyone = [*candidates, best or candidates[0]]
        everyone.append(self.baseline or everyone[-1])
        sampled = partial(self.surrogate.sample_seconds, rng=self._sampler, count=_SAMPLES)
        costs = self._costs(everyone, sampled)
        to_beat = costs[-1] if best else costs.max(axis=0) * 2
        savings: Vector = np.maximum(1 - costs[:-1] / to_beat, 0).mean(axis=1)
        savings *= self.failure_model.chances(candidates)
        return savings

    def _costs(
        self, everyone: list[Candidate], seconds_of: Callable[[list[Candidate], Probe], Vector]
    ) -> Vector:
        """Of all but the last, which is the baseline."""
        seconds = [seconds_of(everyone, probe) for probe in self.objective.task.probes]
        factors = np.array([self._reading_factor(candidate) for candidate in everyone[:-1]])
        return self.objective.cost([s[:-1] for s in seconds], [s[-1] for s in seconds], factors)

    def _reading_factor(self, candidate: Candidate) -> float:
        """Runs time a turn's own prompt. The opening counts too, in its predicted proportion."""
        if candidate not in self._reading_factors:
            task = self.pool.spaces[candidate.engine].task
            self._reading_factors[candidate] = task.reading_factor(candidate.layout)
        return self._reading_factors[candidate]
