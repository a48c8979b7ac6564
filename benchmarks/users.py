"""The gain from several users in llama-server, measured against predicted.

python benchmarks/users.py ENGINE_FOLDER MODEL.gguf
"""

import os
import sys
import tempfile
from statistics import median

import llamaplan

USERS, ROUNDS = (1, 2, 4, 8), 7
OUTPUT_TOKENS, DEPTH = 48, 128


def predicted_total_tps(engine, model, users):
    workload = llamaplan.Workload("chat", 256, 1, OUTPUT_TOKENS, DEPTH, users)
    return llamaplan.predict(model, engine=engine, workload=workload).speed[-1].tg.tps * users


def measured_total_tps(engine, model):
    experiment = llamaplan.Experiment((0,), (OUTPUT_TOKENS,), (DEPTH,), repetitions=1, users=USERS)
    (series,) = llamaplan.bench(model, experiment=experiment, engine=engine).series
    return {point.probe.sequences: point.total_tps for point in series.points}


def main(engine, model):
    def predicted():
        return {users: predicted_total_tps(engine, model, users) for users in USERS}

    plain = predicted()
    llamaplan.calibrate(engine=engine)  # one sequence at a time, on stand-ins of other shapes
    calibrated = predicted()
    rounds = [measured_total_tps(engine, model) for _ in range(ROUNDS)]
    print("| Users | Measured gain | Its range | Predicted | Predicted, calibrated |")
    print("|---|---|---|---|---|")
    for users in USERS[1:]:
        gains = [one[users] / one[1] for one in rounds]
        gain, spread = median(gains), f"{min(gains):.2f}-{max(gains):.2f}"
        ours = [tps[users] / tps[1] for tps in (plain, calibrated)]
        cells = " | ".join(f"{own:.2f}x ({own / gain - 1:+.0%})" for own in ours)
        print(f"| {users} | {gain:.2f}x | {spread} | {cells} |")
    alone = median(one[1] for one in rounds)
    print(
        f"\nOne user: {alone:.1f} t/s measured, {plain[1]:.1f} predicted, "
        f"{calibrated[1]:.1f} calibrated."
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["LLAMAPLAN_HOME"] = home
        main(*sys.argv[1:])
