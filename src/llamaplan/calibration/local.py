"""The predictor of one machine and build: the shipped constants, moved by its measurements."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from math import exp, hypot, log
from statistics import median_high, median_low

import numpy as np

from llamaplan.basics.text import last_name
from llamaplan.calibration.curves import (
    WILD,
    Curve,
    FarSpeed,
    Runs,
    curve_key,
    curves_of,
    far_speeds,
    position,
    settings_key,
)
from llamaplan.calibration.devices import backends_of, devices_of, unmeasured_share
from llamaplan.calibration.far_runs import doubted_runs, how_far, log_error, offsets_of
from llamaplan.calibration.fitting import (
    Fit,
    Observation,
    fit,
    log_speeds,
    nudged,
    rate_arrays,
    slopes,
)
from llamaplan.calibration.priors import machine_priors
from llamaplan.cost import Layout, Rates, Setup, Timing, shipped
from llamaplan.cost.acceptance import DraftedText
from llamaplan.cost.constants import Fitted
from llamaplan.cost.time.uncertainty import prior_width, with_levers
from llamaplan.domain import (
    CodedWarning,
    Evidence,
    Model,
    Point,
    Probe,
    Rate,
    Settings,
    Test,
    Workload,
)

_TESTS: tuple[Test, ...] = ("pp", "tg")
# A fit that starts far off would take every run for a wild one, so the noise is lowered by steps.
_NOISE_STEPS = (0.3, 0.1, 0.04)
_READINGS_A_RUN = 3.0  # however many points it has
_MOST_FITTED_POINTS = 16  # of each test of a run: a server's log may hold thousands
_SAME_SPEED = log(1.2)  # by prediction: a measurement stands for another depth or length
_FORM_ERROR, _REPEAT_ERROR = 0.07, 0.03  # what no constant explains: elsewhere, and where measured
SIGMAS_IN_80_PERCENT = 1.28

Drafter = tuple[int, str, str]  # `drafted_files`, and the kind of draft


@dataclass(frozen=True)
class Predictor:
    posterior: Fit | None = None
    measured_tests: frozenset[Test] = frozenset()
    runs: int = 0  # that count
    curves: dict[str, Curve] = field(default_factory=dict)
    warnings: tuple[CodedWarning, ...] = ()  # about the runs behind it
    acceptances: dict[Drafter, float] = field(default_factory=dict)  # as measured
    base: Fitted = field(default_factory=shipped)
    measured_devices: frozenset[str] = frozenset()
    # In log speed, by `_level_key`: what the constants could not take of a machine that is far off.
    levels: dict[str, float] = field(default_factory=dict)
    far_runs: dict[int, str] = field(default_factory=dict)  # how far, by index among the runs
    far_speeds: dict[str, list[FarSpeed]] = field(default_factory=dict)  # by `settings_key`
    set_aside: dict[str, str] = field(default_factory=dict)  # why, by stored id
    far_ids: list[str] = field(default_factory=list)  # those of them that are far
    is_carried_over: bool = False  # to a changed machine

    @property
    def rates(self) -> Rates:
        return self.posterior.rates if self.posterior else self.base.rates

    def carried_over(self) -> "Predictor":
        """For a change to the machine, on which nothing was measured."""
        return replace(self, far_speeds={}, set_aside={}, far_ids=[], is_carried_over=True)

    def with_text(self, setup: Setup, settings: Settings, workload: Workload) -> Setup:
        measured = {
            kind: chance
            for (size_bytes, file, kind), chance in self.acceptances.items()
            if (size_bytes, file) == drafted_files(setup.model, settings)
        }
        return replace(setup, text=DraftedText(workload.kind, workload.acceptance, measured))

    def rate(self, timing: Timing, probe: Probe) -> Rate:
        """`timing` must have been made with `rates`."""
        tps = probe.tokens / timing.seconds(probe)
        width = prior_width(timing, probe, self.base)
        evidence: Evidence = "predicted"
        if far := self.far_speed(timing.layout, probe):
            ratio = tps * timing.seconds(far.probe) / far.probe.tokens
            is_alike = abs(log(ratio)) <= _SAME_SPEED
            tps, evidence = (far.tps, "measured") if is_alike else (far.tps * ratio, "calibrated")
            width = hypot(SIGMAS_IN_80_PERCENT * _REPEAT_ERROR, log(ratio))
        elif probe.test in self.measured_tests:
            curve = self.curves.get(curve_key(timing.layout, probe))
            tps *= exp(self.level(timing, probe.test))
            tps *= exp(np.interp(position(probe), *curve)) if curve else 1
            is_repeat = curve and not self.is_carried_over
            sigma = hypot(self._doubt(timing, probe), _REPEAT_ERROR if is_repeat else _FORM_ERROR)
            unmeasured = unmeasured_share(timing, probe, self.measured_devices)
            width = min(width, hypot(SIGMAS_IN_80_PERCENT * sigma, unmeasured * width))
            evidence = "calibrated" if unmeasured < 0.5 else "predicted"
        width = with_levers(width, timing, probe)
        ceiling = timing.ceiling_tps() if probe.test == "tg" else None
        return Rate(tps, tps / exp(width), tps * exp(width), evidence, ceiling)

    def far_speed(self, layout: Layout, probe: Probe) -> FarSpeed | None:
        """The nearest that was measured with these settings, if their run is a far one."""
        if not self.far_speeds or layout.speculates:
            return None
        held = (
            far
            for far in self.far_speeds.get(settings_key(layout), ())
            if (far.probe.test, far.probe.sequences) == (probe.test, probe.sequences)
            and far.context <= layout.placement.context
        )
        return min(held, key=lambda s: abs(position(s.probe) - position(probe)), default=None)

    def gap(self, layout: Layout, points: Sequence[Point]) -> str | None:
        """How far a run is from this prediction, if it is far."""
        timing = Timing(layout, self.rates)
        offsets = offsets_of(timing, points)
        return how_far({test: offsets[test] - self.level(timing, test) for test in offsets})

    def level(self, timing: Timing, test: Test) -> float:
        return self.levels.get(_level_key(timing, test), 0.0)

    def _doubt(self, timing: Timing, probe: Probe) -> float:
        """The standard deviation in log speed that the constants' own doubt leaves."""
        assert self.posterior is not None
        rates = self.posterior.rates
        arrays = rate_arrays(list(rates), nudged(np.log(list(rates.values()))))
        gradient = slopes(log_speeds(Timing(timing.layout, arrays, timing.work), [probe])[0])
        return float(np.sqrt(gradient @ self.posterior.covariance @ gradient))


