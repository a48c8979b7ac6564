"""What one run of a held-out machine does for its other setups."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from statistics import geometric_mean, mean, median
from typing import NamedTuple

from llamaplan.calibration.cases import Case
from llamaplan.calibration.corpus_fit import is_plain
from llamaplan.calibration.cross_validation import CrossValidation
from llamaplan.calibration.local import Predictor, calibrated
from llamaplan.cost import Fitted, Timing
from llamaplan.domain import Point, Test

_TESTS: tuple[Test, ...] = ("pp", "tg")
_MOST_RUNS_TRIED = 5  # of a machine and build, spread evenly over its setups


class OneRunErrors(NamedTuple):
    before: float
    scaled: float  # by the run's ratio to its own prediction
    calibrated: float


class _Reported(NamedTuple):
    case: Case
    points: list[Point]


def after_one_run(folds: CrossValidation) -> dict[Test, tuple[int, OneRunErrors]]:
    """The number of machines, and the median one's errors.

    A run calibrates its own build and backend, so the other setups are those that share them.
    """
    groups: dict[Hashable, tuple[Fitted, list[_Reported]]] = {}
    for (report, case), fitted in zip(folds.rows, folds.held_out, strict=True):
        if is_plain(report) and not case.layout.speculates:
            pairs = zip(report.points, case.probes, strict=True)
            points = [Point(probe, p.tps / probe.sequences) for p, probe in pairs if p.tps]
            key = (case.machine_id, report.engine, report.build, report.backend)
            groups.setdefault(key, (fitted, []))[1].append(_Reported(case, points))
    errors: dict[Test, dict[str, list[OneRunErrors]]] = {t: defaultdict(list) for t in _TESTS}
    for fitted, setups in groups.values():
        for test, each in _tried(setups, fitted):
            errors[test][setups[0].case.machine_id].append(each)
    return {test: (len(own), _median_machine(own)) for test, own in errors.items()}


def _tried(setups: list[_Reported], fitted: Fitted) -> Iterator[tuple[Test, OneRunErrors]]:
    before, step = Predictor(base=fitted), -(-len(setups) // _MOST_RUNS_TRIED)
    for run in setups[::step] if len(setups) > 1 else ():
        after = calibrated([(run.case.layout, run.points)], fitted)
        for test in _TESTS:
            own = _ratios(before, run, test)
            for other in (setup for setup in setups if setup is not run):
                if own and (ratios := _ratios(before, other, test)):
                    scaled = [ratio / geometric_mean(own) for ratio in ratios]
                    each = (ratios, scaled, _ratios(after, other, test))
                    yield test, OneRunErrors(*(mean(abs(r - 1) for r in rs) for rs in each))


def _ratios(predictor: Predictor, setup: _Reported, test: Test) -> list[float]:
    timing = Timing(setup.case.layout, predictor.rates)
    points = (point for point in setup.points if point.probe.test == test)
    return [predictor.rate(timing, point.probe).tps / point.tps for point in points]


def _median_machine(errors: dict[str, list[OneRunErrors]]) -> OneRunErrors:
    means = [[mean(column) for column in zip(*own, strict=True)] for own in errors.values()]
    return OneRunErrors(*(median(column) for column in zip(*means, strict=True)))
