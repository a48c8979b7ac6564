"""What the runs so far say of every setting: Bayesian regression on top of the cost model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from llamaplan.calibration.fitting import Vector
from llamaplan.domain import Probe, Test
from llamaplan.tuning.candidates import Candidate
from llamaplan.tuning.features import PARTICLES, WIDTH, Features

NOISE = 0.03
_DRIFT, _DRIFT_RUNS = 0.03, 12.0  # the machine's own wander, and over how many runs
_PROBE_MISMATCH = 0.05  # what a short run cannot say of a long one
_TAIL_WEIGHT = 1.5  # effects have heavy tails: most are nil, and a few are cliffs
_REWEIGHTINGS = 8


@dataclass(frozen=True, slots=True)
class SpeedSample:
    candidate: Candidate
    probe: Probe
    tps: float
    run: int
    noise: float = NOISE


@dataclass(frozen=True, slots=True)
class _Posterior:
    rows: Vector
    residuals: Vector
    noise: Vector  # its covariance, drift included
    variances: Vector  # of the weights, before the readings
    gain: Vector  # from residuals to weights

    @property
    def weights(self) -> Vector:
        return self.gain @ self.residuals


class Surrogate:
    def __init__(self, features: Features) -> None:
        self.features = features
        self._readings: list[SpeedSample] = []
        self._posteriors: dict[Test, _Posterior] = {}

    def add(self, reading: SpeedSample) -> None:
        self._readings.append(reading)
        self._posteriors.pop(reading.probe.test, None)

    def seconds(self, candidates: Sequence[Candidate], probe: Probe) -> Vector:
        """The best guess for each."""
        means, rows = self._stack(candidates, probe)
        return np.exp(means + rows @ self._posterior(probe.test).weights) * probe.tokens

    def sample_seconds(
        self, candidates: Sequence[Candidate], probe: Probe, rng: np.random.Generator, count: int
    ) -> Vector:
        """A column for each of `count` machines that could have given the readings."""
        posterior = self._posterior(probe.test)
        prior = np.sqrt(posterior.variances)[:, None] * rng.standard_normal((WIDTH, count))
        noise = np.linalg.cholesky(posterior.noise) @ rng.standard_normal(
            (len(posterior.rows), count)
        )
        misses = posterior.residuals[:, None] - posterior.rows @ prior - noise
        means, rows = self._stack(candidates, probe)
        seconds: Vector = np.exp(means[:, None] + rows @ (prior + posterior.gain @ misses))
        return seconds * probe.tokens

    def _stack(self, candidates: Sequence[Candidate], probe: Probe) -> tuple[Vector, Vector]:
        pairs = [self.features.of(candidate, probe) for candidate in candidates]
        return np.array([mean for mean, _ in pairs]), np.array([row for _, row in pairs])

    def _posterior(self, test: Test) -> _Posterior:
        if test not in self._posteriors:
            self._posteriors[test] = self._fit([r for r in self._readings if r.probe.test == test])
        return self._posteriors[test]

    def _fit(self, readings: list[SpeedSample]) -> _Posterior:
        pairs = [self.features.of(reading.candidate, reading.probe) for reading in readings]
        rows = np.array([row for _, row in pairs]).reshape(len(readings), WIDTH)
        residuals = -np.log([r.tps for r in readings]) - np.array([mean for mean, _ in pairs])
        runs = np.array([reading.run for reading in readings], dtype=float)
        probes = np.array([hash((r.probe.tokens, r.probe.depth)) for r in readings])
        noise = (
            np.diag([reading.noise**2 for reading in readings])
            + _DRIFT**2 * np.exp(-0.5 * ((runs[:, None] - runs) / _DRIFT_RUNS) ** 2)
            + _PROBE_MISMATCH**2 * (probes[:, None] == probes)
        )
        variances = np.ones(WIDTH)
        for _ in range(_REWEIGHTINGS):
            spread = rows * variances
            gain = np.linalg.solve(spread @ rows.T + noise, spread).T
            left = variances - np.einsum("ij,ji->i", gain, spread)
            used = variances.copy()
            squares = (gain @ residuals) ** 2 + left
            variances[PARTICLES:] = (_TAIL_WEIGHT + squares[PARTICLES:]) / (_TAIL_WEIGHT + 1)
        return _Posterior(rows, residuals, noise, used, gain)