def drafted_files(model: Model, settings: Settings) -> tuple[int, str]:
    """The model's size, and the name of any file that drafts for it."""
    return model.size_bytes, last_name(settings.draft_model or "")


def calibrated(runs: Runs, base: Fitted | None = None, *, own: Collection[int] = ()) -> Predictor:
    """`runs` come newest first. `own` are the indexes of those that llamaplan measured itself."""
    base = base or shipped()
    offsets = [offsets_of(Timing(layout, base.rates), points) for layout, points in runs]
    far = doubted_runs(offsets, [settings_key(layout) for layout, _ in runs], own)

    def fitted() -> Predictor:
        return _fitted([run for index, run in enumerate(runs) if index not in far], base)

    predictor = fitted()
    # A run may also be far from what the others show. The loss is robust, but not blind to it.
    if outvoted := {
        index: gap
        for index, run in enumerate(runs)
        if index not in far and (gap := predictor.gap(*run))
    }:
        far |= outvoted
        predictor = fitted()
    return replace(predictor, far_runs=far, far_speeds=far_speeds(runs, far))


def _fitted(runs: Runs, base: Fitted) -> Predictor:
    if not runs:
        return Predictor(base=base)
    priors = machine_priors(base.rates, [layout for layout, _ in runs])
    thinned = [(layout, _thinned(points)) for layout, points in runs]
    posterior = None
    for noise in _NOISE_STEPS:
        data = [
            (
                layout,
                [
                    Observation(p.probe, p.tps, min(_READINGS_A_RUN / len(points), 1), noise)
                    for p in points
                ],
            )
            for layout, points in thinned
        ]
        posterior = fit(data, priors, start=posterior)
    tests = frozenset(point.probe.test for _, points in runs for point in points)
    devices = frozenset(name for layout, _ in runs for name in devices_of(layout))
    predictor = Predictor(posterior, tests, len(runs), base=base, measured_devices=devices)
    return _with_leftovers(predictor, runs)


def _thinned(points: Sequence[Point]) -> list[Point]:
    by_test = ([point for point in points if point.probe.test == test] for test in _TESTS)
    return [point for own in by_test for point in own[:: len(own) // (_MOST_FITTED_POINTS + 1) + 1]]


def _with_leftovers(predictor: Predictor, runs: Runs) -> Predictor:
    timings = [(Timing(layout, predictor.rates), points) for layout, points in runs]
    offsets: dict[str, list[float]] = defaultdict(list)
    for timing, points in timings:
        for test, offset in offsets_of(timing, points).items():
            offsets[_level_key(timing, test)].append(offset)
    # Of two middle runs the calmer decides, so that one of two cannot move the level.
    middles = {key: min(median_low(o), median_high(o), key=abs) for key, o in offsets.items()}
    levels = {key: middle for key, middle in middles.items() if abs(middle) > WILD}
    levelled = replace(predictor, levels=levels)
    leftovers = (
        (timing.layout, p.probe, log_error(timing, p) - levelled.level(timing, p.probe.test))
        for timing, points in timings
        for p in points
    )
    return replace(levelled, curves=curves_of(leftovers))


def _level_key(timing: Timing, test: Test) -> str:
    return f"{test} on {backends_of(timing)}"
