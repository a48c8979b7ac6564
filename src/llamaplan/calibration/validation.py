"""Predictions set against reported speeds."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import exp
from statistics import mean, median

from llamaplan.calibration.cases import Case
from llamaplan.calibration.corpus_format import Report
from llamaplan.cost import Fitted, Timing
from llamaplan.cost.time.uncertainty import prior_width, with_levers
from llamaplan.domain import CodedWarning, Test

ALL_CLASSES = "all"
_LEAST_COMPARED = 3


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
    parallel: int = 1


@dataclass(frozen=True, slots=True)
class CheckedSetup:
    id: str
    machine_class: str
    points: tuple[CheckedPoint, ...]
    machine_id: str = ""
    backend: str = ""
    grid: str | None = None
    caveat: str | None = None  # then it is left out of the errors

    def error(self, test: Test, *, of_ceiling: bool = False) -> float | None:
        """The mean of |predicted / measured - 1| over its points."""
        errors = [
            abs(((point.ceiling or 0) if of_ceiling else point.predicted) / point.tps - 1)
            for point in self.points
            if point.test == test and point.tps
        ]
        return mean(errors) if errors else None

    @property
    def coverage(self) -> float | None:
        inside = [point.low <= point.tps <= point.high for point in self.points if point.tps]
        return mean(inside) if inside else None


@dataclass(frozen=True, slots=True)
class ClassErrors:
    """A machine's error is the mean over its setups, and these are the median machine's.

    None where the class has no such point.
    """

    machine_class: str
    setups: int
    pp: float | None
    tg: float | None
    ceiling: float | None
    coverage: float | None  # the share of points inside their 80% interval, machines weighing alike
    machines: int = 0


@dataclass(frozen=True, slots=True)
class Ranking:
    grid: str
    test: Test
    loss: float  # how far the setting that is predicted best was measured below the best

    @property
    def is_close(self) -> bool:
        return self.loss <= 0.05


@dataclass(frozen=True, slots=True)
class Validation:
    setups: tuple[CheckedSetup, ...]
    cross_validated: bool
    warnings: tuple[CodedWarning, ...] = ()

    @property
    def classes(self) -> list[ClassErrors]:
        """Each class of machine, then all together."""
        classes = self._grouped(lambda setup: setup.machine_class)
        return [*classes, errors_of(ALL_CLASSES, self.setups)]

    @property
    def backends(self) -> list[ClassErrors]:
        return self._grouped(lambda setup: setup.backend)

    def _grouped(self, name_of: Callable[[CheckedSetup], str]) -> list[ClassErrors]:
        names = sorted({name_of(setup) for setup in self.setups})
        return [errors_of(n, [s for s in self.setups if name_of(s) == n]) for n in names]

    @property
    def rankings(self) -> list[Ranking]:
        """Each probe that three or more settings of a grid share."""
        compared: dict[tuple[str, Test, object], list[tuple[float, float]]] = defaultdict(list)
        for setup in self.setups:
            # Flags that are missing from a whole grid do not change its order.
            if setup.grid and setup.caveat in (None, "flags-incomplete"):
                for point in setup.points:
                    key = (setup.grid, point.test, (point.n, point.depth, point.parallel))
                    compared[key] += [(point.predicted, point.tps)] if point.tps else []
        return [
            Ranking(grid, test, 1 - max(speeds)[1] / max(tps for _, tps in speeds))
            for (grid, test, _), speeds in compared.items()
            if len(speeds) >= _LEAST_COMPARED
        ]


def errors_of(name: str, setups: Sequence[CheckedSetup]) -> ClassErrors:
    plain = [setup for setup in setups if not setup.caveat]

    def by_machine(figure: Callable[[CheckedSetup], float | None]) -> list[float]:
        figures = defaultdict(list)
        for setup in plain:
            if (value := figure(setup)) is not None:
                figures[setup.machine_id or setup.id].append(value)
        return [mean(own) for own in figures.values()]

    def middle(test: Test, of_ceiling: bool = False) -> float | None:
        errors = by_machine(lambda setup: setup.error(test, of_ceiling=of_ceiling))
        return median(errors) if errors else None

    inside = by_machine(lambda setup: setup.coverage)
    return ClassErrors(
        name,
        setups=len(plain),
        pp=middle("pp"),
        tg=middle("tg"),
        ceiling=middle("tg", True),
        coverage=mean(inside) if inside else None,
        machines=len({setup.machine_id or setup.id for setup in plain}),
    )


def check(report: Report, case: Case, fitted: Fitted) -> CheckedSetup:
    timing = Timing(case.layout, fitted.rates)
    points = []
    for point, probe in zip(report.points, case.probes, strict=True):
        tps = probe.tokens * probe.sequences / timing.seconds(probe)
        width = exp(with_levers(prior_width(timing, probe, fitted), timing, probe))
        points.append(
            CheckedPoint(
                point.test,
                point.n,
                point.depth,
                point.tps,
                predicted=tps,
                low=tps / width,
                high=tps * width,
                ceiling=timing.ceiling_tps() * probe.sequences if probe.test == "tg" else None,
                parallel=probe.sequences,
            )
        )
    return CheckedSetup(
        case.id,
        case.machine_class,
        tuple(points),
        machine_id=case.machine_id,
        backend=case.backend,
        grid=report.grid,
        caveat=report.caveat,
    )
