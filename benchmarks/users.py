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
    predicted = {
        users: predicted_total_tps(engine, model, users) for users in USERS
    }  # uncalibrated
    rounds = [measured_total_tps(engine, model) for _ in range(ROUNDS)]
    print("| Users | Measured gain | Its range | Predicted gain | Error |\n|---|---|---|---|---|")
    for users in USERS[1:]:
        gains = [one[users] / one[1] for one in rounds]
        gain, ours = median(gains), predicted[users] / predicted[1]
        spread = f"{min(gains):.2f}-{max(gains):.2f}"
        print(f"| {users} | {gain:.2f}x | {spread} | {ours:.2f}x | {ours / gain - 1:+.0%} |")
    alone = median(one[1] for one in rounds)
    print(f"\nOne user: {alone:.1f} t/s measured, {predicted[1]:.1f} predicted.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["LLAMAPLAN_HOME"] = home
        main(*sys.argv[1:])
