"""A runner that measures a slice in the whole model's place, for models that are slow to run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from llamaplan.calibration.slices import Slice
from llamaplan.cost import Layout, Rates
from llamaplan.domain import Probe, Run
from llamaplan.engine import Runner


@dataclass(frozen=True)
class SliceRunner:
    runner: Runner
    slice: Slice
    rates: Rates

    def measure(
        self, layout: Layout, probes: Sequence[Probe], repetitions: int, limit_s: float
    ) -> Run:
        run = self.runner.measure(self.slice.layout(layout), probes, repetitions, limit_s)
        points = tuple(self.slice.scaled(layout, self.rates, point) for point in run.points)
        return replace(run, points=points, peak_mib=())

    def verify(self, layout: Layout, prompt_tokens: int, limit_s: float) -> Run:
        return self.runner.verify(layout, prompt_tokens, limit_s)
