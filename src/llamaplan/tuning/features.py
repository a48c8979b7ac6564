"""A setting as numbers: what the cost model may have wrong, and what it may not know at all."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, get_args

import numpy as np

from llamaplan.calibration.fitting import Vector, rate_arrays
from llamaplan.calibration.slices import Slice
from llamaplan.cost import Layout, Timing
from llamaplan.cost.time.conversation import conversation_times
from llamaplan.cost.time.parts import TimePart
from llamaplan.dialects.drafting import KIND_WORDS
from llamaplan.dialects.settings_table import SETTINGS
from llamaplan.domain import Probe, Test
from llamaplan.tuning.candidates import Candidate, CandidatePool
from llamaplan.tuning.doubts import (
    BOTH,
    HOST_PARTS,
    conditions_of,
    is_for_cpu,
    is_for_host_weights,
    surprises_of,
    usual_effect,
)

_PARTICLES = 96
_CONSTANT_SIGMA = 0.4  # how far each constant may be off on this machine, in logs
_ENGINE_SIGMA, _OTHER_ENGINE_SIGMA = 0.3, 0.05  # of its speed, and of each choice on it
_SIGMAS_IN_RANGE = 2.56  # between an acceptance's low and high ends
_LEAST_ACCEPTANCE_EFFECT = 0.08
_PARTS: tuple[TimePart, ...] = get_args(TimePart)
_FIELDS = {test: [row.name for row in SETTINGS if test in row.affects] for test in BOTH}


class FeatureRow(NamedTuple):
    """A probe's log seconds per token are `expected`, plus `effects` times unknown weights."""

    expected: float
    effects: Vector


class _Predicted(NamedTuple):
    expected: float
    particles: Vector
    shares: Vector  # of each part in the time
    acceptance_effect: float


