"""Measure this machine with small stand-ins, so that every later prediction is its own."""

import time
from dataclasses import replace
from functools import partial
from math import exp
from pathlib import Path

from llamaplan.basics.progress import Progress, Update, silent
from llamaplan.calibration.experiments import CalibrationTrial, trials_for
from llamaplan.calibration.local import Predictor
from llamaplan.calibration.results import Calibration, CalibrationReading
from llamaplan.cost import Layout, Setup, Timing, resolve, shipped
from llamaplan.domain import EngineError, Machine, Model, Probe, Run, Test, Warn
from llamaplan.engine import EngineRunner, exclusive_scratch
from llamaplan.engine.durations import affordable, all_probes
from llamaplan.workflows.support.arguments import EngineLike
from llamaplan.workflows.support.measuring import file_to_run, record, warn_beforehand
from llamaplan.workflows.support.predictors import predictor_for, set_aside_warning
from llamaplan.workflows.support.setups import check_can_run_on, runnable_build, this_machine

_REPETITIONS = 5
_TOKENS_SHARE = 0.7  # of a trial's time; writing and loading take the rest


def calibrate(
    *,
    machine: Machine | None = None,
    engine: EngineLike = None,
    budget_s: float = 120.0,
    install: bool = True,
    progress: Progress = silent,
) -> Calibration:
    """The runs go to the store, where `predict`, `plan` and `compare` find them."""
    check_can_run_on(machine)
    build = runnable_build(engine, install=install, progress=progress)
    machine = machine or this_machine(build)
    trials = list(trials_for(machine))
    layouts = [
        resolve(Setup(t.model, machine, build), replace(t.settings, context=t.request.context))
        for t in trials
    ]
    with exclusive_scratch(progress) as scratch:
        warnings = warn_beforehand(layouts, progress)
        started = time.monotonic()
        runs, ids = _run_all(trials, layouts, scratch, started + budget_s, progress)
    if not any(run.ok for run in runs):
        cause = f" ({runs[0].message})" if runs else ""
        raise EngineError(
            f"No calibration run ended well{cause}. Check the engine, or raise --budget."
        )
    warnings += [
        Warn.TRIAL_FAILED(purpose=t.purpose, cause=r.message)
        for t, r in zip(trials, runs, strict=False)
        if not r.ok
    ]
    if skipped := len(trials) - len(runs):
        warnings.append(Warn.TRIALS_SKIPPED(skipped=skipped, trials=len(trials)))
    predictor = predictor_for(layouts[0].setup)
    names = (f"The run '{trial.purpose}'" for trial in trials)
    warnings += filter(None, map(partial(set_aside_warning, predictor), ids, names))
    readings = [
        CalibrationReading(
            trial.purpose,
            point,
            _by_constants(Predictor(), layout, point.probe),
            _by_constants(predictor, layout, point.probe),
        )
        for trial, layout, run in zip(trials, layouts, runs, strict=False)
        for point in run.points
    ]
    return Calibration(machine, build, tuple(readings), time.monotonic() - started, tuple(warnings))


def _by_constants(predictor: Predictor, layout: Layout, probe: Probe) -> float:
    """Without the correction for measured settings, which would only repeat the measurement."""
    timing = Timing(layout, predictor.rates)
    return probe.tokens / timing.seconds(probe) * exp(predictor.level(timing, probe.test))


def _run_all(
    trials: list[CalibrationTrial],
    layouts: list[Layout],
    scratch: Path,
    deadline: float,
    progress: Progress,
) -> tuple[list[Run], list[str]]:
    """With the ids that they are stored under."""
    files: dict[Model, Path] = {}
    runner, runs, ids = EngineRunner(files), list[Run](), list[str]()
    slowness: dict[tuple[Test, bool], float] = {}  # of the CPU and of the GPU, as seen so far
    for index, (trial, layout) in enumerate(zip(trials, layouts, strict=True)):
        left_s = deadline - time.monotonic()
        if left_s <= 1:
            break
        progress(Update(trial.purpose, index / len(trials), left_s))
        if trial.model not in files:
            files[trial.model] = file_to_run(trial.model, scratch, silent, stand_in=True)
        timing, on_gpu = Timing(layout, shipped().rates), bool(layout.placement.sites)

        def seconds(probe: Probe, timing: Timing = timing, on_gpu: bool = on_gpu) -> float:
            return timing.seconds(probe) * slowness.get((probe.test, on_gpu), 1.5)

        share_s = left_s / (len(trials) - index)
        probes = all_probes(
            affordable(trial.request, seconds, share_s * _TOKENS_SHARE, _REPETITIONS)
        )
        runs.append(runner.measure(layout, probes, _REPETITIONS, min(4 * share_s + 10, left_s)))
        ids.append(record(layout, runs[-1], "calibrate", stand_in=True))
        for point in runs[-1].points:
            key, ratio = (
                (point.probe.test, on_gpu),
                point.probe.tokens / point.tps / timing.seconds(point.probe),
            )
            slowness[key] = (slowness.get(key, ratio) * ratio) ** 0.5
        if all(later.model is not trial.model for later in trials[index + 1 :]):
            files.pop(trial.model).unlink()
    return runs, ids
