"""Memory and speed of given flags."""

from contextlib import suppress
from dataclasses import replace

from llamaplan.calibration.curves import FarSpeed
from llamaplan.calibration.local import Predictor
from llamaplan.cost import Layout, Setup, resolve
from llamaplan.dialects.drafting import DRAFTING_FLAGS
from llamaplan.dialects.expert_cache import EXPERT_CACHE_FLAGS
from llamaplan.domain import DoesNotFitError, InputError, Machine, Prediction, Request, Workload
from llamaplan.planning import plan_with_levers
from llamaplan.planning.rule_checks import rule_notes
from llamaplan.workflows.support.arguments import EngineLike, ModelLike, WorkloadLike, as_workload
from llamaplan.workflows.support.command_models import model_of
from llamaplan.workflows.support.given_flags import (
    FlagsLike,
    GivenFlags,
    own_model_words,
    peek_command,
    read_command,
    read_flags,
    with_companions,
)
from llamaplan.workflows.support.loadable import is_loadable
from llamaplan.workflows.support.plan_tasks import rival_task
from llamaplan.workflows.support.predictions import prediction_of
from llamaplan.workflows.support.predictors import predictor_for, predictor_on
from llamaplan.workflows.support.requests import context_warnings, request_for, with_workload
from llamaplan.workflows.support.setups import (
    engine_of_family,
    imported_builds,
    setup_for_predicting,
)


def predict(
    model: ModelLike | None = None,
    flags: FlagsLike = (),
    *,
    command: str | None = None,
    machine: Machine | None = None,
    engine: EngineLike = None,
    workload: WorkloadLike = None,
    entry: str | None = None,
    against_plan: bool = False,
) -> Prediction:
    """What llama-server would do with these flags, or with a whole pasted command.

    With a command, the model may be left out if its -m or -hf can be read, and the engine is
    the one that its flags belong to. What does not fit is an answer too: see `fits`.
    `entry` chooses among a launcher's several. `against_plan` also plans, for `plan_gain`.
    """
    setup, given = read_setup(model, flags, command, machine, engine, entry)
    prediction = predict_given(setup, given, workload)
    return (
        with_plan_gain(prediction, setup, given, as_workload(workload))
        if against_plan
        else prediction
    )


def read_setup(
    model: ModelLike | None,
    flags: FlagsLike,
    command: str | None,
    machine: Machine | None,
    engine: EngineLike,
    entry: str | None = None,
) -> tuple[Setup, GivenFlags]:
    if command is not None and flags:
        raise InputError("Both --command and flags after -- were given. Give one of them.")
    if command is None and entry is not None:
        raise InputError("--entry chooses from a launcher. Give one with --command.")
    pasted = None if command is None else peek_command(command, entry)
    engine = engine or engine_of_family(pasted.family if pasted else None, machine)
    setup = setup_for_predicting(model_of(model, pasted.flags if pasted else None), machine, engine)
    if command is None:
        return with_companions(setup, read_flags(flags, setup.build))
    return with_companions(setup, read_command(command, setup, entry))


def with_plan_gain(
    prediction: Prediction, setup: Setup, given: GivenFlags, workload: Workload
) -> Prediction:
    """Nothing is said of settings that do not load, or of a bench tool's."""
    if not prediction.fits or given.is_bench:
        return prediction
    predictor = predictor_for(setup)
    setup = predictor.with_text(setup, prediction.settings, workload)
    layout = resolve(setup, prediction.settings)
    try:
        best = plan_with_levers(
            rival_task(layout, given.flags, prediction.request, predictor, workload)
        )
    except (DoesNotFitError, InputError):
        return prediction
    task = best.space.task
    return replace(
        prediction, plan_gain=task.predicted_cost(layout) / task.predicted_cost(best.layout)
    )


def predict_given(
    setup: Setup, given: GivenFlags, workload: WorkloadLike, predictor: Predictor | None = None
) -> Prediction:
    workload = as_workload(workload)
    predictor = predictor or predictor_for(setup)
    settings = with_workload(given.flags.settings, workload)
    layout = resolve(predictor.with_text(setup, settings, workload), settings)
    if not (setup.build.has_version or predictor.is_carried_over):
        layout, predictor = _with_far_runs_build(layout, predictor, workload)
    request = request_for(layout, workload)
    far = _far_speed(layout, predictor, request)
    if far and not workload.depths:  # the rows then show what was measured
        request = replace(request, depths=(min(far.probe.depth, layout.deepest(request)),))
    prediction = prediction_of(layout, request, predictor, own_model_words(setup, given))
    return replace(
        prediction,
        warnings=(*given.warnings, *context_warnings(settings, workload), *prediction.warnings),
        notes=(*rule_notes(layout), *_extra_notes(layout), *prediction.notes),
    )


def _far_speed(layout: Layout, predictor: Predictor, request: Request) -> FarSpeed | None:
    prompt, output = request.probes_at(request.depth)
    return predictor.far_speed(layout, output) or predictor.far_speed(layout, prompt)


def _with_far_runs_build(
    layout: Layout, predictor: Predictor, workload: Workload
) -> tuple[Layout, Predictor]:
    """A far run chooses the build for its own settings alone."""
    setup = layout.setup
    for build in imported_builds(setup.machine, setup.build.family):
        own = predictor_on(setup.machine, build)
        if own.far_speeds and is_loadable(setup.model, build):
            with suppress(InputError):  # that build may name a device otherwise
                ran = resolve(replace(setup, build=build), layout.settings)
                if _far_speed(ran, own, request_for(ran, workload)):
                    return ran, own
    return layout, predictor


def _extra_notes(layout: Layout) -> list[str]:
    names = [word.partition("=")[0] for word in layout.settings.extra if word.startswith("-")]
    known = DRAFTING_FLAGS.union(EXPERT_CACHE_FLAGS)
    names = [name for name in names if not name[1:2].isdigit() and name not in known]
    note = f"Passed through, with no effect on the prediction: {' '.join(names)}."
    return [note] if names else []
