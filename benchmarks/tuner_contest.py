"""The tuner against its rivals on simulated machines. Every figure here is simulated.

python benchmarks/tuner_contest.py [--seeds 20] [--jobs 2] [--ours-only]
"""

import argparse
import os
import random
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from contest_players import RIVALS, engine_default, ours
from contest_report import publish, regrets
from contest_scenarios import SCENARIOS, optima, true_cost, truths
from simulated import SimulatedRunner

from llamaplan.tuning.confirmation import Confirmation
from llamaplan.tuning.features import Features


def play(scenario, seeds, rivals):
    pool = scenario.pool()
    features, baseline = Features(pool), engine_default(pool)
    all_truths = truths(pool, scenario, seeds)
    curves, effort = defaultdict(list), []
    for seed, (truth, optimum) in enumerate(zip(all_truths, optima(pool, all_truths), strict=True)):
        cost = cache(partial(true_cost, pool, truth))

        def runner(seed=seed, truth=truth):
            return SimulatedRunner(truth, random.Random(seed), reports_peaks=scenario.reports_peaks)

        own = runner()
        rankings, search = ours(pool, own, seed, features, baseline)
        search_minutes = own.elapsed_s / 60
        confirmation = Confirmation(search)
        confirmation.measure()
        served = confirmation.first_that_serves()
        final = cost(served[0]) / optimum - 1 if served else np.inf
        runs = len(search.scheduler.attempts), search.scheduler.confirmation_runs
        effort.append((*runs, search_minutes, own.elapsed_s / 60 - search_minutes, final))
        curves["llamaplan"].append(regrets(rankings, cost, optimum))
        curves["the plan alone"].append(regrets([pool.plans], cost, optimum))
        for name in rivals:
            curves[name].append(regrets(RIVALS[name](pool, runner(), seed), cost, optimum))
    own_curves, plans = np.array(curves["llamaplan"]), np.array(curves["the plan alone"])[:, 0]
    print(
        f"| {scenario.name} | {(plans > 0.1).mean():.0%} | {np.median(own_curves[:, 14]):.1%} | "
        f"{(own_curves[:, 29] <= 0.03).mean():.0%} |",
        flush=True,
    )
    return curves, effort


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--ours-only", action="store_true")
    options = parser.parse_args()
    print("| Scenario | Plan over 10% off | Median at run 15 | Within 3% by run 30 |")
    print("|---|---|---|---|")
    one = partial(play, seeds=options.seeds, rivals=() if options.ours_only else tuple(RIVALS))
    with ProcessPoolExecutor(options.jobs, max_tasks_per_child=1) as pool:
        played = list(pool.map(one, SCENARIOS))
    curves = {name: [c for own, _ in played for c in own[name]] for name in played[0][0]}
    publish(
        curves,
        f"Simulated: {len(SCENARIOS)} machines x {options.seeds} seeds",
        "contest-simulated.png",
    )
    plans = np.array(curves["the plan alone"])[:, 0]
    print(
        f"\nThe plan alone is over 10% off in {(plans > 0.1).mean():.0%} of cases: it does not "
        f"load in {np.isinf(plans).mean():.0%}, and of those that load, "
        f"{(plans[np.isfinite(plans)] > 0.1).mean():.0%} are over 10% off."
    )
    effort = np.array([row for _, rows in played for row in rows])
    runs, confirmations, search_minutes, confirm_minutes, final = np.median(effort, axis=0)
    print(
        f"llamaplan, medians: {runs:.0f} runs in {search_minutes:.0f} simulated minutes, then "
        f"{confirmations:.0f} confirmation runs and the server check in {confirm_minutes:.0f}. "
        f"The verified winner is {final:.1%} off; "
        f"{(effort[:, -1] <= 0.03).mean():.0%} are within 3%."
    )


if __name__ == "__main__":
    main()
