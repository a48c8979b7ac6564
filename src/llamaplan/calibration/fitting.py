"""One robust, bounded fit, for the corpus and for one machine alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import NDArray

from llamaplan.cost import Layout, Rates, Timing
from llamaplan.cost.time.work import work_of
from llamaplan.domain import Probe

Vector = NDArray[np.float64]
_STEP = 1e-5


@dataclass(frozen=True, slots=True)
class Observation:
    probe: Probe
    tps: float
    weight: float = 1.0  # how many independent readings it is worth
    noise: float = 1.0  # the scatter expected in log speed; errors far beyond it count for little
    without_drafts: bool = False


@dataclass(frozen=True, slots=True)
class Contrasts:
    """What is fitted, in place of each observation's own error: weighted sums of those errors."""

    matrix: Vector | None  # a row for each sum. None: each error by itself
    weight: Vector
    noise: Vector
    # The noise is so many times wider where the prediction is too fast, and as much narrower
    # where it is too slow.
    skew: Vector
    freedom: float = 3.0  # of the Student's t: the fewer, the less a wild error counts


@dataclass(frozen=True, slots=True)
class Prior:
    """Log-normal, cut off at the bounds."""

    value: float
    sigma: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Fit:
    rates: dict[str, float]
    covariance: Vector  # of the log rates, in their order


def rate_arrays(names: Sequence[str], log_values: Vector) -> Rates:
    """One row of values for each name, as rates that the timing code takes in one pass."""
    return cast(Rates, dict(zip(names, np.exp(log_values), strict=True)))


def nudged(log_values: Vector) -> Vector:
    """The values themselves, then with each nudged in turn: the columns of a Jacobian."""
    count = len(log_values)
    return np.add(log_values[:, None], _STEP * np.eye(count, count + 1, 1), dtype=np.float64)


def slopes(at_nudged: Vector) -> Vector:
    return (at_nudged[..., 1:] - at_nudged[..., :1]) / _STEP


def log_speeds(timing: Timing, probes: Sequence[Probe]) -> list[Vector]:
    return [np.log(probe.tokens / timing.seconds(probe)) for probe in probes]


def fit(
    data: Sequence[tuple[Layout, Sequence[Observation]]],
    priors: Mapping[str, Prior],
    start: Fit | None = None,
    fixed: Rates | None = None,
    contrasts: Contrasts | None = None,
) -> Fit:
    """`fixed` gives the rates that have no prior."""
    from scipy.optimize import least_squares

    names = list(priors)
    centre, low, high = np.log([[p.value, p.low, p.high] for p in priors.values()]).T
    sigma = np.array([prior.sigma for prior in priors.values()])
    works = [work_of(layout) for layout, _ in data]
    flat = [observation for _, observations in data for observation in observations]
    measured, weight, noise = np.array([[np.log(o.tps), o.weight, o.noise] for o in flat]).T
    sums = contrasts or Contrasts(None, weight, noise, np.ones(len(flat)))

    def residuals(columns: Vector) -> Vector:
        rates = {**(fixed or {}), **rate_arrays(names, columns)}
        predicted = np.empty((len(flat), columns.shape[1]))
        rows = iter(predicted)
        for (layout, observations), work in zip(data, works, strict=True):
            timing = Timing(layout, rates, work)
            for each in observations:
                seconds = (timing.plain if each.without_drafts else timing).seconds(each.probe)
                next(rows)[:] = np.log(each.probe.tokens / seconds)
        errors = predicted - measured[:, None]
        errors = (errors if sums.matrix is None else sums.matrix @ errors) / sums.noise[:, None]
        errors = errors / sums.skew[:, None] ** np.sign(errors)
        # Squared, this is the log of a Student's t density.
        robust = np.sign(errors) * np.sqrt((sums.freedom + 1) * np.log1p(errors**2 / sums.freedom))
        pull = (columns - centre[:, None]) / sigma[:, None]
        return np.vstack([np.sqrt(sums.weight)[:, None] * robust, pull])

    latest: dict[bytes, Vector] = {}

    def at(values: Vector) -> Vector:
        """The value and the Jacobian cost the same, so both are made at once."""
        if values.tobytes() not in latest:
            latest.clear()
            latest[values.tobytes()] = residuals(nudged(values))
        return latest[values.tobytes()]

    def errors(values: Vector) -> Vector:
        return at(values)[:, 0]

    def jacobian_at(values: Vector) -> Vector:
        return slopes(at(values))

    solution = least_squares(
        errors,
        np.clip(np.log(list(start.rates.values())) if start else centre, low + 1e-6, high - 1e-6),
        jac=jacobian_at,
        bounds=(low, high),
        ftol=1e-4,
        max_nfev=60,
    )
    jacobian = jacobian_at(solution.x)
    rates = dict(zip(names, np.exp(solution.x).tolist(), strict=True))
    return Fit(rates, np.linalg.inv(jacobian.T @ jacobian).astype(np.float64))
