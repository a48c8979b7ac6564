"""The one way in which tuning, sweeps and rehearsals reach an engine."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from llamaplan.cost import Layout, express, resolve
from llamaplan.cost.resolve import has_own_placement, is_fitting
from llamaplan.cost.setup import Setup
from llamaplan.domain import Model, Probe, Run, Settings
from llamaplan.engine.bench import run_bench
from llamaplan.engine.dry_run import fitted_settings
from llamaplan.engine.locate import has_tool
from llamaplan.engine.sample_text import sample_text
from llamaplan.engine.server import check_in_server
from llamaplan.engine.sweep_bench import run_sweep_bench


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
        build, settings = layout.setup.build, express(layout)
        if settings.threads is not None:  # the server's 0 and -1 mean nothing to the benches
            settings = replace(settings, threads=layout.threads, batch_threads=layout.batch_threads)
        settings = replace(settings, flash_attention=layout.flash)
        # ik's llama-bench has no -dev, and no depth for prompts.
        deep = any(probe.test == "pp" and probe.depth for probe in probes)
        run = run_sweep_bench if build.is_ik and (deep or settings.devices) else run_bench
        path, sites = self.files[layout.setup.model], layout.placement.sites
        return run(build, path, settings, sites, probes, repetitions, limit_s)

    def verify(self, layout: Layout, prompt_tokens: int, limit_s: float) -> Run:
        setup, text = layout.setup, self.text or sample_text()
        path, sites = self.files[setup.model], layout.placement.sites
        return check_in_server(
            setup.build, path, layout.settings, sites, text, prompt_tokens, limit_s
        )

    def resolve(self, setup: Setup, settings: Settings) -> Layout:
        """As `cost.resolve`, but where --fit decides, the engine itself is asked."""
        layout = resolve(setup, settings)
        decides = is_fitting(setup, settings) and not has_own_placement(layout)
        if decides and layout.placement.sites and has_tool(setup.build, "llama-fit-params"):
            fitted = fitted_settings(setup.build, self.files[setup.model], settings)
            if fitted is not None:
                return Layout(setup, settings, resolve(setup, fitted).placement)
        return layout
