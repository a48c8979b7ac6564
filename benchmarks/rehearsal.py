"""Rehearsals and calibrated predictions against full-size runs, interleaved, on this machine.

python benchmarks/rehearsal.py                               the table of data/rehearsal.json
python benchmarks/rehearsal.py ENGINE_FOLDER GRANITE.gguf    measure that anew first

Measuring takes about 45 minutes on two cores, with 40 GB of disk and 24 GB of RAM.
"""

import json
import os
import sys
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
EXPERIMENT = Experiment((128,), (32,), (0, 384), repetitions=3)
ROUNDS = 3
FLAGS = "-c 1024 -np 1 -fa on -dev none"
RAW = Path(__file__).parent / "data" / "rehearsal.json"


def speeds(prediction):
    return {
        f"{t} at {row.depth}": getattr(row, t).tps for row in prediction.speed for t in ("pp", "tg")
    }


def measure(engine, granite, folder):
    """Each round calibrates, then rehearses and runs each model, so drift meets all alike."""
    files = {granite: granite} | {
        model: write_stand_in(llamaplan.load_model(model), folder / f"{n}.gguf", filled=True)
        for n, model in enumerate(STAND_INS)
    }
    os.sync()
    raw = defaultdict(lambda: defaultdict(list))

    def keep(model, kind, figures):
        raw[llamaplan.load_model(model).label][kind].append(figures)

    def forget():
        """A new home, so that nothing learns from a full-size run or a rehearsal."""
        os.environ["LLAMAPLAN_HOME"] = tempfile.mkdtemp(dir=folder)

    def predict_all(kind):
        for model in files:
            prediction = llamaplan.predict(model, FLAGS, engine=engine, workload=WORKLOAD)
            keep(model, kind, speeds(prediction))

    forget()
    predict_all("uncalibrated")
    for number in range(ROUNDS):
        forget()
        llamaplan.calibrate(engine=engine)
        predict_all("calibrated")
        for model, path in files.items():
            forget()
            rehearsal = llamaplan.rehearse(model, FLAGS, engine=engine, workload=WORKLOAD)
            keep(model, "rehearsed", speeds(rehearsal))
            (series,) = llamaplan.bench(path, FLAGS, experiment=EXPERIMENT, engine=engine).series
            keep(
                model, "full", {f"{p.probe.test} at {p.probe.depth}": p.tps for p in series.points}
            )
        print("round", number + 1, flush=True)
        RAW.write_text(json.dumps(raw, indent=1) + "\n")


def errors_of(runs):
    """Each single rehearsal and prediction is set against the median of the full-size runs."""
    full = runs["full"]
    typical = {test: median(run[test] for run in full) for test in full[0]}

    def errors(pairs):
        return [abs(ours[test] / theirs[test] - 1) for ours, theirs in pairs for test in theirs]

    kinds = ("rehearsed", "calibrated", "uncalibrated")
    return [
        *(errors((own, typical) for own in runs[kind]) for kind in kinds),
        errors(pairwise(full)),
    ]


def main():
    if len(sys.argv) > 1:
        with tempfile.TemporaryDirectory() as scratch:
            measure(*sys.argv[1:], Path(scratch))
    raw = json.loads(RAW.read_text())
    table = {name: errors_of(runs) for name, runs in raw.items()}
    table["All"] = [[e for row in table.values() for e in row[column]] for column in range(4)]
    print("| Model | `rehearse` | `predict`, calibrated | `predict`, uncalibrated | Run to run |")
    print("|---|---|---|---|---|")
    for name, columns in table.items():
        print(f"| {name} | " + " | ".join(f"{median(column):.1%}" for column in columns) + " |")


if __name__ == "__main__":
    main()
