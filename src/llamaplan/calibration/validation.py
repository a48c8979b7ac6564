"""Predictions set against reported speeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp
from statistics import mean, median

from llamaplan.calibration.cases import Case
from llamaplan.calibration.corpus_format import Report
from llamaplan.cost import Fitted, Timing
from llamaplan.cost.time.uncertainty import spread_factor, with_levers
from llamaplan.domain import CodedWarning, Test

ALL_CLASSES = "all"


@dataclass(frozen=True, slots=True)
class CheckedPoint:
    test: Test
    n: int | None
    depth: int | None
    tps: float | None
    predicted: float
    low: float
    high: float
    ceiling: float | None


@dataclass(frozen=True, slots=True)
class CheckedSetup:
    id: str
    machine_class: str
    points: tuple[CheckedPoint, ...]

    def error(self, test: Test, *, of_ceiling: bool = False) -> float | None:
        """The mean of |predicted / measured - 1| over its points."""
        errors = [
            abs(((point.ceiling or 0) if of_ceiling else point.predicted) / point.tps - 1)
            for point in self.points
            if point.test == test and point.tps
        ]
        return mean(errors) if errors else None


@dataclass(frozen=True, slots=True)
class ClassErrors:
    """Medians over setups; None where the class has no such point."""

    machine_class: str
    setups: int
    pp: float | None
    tg: float | None
    ceiling: float | None
    coverage: float | None  # the share of points inside their 80% interval


@dataclass(frozen=True, slots=True)
class Validation:
    setups: tuple[CheckedSetup, ...]
    cross_validated: bool
    warnings: tuple[CodedWarning, ...] = ()

    @property
    def classes(self) -> list[ClassErrors]:
        """Each class of machine, then all together."""
        names = sorted({setup.machine_class for setup in self.setups})
        groups = {n: [s for s in self.setups if s.machine_class == n] for n in names}
        return [_errors(*item) for item in (groups | {ALL_CLASSES: list(self.setups)}).items()]


def _errors(name: str, setups: Sequence[CheckedSetup]) -> ClassErrors:
    def middle(test: Test, of_ceiling: bool = False) -> float | None:
        errors = [setup.error(test, of_ceiling=of_ceiling) for setup in setups]
        known = [error for error in errors if error is not None]
        return median(known) if known else None

    inside = [p.low <= p.tps <= p.high for setup in setups for p in setup.points if p.tps]
    coverage = mean(inside) if inside else None
    return ClassErrors(name, len(setups), middle("pp"), middle("tg"), middle("tg", True), coverage)


def check(report: Report, case: Case, fitted: Fitted) -> CheckedSetup:
    timing = Timing(case.layout, fitted.rates)
    points = []
    for point, probe in zip(report.points, case.probes, strict=True):
        tps = probe.tokens * probe.sequences / timing.seconds(probe)
        width = exp(
            with_levers(fitted.spread[probe.test] * spread_factor(timing, probe), timing, probe)
        )
        ceiling = timing.ceiling_tps() * probe.sequences if probe.test == "tg" else None
        points.append(
            CheckedPoint(
                point.test, point.n, point.depth, point.tps, tps, tps / width, tps * width, ceiling
            )
        )
    return CheckedSetup(case.id, case.machine_class, tuple(points))
