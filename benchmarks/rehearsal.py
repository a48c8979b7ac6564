"""Rehearsals and calibrated predictions against full-size runs, interleaved, on this machine.

python benchmarks/rehearsal.py ENGINE_FOLDER GRANITE.gguf [--rounds 3]

It needs 40 GB of disk and 24 GB of RAM, and writes benchmarks/data/rehearsal.json.
"""

import argparse
import json
import os
import tempfile
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from statistics import median

import llamaplan
from llamaplan import Experiment, Workload
from llamaplan.model import write_stand_in

STAND_INS = ("gpt-oss-20b:MXFP4", "qwen3-30b-a3b:Q4_K_M")
WORKLOAD = Workload("chat", 1024, 128, 32, (0, 384))
EXPERIMENT = Experiment((128,), (32,), (0, 384), repetitions=2)
FLAGS = "-c 1024 -np 1 -fa on -dev none"
RAW = Path(__file__).parent / "data" / "rehearsal.json"


def speeds(prediction):
    return {
        f"{t} at {row.depth}": getattr(row, t).tps for row in prediction.speed for t in ("pp", "tg")
    }


def measure(engine, granite, rounds, folder):
    """Predictions come from a home that holds the calibration alone."""
    raw = defaultdict(lambda: defaultdict(list))
    os.environ["LLAMAPLAN_HOME"] = str(folder / "predicting")
    for kind in ("uncalibrated", "calibrated"):
        if kind == "calibrated":
            llamaplan.calibrate(engine=engine)
        for model in (granite, *STAND_INS):
            name = llamaplan.load_model(model).label
            raw[name][kind].append(
                speeds(llamaplan.predict(model, FLAGS, engine=engine, workload=WORKLOAD))
            )
    for model in (granite, *STAND_INS):
        loaded = llamaplan.load_model(model)
        path = loaded.path or write_stand_in(loaded, folder / "full.gguf", filled=True)
        for number in range(rounds):
            # A new home each time, so that no rehearsal learns from a full-size run.
            os.environ["LLAMAPLAN_HOME"] = tempfile.mkdtemp(dir=folder)
            rehearsal = llamaplan.rehearse(model, FLAGS, engine=engine, workload=WORKLOAD)
            raw[loaded.label]["rehearsed"].append(speeds(rehearsal))
            points = (
                llamaplan.bench(path, FLAGS, experiment=EXPERIMENT, engine=engine).series[0].points
            )
            raw[loaded.label]["full"].append(
                {f"{p.probe.test} at {p.probe.depth}": p.tps for p in points}
            )
            print(loaded.label, "round", number + 1, flush=True)
            RAW.write_text(json.dumps(raw, indent=1) + "\n")
    return raw


def errors_of(runs):
    """A rehearsal is set against the full run beside it; a prediction against their median."""
    full = runs["full"]
    typical = {test: median(run[test] for run in full) for test in full[0]}

    def errors(pairs):
        return [abs(ours[test] / theirs[test] - 1) for ours, theirs in pairs for test in theirs]

    return [
        errors(zip(runs["rehearsed"], full, strict=True)),
        errors([(runs["calibrated"][0], typical)]),
        errors([(runs["uncalibrated"][0], typical)]),
        errors(pairwise(full)),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine")
    parser.add_argument("granite")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        raw = measure(options.engine, options.granite, options.rounds, Path(scratch))
    table = {name: errors_of(runs) for name, runs in raw.items()}
    table["All"] = [[e for row in table.values() for e in row[column]] for column in range(4)]
    print("| Model | `rehearse` | `predict`, calibrated | `predict`, uncalibrated | Run to run |")
    print("|---|---|---|---|---|")
    for name, columns in table.items():
        print(f"| {name} | " + " | ".join(f"{median(column):.1%}" for column in columns) + " |")


if __name__ == "__main__":
    main()
