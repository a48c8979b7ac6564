"""What a search minimises, and the floors that it must keep."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, cast

import numpy as np

from llamaplan.calibration.fitting import Vector
from llamaplan.domain import Test
from llamaplan.planning import PlanTask

Floor = float | Literal["now"]  # tokens a second, or no worse than the baseline
_FLOOR_SLACK = 1.02  # "no worse" within the noise
_FLOOR_PENALTY = 10.0


@dataclass(frozen=True)
class Objective:
    task: PlanTask
    floors: Mapping[Test, Floor] = field(default_factory=dict)

    def cost(
        self, seconds: Sequence[Vector], baseline_seconds: Sequence[Vector], reading_factors: Vector
    ) -> Vector:
        """From the prompt's and the output's times, a row for each candidate. Missing a floor
        costs steeply."""
        prompt_s, output_s = seconds
        weighed = [(prompt_s.T * reading_factors).T, output_s]
        cost = cast(Vector, self.task.cost(cast(Sequence[float], weighed)))
        return cost * self.shortfall(seconds, baseline_seconds) ** _FLOOR_PENALTY

    def shortfall(self, seconds: Sequence[Vector], baseline_seconds: Sequence[Vector]) -> Vector:
        """1 where every floor is kept, else how many times too slow."""
        worst = np.ones_like(seconds[0])
        for probe, own, baseline in zip(self.task.probes, seconds, baseline_seconds, strict=True):
            if (floor := self.floors.get(probe.test)) is not None:
                most = baseline * _FLOOR_SLACK if floor == "now" else probe.tokens / floor
                worst = np.maximum(worst, own / most)
        return worst
