"""The predictor of one machine and build: the shipped constants, moved by its measurements."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from math import exp, hypot, log
from statistics import median

import numpy as np

from llamaplan.basics.text import last_name
from llamaplan.calibration.fitting import (
    Fit,
    Observation,
    Prior,
    fit,
    log_speeds,
    nudged,
    rate_arrays,
    slopes,
)
from llamaplan.cost import Layout, Rates, Setup, Timing, constants, shipped
from llamaplan.cost.acceptance import DraftedText
from llamaplan.cost.caches import has_latent_cache
from llamaplan.cost.constants import type_factor_name
from llamaplan.cost.table import table_of
from llamaplan.cost.time.uncertainty import prior_width, with_levers
from llamaplan.dialects.passthrough import passed_speed_levers
from llamaplan.dialects.settings_table import SETTINGS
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

Runs = Sequence[tuple[Layout, Sequence[Point]]]
_TESTS: tuple[Test, ...] = ("pp", "tg")
# A fit that starts far off would take every run for a wild one, so the noise is lowered by steps.
_NOISE_STEPS = (0.3, 0.1, 0.04)
_READINGS_A_RUN = 3.0  # however many points it has
_WILD = log(1.3)
_BEYOND_BOUNDS = 3.0  # the machine's description may itself be wrong
_LEAST_SIGMA = 0.3
_TYPE_SIGMA, _ATTENTION_SIGMA = 0.35, 0.6
_FORM_ERROR, _REPEAT_ERROR = 0.07, 0.03  # what no constant explains: elsewhere, and where measured
SIGMAS_IN_80_PERCENT = 1.28

Curve = tuple[list[float], list[float]]  # log(measured / fitted) against depth
Drafter = tuple[int, str, str]  # `drafted_files`, and the kind of draft


@dataclass(frozen=True)
class Predictor:
    posterior: Fit | None = None
    measured_tests: frozenset[Test] = frozenset()
    runs: int = 0
    wild_runs: int = 0
    curves: dict[Hashable, Curve] = field(default_factory=dict)
    warnings: tuple[CodedWarning, ...] = ()  # about the runs behind it
    acceptances: dict[Drafter, float] = field(default_factory=dict)  # as measured

    @property
    def rates(self) -> Rates:
        return self.posterior.rates if self.posterior else shipped().rates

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
        width = prior_width(timing, probe, shipped())
        is_calibrated = probe.test in self.measured_tests
        if is_calibrated:
            curve = self.curves.get(_curve_key(timing.layout, probe))
            tps *= exp(np.interp(_position(probe), *curve)) if curve else 1
            sigma = hypot(self._doubt(timing, probe), _REPEAT_ERROR if curve else _FORM_ERROR)
            width = min(width, SIGMAS_IN_80_PERCENT * sigma)
        width = with_levers(width, timing, probe)
        ceiling = timing.ceiling_tps() if probe.test == "tg" else None
        evidence: Evidence = "calibrated" if is_calibrated else "predicted"
        return Rate(tps, tps / exp(width), tps * exp(width), evidence, ceiling)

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


def machine_priors(rates: Rates, layouts: Sequence[Layout]) -> dict[str, Prior]:
    """How far one machine may lie from `rates`, with a factor for each CPU kernel in use."""
    priors = {
        c.name: Prior(
            rates[c.name],
            max(log(c.high / c.low) / 4, _LEAST_SIGMA),
            c.low / _BEYOND_BOUNDS,
            c.high * _BEYOND_BOUNDS,
        )
        for c in constants()
    }
    kernels = {name for layout in layouts for name in table_of(layout.setup.model).type_names}
    for kernel in sorted(kernels | {"flash_attention", "plain_attention"}):
        for test in _TESTS:
            name = type_factor_name(kernel, test)
            sigma = _TYPE_SIGMA if kernel in kernels else _ATTENTION_SIGMA
            priors[name] = Prior(rates.get(name, 1.0), sigma, 0.02, 50.0)
    return priors


def calibrated(runs: Runs) -> Predictor:
    if not runs:
        return Predictor()
    priors = machine_priors(shipped().rates, [layout for layout, _ in runs])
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
            for layout, points in runs
        ]
        posterior = fit(data, priors, start=posterior)
    tests = frozenset(point.probe.test for _, points in runs for point in points)
    return _with_leftovers(Predictor(posterior, tests, len(runs)), runs)


def _with_leftovers(predictor: Predictor, runs: Runs) -> Predictor:
    leftovers: dict[Hashable, dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
    wild_runs = 0
    for layout, points in runs:
        timing = Timing(layout, predictor.rates)
        errors = [log(p.tps * timing.seconds(p.probe) / p.probe.tokens) for p in points]
        wild_runs += median(map(abs, errors)) > _WILD
        for point, error in zip(points, errors, strict=True):
            if abs(error) <= _WILD:
                leftovers[_curve_key(layout, point.probe)][_position(point.probe)].append(error)
    curves = {
        key: (sorted(by_depth), [median(by_depth[depth]) for depth in sorted(by_depth)])
        for key, by_depth in leftovers.items()
    }
    return replace(predictor, curves=curves, wild_runs=wild_runs)


def _position(probe: Probe) -> float:
    return probe.depth + probe.tokens / 2


def _curve_key(layout: Layout, probe: Probe) -> Hashable:
    """The same work in the same places, with the same settings wherever they bear on it."""
    placement, settings = layout.placement, _in_effect(layout, probe)
    affected = {probe.test} if probe.sequences == 1 else set(_TESTS)  # several make a batch
    return (
        probe.test,
        probe.sequences,
        layout.setup.model.size_bytes,
        tuple(site.buffer for site in placement.sites),
        placement.tensor_places,
        placement.layer_places,
        tuple(getattr(settings, row.name) for row in SETTINGS if affected & {*row.affects}),
        passed_speed_levers(settings),
    )


def _in_effect(layout: Layout, probe: Probe) -> Settings:
    """With defaults and limits applied, so that two spellings of one run are equal."""
    settings = layout.settings
    uses_scratch = has_latent_cache(layout.setup.model) or not layout.flash
    return replace(
        settings,
        flash_attention=layout.flash,
        threads=layout.threads,
        batch_threads=layout.batch_threads,
        experts_used=layout.experts_used,
        ubatch=min(settings.micro_batch, probe.tokens),
        batch=min(settings.batch, probe.tokens) if len(layout.placement.sites) > 1 else 0,
        attention_scratch_mib=settings.attention_scratch_mib if uses_scratch else 0,
    )
