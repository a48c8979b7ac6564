"""The experiments that people publish: quants, lengths, depths and grids of flags."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from llamaplan.basics.arguments import one_or_many
from llamaplan.basics.progress import Progress, silent
from llamaplan.calibration.local import Predictor
from llamaplan.cost import Setup, Timing, resolve
from llamaplan.dialects import Flags
from llamaplan.domain import (
    CodedWarning,
    EngineError,
    InputError,
    Machine,
    Settings,
    Sweep,
    Warn,
    Workload,
)
from llamaplan.engine import EngineRunner, exclusive_scratch
from llamaplan.engine.drafted_runs import as_stand_in_drafts
from llamaplan.engine.server_bench import needs_real_text
from llamaplan.planning.draft_files import without_lacking_mtp
from llamaplan.workflows.results import kept, saving
from llamaplan.workflows.support.arguments import EngineLike, ModelLike, as_model
from llamaplan.workflows.support.bench_turns import SeriesRuns, run_in_turns, series_of
from llamaplan.workflows.support.experiment import (
    Experiment,
    clamp_warnings,
    grid_points,
    probes_of,
    with_room,
)
from llamaplan.workflows.support.given_flags import FlagsLike, GivenFlags, with_companions
from llamaplan.workflows.support.loadable import check_loadable
from llamaplan.workflows.support.measuring import (
    files_to_run,
    record,
    require_weights,
    stand_in_draft_warnings,
    warn_beforehand,
)
from llamaplan.workflows.support.predictors import predictor_for, set_aside_warning
from llamaplan.workflows.support.setups import setup_for_running


def bench(
    models: ModelLike | Sequence[ModelLike],
    flags: FlagsLike = (),
    *,
    experiment: Experiment | None = None,
    machine: Machine | None = None,
    engine: EngineLike = None,
    stand_in: bool = False,
    install: bool = True,
    progress: Progress = silent,
) -> Sweep:
    """Each model with each point of the grid, in turns. Ctrl-C returns what has been measured."""
    wanted = experiment or Experiment()
    loaded = [as_model(name) for name in one_or_many(models)]
    for model in loaded:
        require_weights(model, stand_in=stand_in)
    if not loaded or wanted.repetitions < 1:
        raise InputError("A benchmark needs a model, and at least 1 repetition.")
    first = setup_for_running(loaded[0], machine, engine, install=install, progress=progress)
    for model in loaded:
        check_loadable(model, first.build)
    variants, warnings = grid_points(first, flags, wanted, len(loaded))
    probes = probes_of(wanted, max(settings.micro_batch for _, settings in variants))
    warnings += clamp_warnings(variants, probes)
    predictor, pairs = predictor_for(first), []
    rates, workload = predictor.rates, Workload(acceptance=wanted.acceptance)
    for model, (label, settings) in product(loaded, variants):
        setup, settings = _with_drafts(replace(first, model=model), settings, warnings)
        name = f"{model.label} {label}".strip() if len(loaded) > 1 or not label else label
        setup = predictor.with_text(setup, settings, workload)
        pairs.append((name, setup, with_room(settings, probes, wanted.context)))
    with exclusive_scratch(progress) as scratch:
        warnings += warn_beforehand(
            [resolve(setup, settings) for _, setup, settings in pairs], progress
        )
        runner = EngineRunner(
            files_to_run([setup for _, setup, _ in pairs], scratch, progress, stand_in=stand_in)
        )
        layouts = [(label, runner.resolve(setup, settings)) for label, setup, settings in pairs]
        entries = [SeriesRuns(label, layout, Timing(layout, rates)) for label, layout in layouts]
        for _, layout in layouts if stand_in else ():
            warnings += stand_in_draft_warnings(layout, as_stand_in_drafts(layout, runner.files))
        runner.keep_alike([layout for _, layout in layouts], probes)
        try:
            for entry, run in run_in_turns(runner, entries, probes, wanted.repetitions, progress):
                with saving(warnings):
                    entry.ids.append(record(entry.layout, run, "bench", stand_in=stand_in))
        except KeyboardInterrupt:
            warnings.append(Warn.INTERRUPTED())
            if not any(entry.runs for entry in entries):
                raise
    if not any(run.ok for entry in entries for run in entry.runs):
        cause = entries[0].runs[0].cause
        raise EngineError(
            f"The benchmark failed ({cause}). Check the flags with `llamaplan predict`."
        )
    series = tuple(series_of(entry, probes, stand_in) for entry in entries)
    warnings += _server_warnings(entries)
    with saving(warnings):
        warnings += _calibration_warnings(entries, predictor, predictor_for(first))
    sweep = Sweep(
        first.machine, first.build, series, wanted.repetitions, tuple(dict.fromkeys(warnings))
    )
    return kept(sweep)


def _with_drafts(
    setup: Setup, settings: Settings, warnings: list[CodedWarning]
) -> tuple[Setup, Settings]:
    flags = Flags(replace(settings, mmproj=None), frozenset())  # no projector is measured
    setup, given = with_companions(setup, GivenFlags(flags))
    warnings += given.warnings
    return setup, without_lacking_mtp(setup, settings)


def _server_warnings(entries: list[SeriesRuns]) -> list[CodedWarning]:
    """Several users and drafts are always measured in the server, as the views say."""
    if any(needs_real_text(entry.layout) for entry in entries):
        return []
    labels = [
        entry.label
        for entry in entries
        for run in entry.runs
        if run.in_server and run.ok and all(point.probe.sequences == 1 for point in run.points)
    ]
    return [Warn.MEASURED_IN_SERVER(label=label) for label in labels]


def _calibration_warnings(
    entries: list[SeriesRuns], before: Predictor, after: Predictor
) -> Iterator[CodedWarning]:
    for entry in entries:
        name = f"The run of {entry.label}"
        named = (set_aside_warning(after, run_id, name) for run_id in entry.ids)
        if warning := next(filter(None, named), None):
            yield warning
        elif entry.ids and not entry.layout.speculates:
            points = [point for run in entry.runs for point in run.points]
            if gap := before.gap(entry.layout, points):
                yield Warn.OWN_RUN_FAR(run=name, gap=gap, ids=" ".join(entry.ids))
