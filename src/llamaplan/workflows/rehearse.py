"""Measure a model without its weights: a slice on the real engine, scaled up."""

from dataclasses import replace
from math import exp, hypot, sqrt
from statistics import median

from llamaplan.basics.progress import Progress, Update, silent
from llamaplan.basics.sizes import GIB, short_tokens
from llamaplan.calibration.local import SIGMAS_IN_80_PERCENT, Predictor
from llamaplan.calibration.slices import Slice, choose_slice
from llamaplan.cost import Layout, Setup, Timing, express, resolve
from llamaplan.cost.time.uncertainty import with_levers
from llamaplan.domain import (
    CodedWarning,
    DoesNotFitError,
    EngineError,
    Machine,
    Point,
    Prediction,
    Probe,
    Rate,
    Request,
    Run,
    Settings,
    Speed,
    Warn,
    Workload,
)
from llamaplan.engine import EngineRunner, exclusive_scratch
from llamaplan.engine.durations import (
    affordable,
    all_probes,
    load_seconds,
    longest_and_shortest,
    most_seconds,
    run_seconds,
)
from llamaplan.planning import plan_with_levers
from llamaplan.workflows.results import saving
from llamaplan.workflows.support.arguments import EngineLike, ModelLike, WorkloadLike, as_workload
from llamaplan.workflows.support.given_flags import (
    FlagsLike,
    GivenFlags,
    read_flags,
    with_companions,
)
from llamaplan.workflows.support.measuring import (
    files_to_run,
    record,
    slice_room_bytes,
    stand_in_draft_warnings,
    warn_beforehand,
)
from llamaplan.workflows.support.plan_tasks import task_for
from llamaplan.workflows.support.predictions import prediction_of, with_speed
from llamaplan.workflows.support.predictors import predictor_for
from llamaplan.workflows.support.requests import request_for, with_workload
from llamaplan.workflows.support.setups import setup_for_running

_REPETITIONS, _MOST_REPETITIONS = 3, 12
_MEASURING_S = 75.0  # what lengths that the user leaves open are cut to
_REPEATING_S = 40.0  # short runs are repeated more, since a noisy machine needs the samples
# What a slice cannot show, in log speed: a part for any slice, and one for a thin one.
_SLICE_ERROR, _THIN_SLICE_ERROR, _FEWER_EXPERTS_ERROR = 0.05, 0.2, 0.12


def rehearse(
    model: ModelLike,
    flags: FlagsLike = (),
    *,
    machine: Machine | None = None,
    engine: EngineLike = None,
    workload: WorkloadLike = None,
    install: bool = True,
    progress: Progress = silent,
) -> Prediction:
    """With the given flags, or else a plan; where nothing fits, on the CPU alone."""
    setup = setup_for_running(model, machine, engine, install=install, progress=progress)
    setup, given = with_companions(setup, read_flags(flags, setup.build))
    workload, predictor = as_workload(workload), predictor_for(setup)
    layout, unplanned = _layout(setup, given, predictor, workload)
    with exclusive_scratch(progress) as scratch:
        piece = choose_slice(
            layout.setup.model, slice_room_bytes(scratch, setup.machine.ram.size_gib)
        )
        piece = piece.with_drafts_of(layout)
        small = piece.layout(layout)
        warnings = warn_beforehand([small], progress)
        runner = EngineRunner(files_to_run([small.setup], scratch, progress, stand_in=True))
        timing = Timing(small, predictor.rates)
        wanted = request_for(layout, workload)
        request, run = _measure(runner, timing, wanted, workload, progress)
    with saving(warnings):
        record(small, run, "rehearse", stand_in=True)
        predictor_for(setup)  # fitted now, so that the next plan is quick
    prediction = prediction_of(layout, request, predictor)
    points = {
        (p.probe.test, p.probe.depth): piece.scaled(layout, predictor.rates, p) for p in run.points
    }
    whole = Timing(layout, predictor.rates)
    speed = tuple(
        Speed(
            row.depth,
            _rate(points["pp", row.depth], piece, whole),
            replace(_rate(points["tg", row.depth], piece, whole), ceiling=row.tg.ceiling),
        )
        for row in prediction.speed
    )
    warnings = [
        *unplanned,
        *given.warnings,
        *warnings,
        *stand_in_draft_warnings(layout, small),
        *prediction.warnings,
    ]
    return replace(
        with_speed(prediction, speed),
        warnings=tuple(dict.fromkeys(warnings)),
        notes=(*_notes(piece, wanted, request, len(run.points[0].samples_tps)), *prediction.notes),
    )


