"""The one way in which tuning, sweeps and rehearsals reach an engine."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from llamaplan.cost import Layout, express, resolve
from llamaplan.cost.placement.resolve import is_placed_by_fit
from llamaplan.cost.setup import Setup
from llamaplan.domain import Model, Probe, Run, Settings
from llamaplan.engine.families import tools_of
from llamaplan.engine.jobs import EngineJob
from llamaplan.engine.sample_text import sample_text
from llamaplan.engine.server import check_in_server


class Runner(Protocol):
    """A failure is returned, never raised. A run that passes `limit_s` is a time-out."""

    def measure(
        self, layout: Layout, probes: Sequence[Probe], repetitions: int, limit_s: float
    ) -> Run:
        """One point for each probe, in order."""

    def verify(self, layout: Layout, prompt_tokens: int, limit_s: float) -> Run:
        """Serve the layout's settings at their full context, and answer one prompt."""


class EngineRunner:
    def __init__(self, files: Mapping[Model, Path], text: str | None = None) -> None:
        self.files, self.text = files, text

    def measure(
        self, layout: Layout, probes: Sequence[Probe], repetitions: int, limit_s: float
    ) -> Run:
        settings = express(layout)
        if settings.threads is not None:  # the server's 0 and -1 mean nothing to the benches
            settings = replace(settings, threads=layout.threads, batch_threads=layout.batch_threads)
        settings = replace(settings, flash_attention=layout.flash)
        job = self._job(layout, settings, limit_s)
        return tools_of(job.build).measure(job, probes, repetitions)

    def verify(self, layout: Layout, prompt_tokens: int, limit_s: float) -> Run:
        job = self._job(layout, layout.settings, limit_s)
        return check_in_server(job, self.text or sample_text(), prompt_tokens)

    def resolve(self, setup: Setup, settings: Settings) -> Layout:
        """As `cost.resolve`, but where --fit decides, the engine itself is asked."""
        layout, build = resolve(setup, settings), setup.build
        if is_placed_by_fit(layout) and layout.placement.sites:
            fitted = tools_of(build).fitted_settings(build, self.files[setup.model], settings)
            if fitted is not None:
                return Layout(setup, settings, resolve(setup, fitted).placement)
        return layout

    def _job(self, layout: Layout, settings: Settings, limit_s: float) -> EngineJob:
        path = self.files[layout.setup.model]
        return EngineJob(layout.setup.build, path, settings, limit_s, layout.placement.sites)
