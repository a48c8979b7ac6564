"""How often the tuner claims a gain when no setting is better than another. Simulated.

python benchmarks/false_gains.py
"""

import os
import random

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from contest_players import engine_default, our_search
from contest_scenarios import SCENARIOS
from simulated import SimulatedMachine, SimulatedRunner

from llamaplan.cost import Timing, shipped
from llamaplan.tuning.confirmation import Confirmation
from llamaplan.tuning.features import Features
from llamaplan.tuning.verdict import judged

SEEDS = 200


def main():
    pool = next(s for s in SCENARIOS if s.name.startswith("8 GB")).pool()
    features, baseline = Features(pool), engine_default(pool)
    baseline_timing = Timing(baseline.layout, shipped().rates)

    class AllAlike(SimulatedMachine):
        def seconds(self, timing, probe):
            return baseline_timing.seconds(probe)

    claims = 0
    for seed in range(SEEDS):
        runner = SimulatedRunner(AllAlike(shipped().rates), random.Random(seed))
        confirmation = Confirmation(our_search(pool, runner, seed, features, baseline))
        confirmation.measure()
        claims += judged(confirmation, confirmation.first_that_serves()[0])[0].is_real
    print(f"Simulated, with 3% noise and drift: {claims} of {SEEDS} searches claimed a gain.")


if __name__ == "__main__":
    main()