class Features:
    """A row's first effects are smooth: the log time under each of many plausible sets of
    constants, less their mean, and the choices made. Those after `smooth_count` are surprises."""

    def __init__(self, pool: CandidatePool) -> None:
        self._pool = pool
        knobs = [knob for space in pool.spaces for knob in space.knobs]
        by_condition = {c: knob for knob in knobs for c in conditions_of(knob)}
        self._conditions = list(by_condition)
        self._for_cpu = np.array([is_for_cpu(knob) for knob in by_condition.values()], dtype=bool)
        self._for_host = np.array([is_for_host_weights(k) for k in by_condition.values()], bool)
        effect = partial(usual_effect, has_devices=bool(pool.task.setup.machine.gpus))
        self._usual = {t: np.array([effect(k, t) for k in by_condition.values()]) for t in BOTH}
        self.surprises = list(dict.fromkeys(surprises_of(knobs)))
        self._surprise_conditions = np.array(
            [self._conditions.index(s.condition) if s.condition else -1 for s in self.surprises]
        )
        self._surprise_growths = {
            test: np.array(
                [
                    [
                        (s.factor - 1) * (test in s.tests and p in (s.parts or _PARTS))
                        for p in _PARTS
                    ]
                    for s in self.surprises
                ]
            )
            for test in BOTH
        }
        self._ensembles = []
        for space in pool.spaces:
            rates = space.task.rates
            shape = (len(rates), _PARTICLES // 2)
            draws = np.random.default_rng(0).normal(0, _CONSTANT_SIGMA, shape)
            values = np.log(list(rates.values()))[:, None] + np.hstack([draws, -draws])
            self._ensembles.append(rate_arrays(list(rates), values))
        self._predicted: dict[Hashable, _Predicted] = {}
        self._rereadings: dict[Hashable, float] = {}
        self._holding: dict[Candidate, Vector] = {}
        self._rows: dict[tuple[Candidate, Probe], FeatureRow] = {}
        width = len(self.of(pool.plans[0], pool.task.probes[0]).effects)
        self.smooth_count = width - len(self.surprises)
        # Where the cost model fits badly, each smooth effect is larger by this power of the misfit.
        self.misfit_powers = np.ones(self.smooth_count)
        self.misfit_powers[:_PARTICLES], self.misfit_powers[-len(KIND_WORDS) :] = 0.6, 0

    def of(self, candidate: Candidate, probe: Probe) -> FeatureRow:
        if (candidate, probe) not in self._rows:
            key = (probe, _timing_key(candidate, probe))
            if key not in self._predicted:
                self._predicted[key] = self._predict(candidate.engine, candidate.layout, probe)
            self._rows[candidate, probe] = self._row(candidate, probe.test, self._predicted[key])
        return self._rows[candidate, probe]

    def of_slice(self, candidate: Candidate, probe: Probe, piece: Slice) -> FeatureRow:
        """For a slice's speed that was scaled up. It shows only the parts that the slice has."""
        small, rates = piece.layout(candidate.layout), self._pool.task.rates
        own = self._predict(candidate.engine, small, probe)
        ratio = Timing(candidate.layout, rates).seconds(probe) / Timing(small, rates).seconds(probe)
        return self._row(candidate, probe.test, own._replace(expected=own.expected + np.log(ratio)))

    def rereading_factor(self, candidate: Candidate) -> float:
        """What checkpoints make of a turn's prompt time. No run shows it, so it is predicted."""
        task = self._pool.spaces[candidate.engine].task
        if not (task.request.opening_tokens and candidate.layout.checkpoint_bytes):
            return 1.0
        key = _timing_key(candidate, task.probes[0])
        if key not in self._rereadings:
            times = conversation_times(Timing(candidate.layout, task.rates), task.request)
            self._rereadings[key] = 1 + times.rereading_s / times.prompt_s
        return self._rereadings[key]

    def _predict(self, engine: int, layout: Layout, probe: Probe) -> _Predicted:
        timing = Timing(layout, self._ensembles[engine])
        parts = timing.parts(probe)
        seconds = np.asarray(sum(parts.values()))
        shares = np.zeros(len(_PARTS))
        for part, part_s in parts.items():
            shares[_PARTS.index(part)] = (part_s / seconds).sum() / _PARTICLES
        effect = 0.0
        if probe.test == "tg" and (drafts := timing.speculation):
            # Whatever was stated or measured before, this text is to show its own.
            _, low, high, _ = replace(layout.setup.text, stated=None).acceptance(
                drafts.drafting.leading_kind
            )
            slow_s, fast_s = (sum(drafts.parts(probe, chance).values()) for chance in (low, high))
            effect = abs(float(np.mean(np.log(slow_s / fast_s)))) / _SIGMAS_IN_RANGE
            effect = max(effect, _LEAST_ACCEPTANCE_EFFECT)
        logs = np.log(seconds / probe.tokens)
        return _Predicted(float(logs.mean()), logs - logs.mean(), shares, effect)

    def _row(self, candidate: Candidate, test: Test, predicted: _Predicted) -> FeatureRow:
        holding, drafts = self._holds(candidate), candidate.choices["drafts"]
        cpu_share = sum(predicted.shares[_PARTS.index(part)] for part in HOST_PARTS)
        choices = holding[:-1] * self._usual[test] * np.where(self._for_cpu, cpu_share**0.5, 1)
        choices[self._for_host] *= candidate.uses_cpu
        engines = np.arange(len(self._pool.spaces)) == candidate.engine
        own = [choices, engines * _ENGINE_SIGMA]
        if len(engines) > 1:
            own.append(
                np.outer(engines, holding[:-1] * (choices > 0)).ravel() * _OTHER_ENGINE_SIGMA
            )
        of_test = np.concatenate(own)
        kinds = [drafts is not None and drafts.kind == kind for kind in KIND_WORDS]
        effects = (
            predicted.particles / np.sqrt(_PARTICLES),
            *(of_test * (each == test) for each in BOTH),
            np.multiply(kinds, predicted.acceptance_effect),
            np.log1p(self._surprise_growths[test] @ predicted.shares)
            * holding[self._surprise_conditions],
        )
        return FeatureRow(predicted.expected, np.concatenate(effects, dtype=np.float32))

    def _holds(self, candidate: Candidate) -> Vector:
        """1 for each condition that holds, and a last 1 for the surprises that have none."""
        if candidate not in self._holding:
            holds = [condition.holds(candidate.choices) for condition in self._conditions]
            self._holding[candidate] = np.array([*holds, True], dtype=float)
        return self._holding[candidate]


def _timing_key(candidate: Candidate, probe: Probe) -> Hashable:
    """Equal for settings that the cost model gives the same time."""
    layout, settings = candidate.layout, candidate.layout.settings
    where = (candidate.engine, candidate.choices["devices"], layout.placement.tensor_places)
    if probe.test == "tg" and (settings.extra or layout.speculates or probe.sequences > 1):
        return (*where, settings)  # its steps may be batches, which go by the prompts' settings
    threads = layout.batch_threads if probe.test == "pp" else layout.threads
    values = (getattr(settings, name) for name in _FIELDS[probe.test])
    return (
        *where,
        layout.placement.layer_places,
        layout.is_pipelined,
        settings.extra,
        threads,
        *values,
    )
