"""The shipped constants: fitted on the corpus, and cross-validated by machine."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import log

import numpy as np

from llamaplan.calibration.cases import Case
from llamaplan.calibration.corpus_format import Report
from llamaplan.calibration.fitting import Observation, Prior, fit
from llamaplan.calibration.validation import CheckedSetup, Validation, check
from llamaplan.cost import Fitted, constants
from llamaplan.domain import Test

Rows = Sequence[tuple[Report, Case]]
FOLDS = 5
_NOISE: dict[Test, float] = {"pp": 0.18, "tg": 0.1}
_READINGS_A_MACHINE = 2.0  # for each of pp and tg, however many points it reports
_RATIOS_A_MACHINE, _RATIO_NOISE = 4.0, 0.07
_INTERVAL_SHARE = 0.8
_UNIT_SPREAD: dict[Test, float] = {"pp": 1.0, "tg": 1.0}


def starting_priors() -> dict[str, Prior]:
    """The physical bounds lie about two standard deviations out."""
    return {c.name: Prior(c.start, log(c.high / c.low) / 4, c.low, c.high) for c in constants()}


def fit_rates(rows: Rows) -> dict[str, float]:
    """Each machine weighs the same, and so does each of a machine's setups."""
    readings = [list(_readings(report, case)) for report, case in rows]
    setups = Counter(
        (case.machine_id, kind)
        for (_, case), own in zip(rows, readings, strict=True)
        for kind in set(map(_kind, own))
    )
    data = []
    for (_, case), own in zip(rows, readings, strict=True):
        points = Counter(map(_kind, own))
        shares = {kind: setups[case.machine_id, kind] * count for kind, count in points.items()}
        data.append((case.layout, [replace(o, weight=o.weight / shares[_kind(o)]) for o in own]))
    return fit(data, starting_priors()).rates


def _readings(report: Report, case: Case) -> Iterator[Observation]:
    """Several users' generation counts as a ratio to one's, free of the machine's own level."""
    pairs = zip(report.points, case.probes, strict=True)
    speeds = [(probe, point.tps / probe.sequences) for point, probe in pairs if point.tps]
    by_probe = dict(speeds)
    for probe, tps in speeds:
        alone = replace(probe, sequences=1)
        if probe.test == "tg" and probe != alone and alone in by_probe:
            yield Observation(probe, tps / by_probe[alone], _RATIOS_A_MACHINE, _RATIO_NOISE, alone)
        else:
            yield Observation(probe, tps, _READINGS_A_MACHINE, _NOISE[probe.test])


def _kind(observation: Observation) -> tuple[Test, bool]:
    return observation.probe.test, observation.against is None


def cross_validate(rows: Rows) -> tuple[Validation, dict[Test, float]]:
    """Fold = the machine's index among the sorted ids, mod 5. Also the spread of all folds.

    A fold's intervals come from the other folds' held-out errors, never from its own.
    """
    machines = sorted({case.machine_id for _, case in rows})
    folds = [machines.index(case.machine_id) % FOLDS for _, case in rows]
    rates = {
        fold: fit_rates([row for row, own in zip(rows, folds, strict=True) if own != fold])
        for fold in set(folds)
    }
    held_out = [
        check(*row, Fitted(rates[f], _UNIT_SPREAD)) for row, f in zip(rows, folds, strict=True)
    ]
    spreads = {
        fold: _spread([setup for setup, own in zip(held_out, folds, strict=True) if own != fold])
        for fold in rates
    }
    checked = (
        check(*row, Fitted(rates[f], spreads[f])) for row, f in zip(rows, folds, strict=True)
    )
    return Validation(tuple(checked), cross_validated=True), _spread(held_out)


def _spread(unit_checks: Sequence[CheckedSetup]) -> dict[Test, float]:
    def covering(test: Test) -> float:
        errors = [
            abs(log(point.predicted / point.tps)) / log(point.high / point.predicted)
            for setup in unit_checks
            for point in setup.points
            if point.test == test and point.tps
        ]
        return float(np.quantile(errors, _INTERVAL_SHARE))

    return {"pp": covering("pp"), "tg": covering("tg")}
