"""How far a run lies from a prediction, and when one that is far is believed all the same."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from math import exp, log
from statistics import median

from llamaplan.cost import Timing
from llamaplan.domain import Point, Test

Offsets = dict[Test, float]  # of one run: the median of log(measured / predicted)
_FAR, _AGREEING = log(3), log(1.5)
_ENOUGH_SETTINGS = 3


def log_error(timing: Timing, point: Point) -> float:
    return log(point.tps * timing.seconds(point.probe) / point.probe.tokens)


def offsets_of(timing: Timing, points: Sequence[Point]) -> Offsets:
    errors: dict[Test, list[float]] = defaultdict(list)
    for point in points:
        errors[point.probe.test].append(log_error(timing, point))
    return {test: median(own) for test, own in errors.items()}


def how_far(offsets: Offsets) -> str | None:
    """As a clause, or None for a run that is not far."""
    gaps = [
        f"{test} is {exp(abs(offset)):.1f}x {'faster' if offset > 0 else 'slower'}"
        for test, offset in offsets.items()
        if abs(offset) > _FAR
    ]
    return f"its {' and its '.join(gaps)} than predicted" if gaps else None


def doubted_runs(
    offsets: Sequence[Offsets], settings_keys: Sequence[str], own: Collection[int]
) -> dict[int, str]:
    """Far runs that nothing bears out, by index.

    A slip in an import spoils one run, whereas a machine that is unlike its description moves all.
    """
    far = {i: gap for i, run in enumerate(offsets) if i not in own and (gap := how_far(run))}

    def is_borne_out(index: int) -> bool:
        allies = {i for i, other in enumerate(offsets) if _bears_out(other, offsets[index])}
        settings = {settings_keys[i] for i in allies}
        return bool(allies - far.keys()) or len(settings) >= _ENOUGH_SETTINGS

    return {index: gap for index, gap in far.items() if not is_borne_out(index)}


def _bears_out(other: Offsets, run: Offsets) -> bool:
    far_tests = (test for test, offset in run.items() if abs(offset) > _FAR)
    return all(test in other and abs(other[test] - run[test]) <= _AGREEING for test in far_tests)
