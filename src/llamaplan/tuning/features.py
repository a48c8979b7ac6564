"""A setting as numbers: what the cost model may have wrong, and what it may not know at all."""

from collections.abc import Hashable, Iterator
from functools import cache

import numpy as np

from llamaplan.calibration.fitting import Vector, log_speeds, rate_arrays
from llamaplan.cost import Timing
from llamaplan.cost.table import as_places, table_of
from llamaplan.dialects.render import rows_for
from llamaplan.domain import Build, Probe, Test
from llamaplan.tuning.candidates import Candidate, CandidatePool

PARTICLES = 96
_EFFECTS = 96  # room for the effects of single choices
WIDTH = PARTICLES + _EFFECTS
_CONSTANT_SIGMA = 0.4  # how far each constant may be off on this machine, in logs

Effect = tuple[Hashable, float]  # a choice, and how much it may matter beyond the cost model


class Features:
    """A row is the log time under each of many plausible sets of constants, less their mean,
    then the choices made. A linear model on such rows recalibrates the cost model."""

    def __init__(self, pool: CandidatePool) -> None:
        self._pool = pool
        self._columns: dict[Hashable, int] = {}
        self._rows: dict[Hashable, tuple[float, Vector]] = {}
        self._by_candidate: dict[tuple[Candidate, Probe], tuple[float, Vector]] = {}
        self._ensembles = []
        for space in pool.spaces:
            rates = space.task.rates
            draws = np.random.default_rng(0).normal(
                0, _CONSTANT_SIGMA, (len(rates), PARTICLES // 2)
            )
            values = np.log(list(rates.values()))[:, None] + np.hstack([draws, -draws])
            self._ensembles.append(rate_arrays(list(rates), values))

    def of(self, candidate: Candidate, probe: Probe) -> tuple[float, Vector]:
        """The expected log seconds per token, and the row."""
        if (candidate, probe) not in self._by_candidate:
            effects = tuple(self._effects(candidate, probe))
            key = (probe, effects, candidate.layout.placement.tensor_places)
            if key not in self._rows:
                self._rows[key] = self._row(candidate, probe, effects)
            self._by_candidate[candidate, probe] = self._rows[key]
        return self._by_candidate[candidate, probe]

    def _row(
        self, candidate: Candidate, probe: Probe, effects: tuple[Effect, ...]
    ) -> tuple[float, Vector]:
        times = -log_speeds(Timing(candidate.layout, self._ensembles[candidate.engine]), [probe])[0]
        row = np.zeros(WIDTH)
        row[:PARTICLES] = (times - times.mean()) / np.sqrt(PARTICLES)
        for choice, sigma in effects:
            row[PARTICLES + self._columns.setdefault(choice, len(self._columns) % _EFFECTS)] = sigma
        return float(times.mean()), row

    def _effects(self, candidate: Candidate, probe: Probe) -> Iterator[Effect]:
        """Everything but the placement that can change this probe's time."""
        layout, s = candidate.layout, candidate.layout.settings
        placement, table = layout.placement, table_of(layout.setup.model)
        yield ("engine", candidate.engine), 0.4
        yield ("attention", candidate.engine, layout.flash, s.cache_type_k, s.cache_type_v), 0.1
        yield ("devices", tuple(site.buffer for site in placement.sites), s.kv_offload), 0.04
        for name, sigma in _unknown_effects(layout.setup.build):
            yield (name, getattr(s, name)), sigma
        if probe.test == "pp":
            size = min(s.micro_batch, probe.tokens)
            yield ("ubatch", size), 0.025
            yield ("batches", min(s.batch, probe.tokens) > max(size, 2048)), 0.01
        if (as_places(placement.tensor_places)[~table.is_input] == placement.host).any():
            yield from self._host_effects(candidate, probe.test)

    def _host_effects(self, candidate: Candidate, test: Test) -> Iterator[Effect]:
        layout, s = candidate.layout, candidate.layout.settings
        threads = layout.threads if test == "tg" else layout.batch_threads
        yield ("threads", threads), 0.02
        # A step for each count offered, so that one run past a cliff speaks for all beyond it.
        for knob in self._pool.spaces[candidate.engine].knobs:
            if knob.name == ("threads" if test == "tg" else "batch_threads"):
                yield from ((("over", count), 0.08) for count in knob.values if threads > count)
        yield ("numa", s.numa), 0.08
        yield ("load", s.load_mode), 0.015
        yield ("repack", candidate.engine, s.repack, s.pinned_host), 0.03
        if test == "pp" and layout.placement.sites:
            yield ("streaming", s.streaming, s.stream_min_tokens), 0.04


@cache
def _unknown_effects(build: Build) -> list[tuple[str, float]]:
    """Of the settings on which the cost model has no opinion."""
    searched = {row.name: row.searched for row in rows_for(build) if row.searched}
    names = sorted(searched, key=lambda name: searched[name].rank)
    return [
        (name, searched[name].unknown_effect) for name in names if searched[name].unknown_effect
    ]
