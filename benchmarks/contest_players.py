"""llamaplan's search and its rivals, each playing on the same space and the same runner.

Each returns what it would recommend after every run: its settings, best first.
"""

import random

import optuna

from llamaplan.cost import resolve
from llamaplan.domain import Settings
from llamaplan.engine.durations import all_probes, shorter_requests
from llamaplan.tuning.breeding import breed, elites
from llamaplan.tuning.candidates import Candidate
from llamaplan.tuning.objective import Objective
from llamaplan.tuning.scheduler import Scheduler
from llamaplan.tuning.search import Search
from llamaplan.tuning.strategy import GuidedEvolution

RIVAL_RUNS = 100
NO_LIMIT_S = 1e9
_MOST_DRAWS = 4 * RIVAL_RUNS


def engine_default(pool):
    task = pool.task
    settings = Settings(context=task.request.context, fit=task.setup.build.is_ik or None)
    return Candidate(0, resolve(task.setup, settings), name="the engine's default")


def our_search(pool, runner, seed, features, baseline, on_run=lambda strategy: None):
    scheduler = Scheduler(pool, runner, NO_LIMIT_S, clock=lambda: 0.0)
    strategy = GuidedEvolution(pool, Objective(pool.task), scheduler.failure_model, seed, features)
    search = Search(scheduler, strategy, [baseline], progress=lambda update: on_run(strategy))
    search.run()
    return search


def ours(pool, runner, seed, features, baseline):
    rankings = []
    search = our_search(
        pool, runner, seed, features, baseline, lambda s: rankings.append(s.ranking())
    )
    return [*rankings[1:], search.strategy.ranking()], search


class Rival:
    """It starts from the same plan, and is spared every setting that the memory model rules
    out. It recommends whatever measured best."""

    def __init__(self, pool, runner):
        self.pool, self.runner = pool, runner
        self.probes = all_probes(next(shorter_requests(pool.task.request)))[-2:]
        self.costs, self.rankings = {}, []
        self.cost(pool.plans[0])

    def cost(self, candidate):
        if candidate is None:
            return None
        if candidate not in self.costs:
            run = self.runner.measure(candidate.layout, self.probes, 1, NO_LIMIT_S)
            times = zip(self.pool.task.probes, run.points, strict=False)
            self.costs[candidate] = sum(probe.tokens / point.tps for probe, point in times) or None
            self.rankings.append(sorted(filter(self.costs.get, self.costs), key=self.costs.get))
        return self.costs[candidate]

    def draws(self):
        return (n for n in range(_MOST_DRAWS) if len(self.rankings) < RIVAL_RUNS)


def random_search(pool, runner, seed):
    rival, rng = Rival(pool, runner), random.Random(seed)
    for _ in rival.draws():
        genome = tuple(rng.randrange(len(knob.values)) for knob in pool.spaces[0].knobs)
        rival.cost(pool.candidate(0, genome))
    return rival.rankings


def blind_evolution(pool, runner, seed):
    rival, rng = Rival(pool, runner), random.Random(seed)
    for _ in rival.draws():
        for child in breed(pool, elites(rival.rankings[-1] or pool.plans), rng, 1):
            rival.cost(child)
    return rival.rankings


def tpe(pool, runner, seed):
    """A trial that repeats a setting is answered from memory, and costs no run."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    rival, knobs = Rival(pool, runner), pool.spaces[0].knobs
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, multivariate=True))
    study.enqueue_trial({k.name: i for k, i in zip(knobs, pool.plans[0].genome, strict=True)})
    for number in rival.draws():
        if number >= 1.5 * RIVAL_RUNS:
            break
        trial = study.ask()
        genome = tuple(
            trial.suggest_int(knob.name, 0, len(knob.values) - 1)
            if knob.searched.ordered
            else trial.suggest_categorical(knob.name, range(len(knob.values)))
            for knob in knobs
        )
        study.tell(trial, rival.cost(pool.candidate(0, genome)) or NO_LIMIT_S)
    return rival.rankings


RIVALS = {
    "evolution, no predictor": blind_evolution,
    "Optuna TPE": tpe,
    "random search": random_search,
}
