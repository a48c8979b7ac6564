"""The shipped constants, fitted on the corpus.

A report's speeds share its machine's faults, so they are no independent readings. Three things are
fitted instead: each machine's level, how its series differ from that, and how each series changes
with its settings. A series is one model on one build.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from math import hypot
from typing import NamedTuple

import numpy as np

from llamaplan.calibration.cases import Case, Rows
from llamaplan.calibration.corpus_format import Report
from llamaplan.calibration.fitting import Contrasts, Fit, Observation, Vector, fit
from llamaplan.calibration.gain_fit import fit_draft_rates, with_baselines
from llamaplan.calibration.priors import starting_priors
from llamaplan.cost import Rates, Timing
from llamaplan.cost.time.uncertainty import kind_shares, missing_fact_widths
from llamaplan.domain import Test


class _Tiers(NamedTuple):
    level: float
    series: float
    point: float


_NOISE: dict[Test, _Tiers] = {"tg": _Tiers(0.11, 0.08, 0.045), "pp": _Tiers(0.18, 0.14, 0.07)}
_MOST_READINGS = _Tiers(0.5, 1.0, 1.0)  # of one machine and test, however much it reports
_LEVEL_SKEW = 1.1  # many things slow a machine down, and few speed it up
_FREEDOM = 1.5
_NOISE_A_WIDTH = 0.78  # a standard deviation, against half an 80% interval
_LEAST_KIND_SHARE = 0.2  # of the time, for a report to say something of a kind of hardware


def is_plain(report: Report) -> bool:
    return not report.caveat and not report.storage


def fit_rates(rows: Rows, start: Rates | None = None) -> dict[str, float]:
    """`start` only shortens the search."""
    rows = [row for row in rows if is_plain(row[0])]
    priors = starting_priors()
    data = [(case.layout, list(_observations(report, case))) for report, case in rows]
    contrasts = _contrasts(rows, [observations for _, observations in data])
    near = start and Fit({name: start[name] for name in priors}, np.empty(0))
    rates = fit(data, priors, near or None, contrasts=contrasts).rates
    return fit_draft_rates(with_baselines(rows), rates)


def machines_by_kind(rows: Rows, rates: Rates) -> dict[str, int]:
    seen: set[tuple[str, str]] = set()
    for report, case in rows:
        timing = Timing(case.layout, rates)
        for probe in {p.test: p for p in case.probes if is_plain(report)}.values():
            shares = kind_shares(case.layout, timing.parts(probe)).items()
            seen |= {(kind, case.machine_id) for kind, s in shares if s >= _LEAST_KIND_SHARE}
    return dict(sorted(Counter(kind for kind, _ in seen).items()))


def _observations(report: Report, case: Case) -> Iterator[Observation]:
    baseline_tps = report.speculation and report.speculation.baseline_tps
    for point, probe in zip(report.points, case.probes, strict=True):
        if point.tps:
            yield Observation(probe, point.tps / probe.sequences)
        if baseline_tps and probe.test == "tg":
            yield Observation(probe, baseline_tps, without_drafts=True)


def _contrasts(rows: Rows, observations: list[list[Observation]]) -> Contrasts:
    starts = {name: prior.value for name, prior in starting_priors().items()}
    series: dict[tuple[str, Test], dict[Hashable, list[int]]] = defaultdict(dict)
    doubts: list[float] = []
    for (report, case), own in zip(rows, observations, strict=True):
        setup, timing = case.layout.setup, Timing(case.layout, starts)
        key = (setup.model.size_bytes, setup.build, report.tool, setup.machine.gpus)
        for probe in (observation.probe for observation in own):
            series[case.machine_id, probe.test].setdefault(key, []).append(len(doubts))
            doubts.append(_NOISE_A_WIDTH * hypot(*missing_fact_widths(timing, probe).values()))
    sums = [
        each
        for (_, test), groups in series.items()
        for each in _sums(list(groups.values()), _NOISE[test], np.array(doubts))
    ]
    matrix, weight, noise, skew = (np.array(column) for column in zip(*sums, strict=True))
    return Contrasts(matrix, weight, noise, skew, _FREEDOM)


def _sums(
    series: list[list[int]], noise: _Tiers, doubts: Vector
) -> Iterator[tuple[Vector, float, float, float]]:
    """Of one machine and test: a row of the contrasts, with its weight, noise and skew."""

    def mean_of(indexes: list[int]) -> Vector:
        return np.bincount(indexes, minlength=len(doubts)) / len(indexes)

    means = [mean_of(indexes) for indexes in series]
    level = np.mean(means, axis=0)
    yield level, _MOST_READINGS.level, hypot(noise.level, level @ doubts), _LEVEL_SKEW
    if len(series) > 1:
        weight = min(len(series) - 1, _MOST_READINGS.series) / len(series)
        yield from ((mean - level, weight, noise.series, 1.0) for mean in means)
    varied = [(own, mean) for own, mean in zip(series, means, strict=True) if len(own) > 1]
    points = sum(len(own) for own, _ in varied)
    for own, mean in varied:
        weight = min((points - len(varied)) / 2, _MOST_READINGS.point) / points
        yield from ((mean_of([index]) - mean, weight, noise.point, 1.0) for index in own)
