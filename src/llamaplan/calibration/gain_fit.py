"""The constants of speculation: fitted on reported gains, and cross-validated by machine.

A gain is free of a machine's own level, so these are fitted last, with the others as they are.
"""

from collections import Counter
from statistics import median
from typing import NamedTuple

import numpy as np

from llamaplan.calibration.cases import Case, Rows
from llamaplan.calibration.corpus_format import Report
from llamaplan.calibration.fitting import Contrasts, Observation, fit
from llamaplan.calibration.priors import starting_priors
from llamaplan.cost import Rates, Timing

_READINGS_A_MACHINE, _NOISE = 1.0, 0.12
CLEAR_CHANGE = 0.1  # a gain or a loss of more than this must be called rightly


class CheckedGain(NamedTuple):
    id: str
    reported: float
    predicted: float

    @property
    def error(self) -> float:
        return abs(self.predicted / self.reported - 1)


def with_baselines(rows: Rows) -> Rows:
    return [row for row in rows if row[0].speculation and row[0].speculation.baseline_tps]


def reported_gain(report: Report) -> float:
    speculation, (point,) = report.speculation, report.points
    assert speculation and speculation.baseline_tps and point.tps
    return point.tps / speculation.baseline_tps


def predicted_gain(case: Case, rates: Rates) -> float:
    (probe,) = case.probes
    return Timing(case.layout, rates).draft_gain(probe)


def fit_draft_rates(rows: Rows, rates: Rates) -> dict[str, float]:
    """All the rates, with those of speculation fitted. Each machine weighs the same."""
    setups = Counter(case.machine_id for _, case in rows)
    data, weights = [], []
    for report, case in rows:
        drafted = Observation(case.probes[0], reported_gain(report))
        data.append((case.layout, [drafted, Observation(case.probes[0], 1, without_drafts=True)]))
        weights.append(_READINGS_A_MACHINE / setups[case.machine_id])
    count = len(rows)
    differences = np.kron(np.eye(count), [1.0, -1.0]).astype(np.float64)
    gains = Contrasts(differences, np.array(weights), np.full(count, _NOISE), np.ones(count))
    priors = {name: prior for name, prior in starting_priors().items() if name.startswith("draft_")}
    return dict(rates) | fit(data, priors, fixed=rates, contrasts=gains).rates


def held_out_gains(rows: Rows, rates: Rates) -> list[CheckedGain]:
    without = {
        machine: fit_draft_rates([row for row in rows if row[1].machine_id != machine], rates)
        for machine in {case.machine_id for _, case in rows}
    }
    return [
        CheckedGain(case.id, reported_gain(report), predicted_gain(case, without[case.machine_id]))
        for report, case in rows
    ]


def median_error(gains: list[CheckedGain]) -> float:
    return median(gain.error for gain in gains)


def called_rightly(gains: list[CheckedGain]) -> list[bool]:
    """For each clear gain or loss."""
    clear = [gain for gain in gains if abs(gain.reported - 1) > CLEAR_CHANGE]
    return [(gain.predicted > 1) == (gain.reported > 1) for gain in clear]