def _layout(
    setup: Setup, given: GivenFlags, predictor: Predictor, workload: Workload
) -> tuple[Layout, list[CodedWarning]]:
    settings = given.flags.settings
    if given.flags.given:
        setup = predictor.with_text(setup, settings, workload)
        return resolve(setup, with_workload(settings, workload)), []
    task = task_for(setup, predictor, given.flags, workload, "request")
    try:
        return plan_with_levers(task).layout, []
    except DoesNotFitError as error:
        on_cpu = Settings(
            context=task.request.context,
            slots=workload.users,
            devices=(),
            threads=setup.machine.cpu.performance_cores or None,
            flash_attention=True,
        )
        layout = resolve(setup, on_cpu)
        return replace(layout, settings=express(layout)), [Warn.REHEARSED_ON_CPU(problem=error)]


def _measure(
    runner: EngineRunner, timing: Timing, wanted: Request, workload: Workload, progress: Progress
) -> tuple[Request, Run]:
    """A short pilot shows how fast the slice really is, and so how long the real runs can be."""
    load_s = load_seconds(timing.layout.setup.model.size_bytes)

    def run(probes: list[Probe], repetitions: int, expected_s: float) -> Run:
        ran = runner.measure(timing.layout, probes, repetitions, most_seconds(expected_s))
        if not ran.ok:
            raise EngineError(
                f"The slice would not run ({ran.cause}). "
                "Check that this engine knows the model's architecture and takes these flags."
            )
        return ran

    capped, shortest = longest_and_shortest(wanted)
    progress(Update("A first short run of the slice"))
    pilot = run(all_probes(shortest), 1, load_s + run_seconds(timing.seconds, all_probes(shortest)))
    slowness = {
        p.probe.test: p.probe.tokens / p.tps / timing.seconds(p.probe) for p in pilot.points
    }

    def seconds(probe: Probe) -> float:
        return timing.seconds(probe) * slowness[probe.test]

    short = affordable(wanted, seconds, _MEASURING_S, _REPETITIONS)
    request = replace(
        wanted,
        prompt_tokens=workload.prompt_tokens or short.prompt_tokens,
        depths=workload.depths or short.depths,
    )
    probes = all_probes(
        replace(request, output_tokens=min(capped.output_tokens, max(short.output_tokens, 32)))
    )
    repetitions = min(
        max(int(_REPEATING_S / sum(map(seconds, probes))), _REPETITIONS), _MOST_REPETITIONS
    )
    expected_s = load_s + run_seconds(seconds, probes, repetitions)
    progress(Update("Measuring the slice", seconds_left=expected_s))
    return request, run(probes, repetitions, expected_s)


def _rate(point: Point, piece: Slice, whole: Timing) -> Rate:
    tps = median(point.samples_tps)
    scatter = (point.sd_tps or 0) / tps / sqrt(len(point.samples_tps))
    thin = _THIN_SLICE_ERROR / len(piece.blocks)
    sigma = hypot(_SLICE_ERROR, thin, scatter, _FEWER_EXPERTS_ERROR if piece.expert_count else 0)
    width = exp(with_levers(SIGMAS_IN_80_PERCENT * sigma, whole, point.probe))
    return Rate(tps, tps / width, tps * width, "rehearsed")


def _notes(piece: Slice, wanted: Request, request: Request, repetitions: int) -> list[str]:
    experts = f" and {piece.expert_count} of their experts" if piece.expert_count else ""
    notes = [
        f"Rehearsed with random weights on {len(piece.blocks)} of {piece.whole.block_count} "
        f"blocks{experts} ({piece.model.size_bytes / GIB:.1f} GiB), {repetitions} repetitions."
    ]
    if request != wanted:
        notes.append(
            f"To save time, the prompt was {short_tokens(request.prompt_tokens)} tokens and the "
            f"depth {short_tokens(request.depth)}. Lengths given by --prompt and --depth are kept."
        )
    return notes
