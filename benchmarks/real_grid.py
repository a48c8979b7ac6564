"""The tuner contest, replayed on a grid of settings that was measured on a real engine.

python benchmarks/real_grid.py                    replay benchmarks/data/real_grid.json
python benchmarks/real_grid.py ENGINE_FOLDER      record that grid anew on this machine first
"""

import json
import os
import random
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import mean, median

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from contest_players import RIVALS, engine_default, ours
from contest_report import publish, regrets

from llamaplan import Build, Machine, Workload, load_model
from llamaplan.calibration.local import Predictor
from llamaplan.cost import Setup
from llamaplan.dialects import parse_flags, server_flags
from llamaplan.domain import Point, Run
from llamaplan.engine import EngineRunner
from llamaplan.model import slice_model, write_stand_in
from llamaplan.store import decode, encode
from llamaplan.tuning.candidates import CandidatePool
from llamaplan.tuning.features import Features
from llamaplan.tuning.replay import ReplayRunner, measuring_question
from llamaplan.workflows.support.plan_tasks import task_for
from llamaplan.workflows.support.setups import setup_for_running

GRID = Path(__file__).parent / "data" / "real_grid.json"
MODEL = slice_model(load_model("granite-3.1-1b-a400m:Q8_0"), range(6), vocab_size=12288)
WORKLOAD = Workload("chat", 1024, 320, 64, (320,))
SAMPLES, SEEDS = 4, 20


def pool_for(setup):
    return CandidatePool(
        [task_for(setup, Predictor(), parse_flags(["--mmap"]), WORKLOAD, "request", "q4_0")]
    )


def everything(pool):
    genomes = product(*(range(len(knob.values)) for knob in pool.spaces[0].knobs))
    return [engine_default(pool), *dict.fromkeys(pool.candidate(0, genome) for genome in genomes)]


def flags_of(candidate):
    return " ".join(server_flags(candidate.layout.settings, candidate.layout.setup.build))


def record(engine):
    """In shuffled passes: samples taken back to back would share the machine's slow minutes."""
    setup = setup_for_running(MODEL, None, engine)
    pool, runs, rng = pool_for(setup), defaultdict(lambda: ([], [])), random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        runner = EngineRunner({MODEL: write_stand_in(MODEL, Path(scratch) / "m.gguf", filled=True)})
        candidates = everything(pool)
        for _ in range(SAMPLES):
            for candidate in rng.sample(candidates, len(candidates)):
                run = runner.measure(candidate.layout, pool.task.probes, 1, 300)
                assert run.ok, run.message
                for samples, point in zip(runs[flags_of(candidate)], run.points, strict=True):
                    samples.append(point.tps)
    build = replace(setup.build, folder=None)
    described = {"machine": json.loads(encode(setup.machine)), "build": json.loads(encode(build))}
    lines = ",\n".join(f"{json.dumps(flags)}: {json.dumps(runs[flags])}" for flags in sorted(runs))
    GRID.write_text(f'{json.dumps(described)[:-1]},\n"pp_and_tg_samples": {{\n{lines}\n}}}}\n')


def replay():
    grid = json.loads(GRID.read_text())
    setup = Setup(
        MODEL, decode(Machine, encode(grid["machine"])), decode(Build, encode(grid["build"]))
    )
    pool = pool_for(setup)
    probes, candidates = pool.task.probes, everything(pool)
    recorded = {
        candidate: grid["pp_and_tg_samples"][flags_of(candidate)] for candidate in candidates
    }

    def cost(candidate):
        """The truth is the mean of a setting's samples; a replayed run is one of them."""
        return sum(p.tokens / mean(own) for p, own in zip(probes, recorded[candidate], strict=True))

    def runner(seed):
        rng, records = random.Random(seed), {}
        for candidate, samples in recorded.items():
            question = measuring_question(candidate.layout, probes, 1)
            for asked, index in enumerate(rng.sample(range(SAMPLES), SAMPLES)):
                points = (Point(p, own[index]) for p, own in zip(probes, samples, strict=True))
                records[f"{question}-{asked}"] = Run("ok", tuple(points))
        return ReplayRunner(records)

    optimum, features, curves, runs = (
        min(map(cost, candidates)),
        Features(pool),
        defaultdict(list),
        [],
    )
    for seed in range(SEEDS):
        rankings, _ = ours(pool, runner(seed), seed, features, candidates[0])
        runs.append(len(rankings))
        curves["llamaplan"].append(regrets(rankings, cost, optimum))
        curves["the plan alone"].append(regrets([pool.plans], cost, optimum))
        for name, rival in RIVALS.items():
            curves[name].append(regrets(rival(pool, runner(seed), seed), cost, optimum))
    publish(
        curves, f"Replayed: {len(candidates)} measured settings x {SEEDS} seeds", "contest-real.png"
    )
    print(f"\nllamaplan stops after a median of {median(runs):.0f} runs.")
    print(f"The engine's default is {cost(candidates[0]) / optimum - 1:.1%} from the optimum.")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        record(sys.argv[1])
    replay()
