"""The best settings by prediction, and the command."""

import tempfile
from bisect import bisect_left
from dataclasses import replace
from pathlib import Path

from llamaplan.basics.sizes import MIB
from llamaplan.calibration.local import Predictor
from llamaplan.cost import Layout, Setup, memory_of
from llamaplan.cost.splits import split_shares
from llamaplan.dialects.signs import unreadable_types
from llamaplan.domain import (
    HOST,
    DoesNotFitError,
    EngineError,
    Goal,
    InputError,
    Machine,
    Prediction,
)
from llamaplan.engine import can_dry_run, dry_run, tools_of
from llamaplan.model import write_stand_in
from llamaplan.model.catalogue.models import (
    catalogue_quants,
    is_from_catalogue,
    load_from_catalogue,
)
from llamaplan.planning import Plan, PlanTask, plan_with_levers
from llamaplan.planning.advice import machine_warnings
from llamaplan.planning.levers.trials import planned
from llamaplan.planning.planner import anything_fits
from llamaplan.planning.share import share_cure
from llamaplan.planning.task import DEFAULT_MARGIN_MIB
from llamaplan.workflows.support.arguments import EngineLike, ModelLike, WorkloadLike
from llamaplan.workflows.support.dry_runs import gpu_excesses_mib
from llamaplan.workflows.support.given_flags import (
    FlagsLike,
    own_model_words,
    read_flags,
    with_companions,
)
from llamaplan.workflows.support.loadable import is_loadable
from llamaplan.workflows.support.plan_tasks import task_for
from llamaplan.workflows.support.plans import loadable_plan, plan_prediction
from llamaplan.workflows.support.predictors import predictor_for
from llamaplan.workflows.support.setups import setup_for_predicting


def plan(
    model: ModelLike,
    flags: FlagsLike = (),
    *,
    machine: Machine | None = None,
    engine: EngineLike = None,
    workload: WorkloadLike = None,
    goal: Goal = "request",
    lowest_kv: str = "q8_0",
    margin_mib: int = DEFAULT_MARGIN_MIB,
    simple: bool = False,
) -> Prediction:
    """Placement and flags, chosen together. `flags` are held fixed. A `simple` plan has
    --n-cpu-moe and plain numbers alone.

    Raises DoesNotFitError when nothing fits. On this machine, with an engine, the answer is
    checked by the engine's own dry run.
    """
    setup = setup_for_predicting(model, machine, engine)
    return plan_for(
        setup, predictor_for(setup), flags, workload, goal, lowest_kv, margin_mib, simple=simple
    )


def plan_for(
    setup: Setup,
    predictor: Predictor,
    flags: FlagsLike,
    workload: WorkloadLike,
    goal: Goal,
    lowest_kv: str = "q8_0",
    margin_mib: int = DEFAULT_MARGIN_MIB,
    *,
    simple: bool = False,
) -> Prediction:
    setup, given = with_companions(setup, read_flags(flags, setup.build))
    task = task_for(setup, predictor, given.flags, workload, goal, lowest_kv, margin_mib)
    found, checked = checked_plan(replace(task, is_simple=simple))
    prediction = plan_prediction(found, predictor, own_model_words(setup, given))
    return replace(
        prediction,
        warnings=(*given.warnings, *prediction.warnings),
        notes=(*checked, *_remote_notes(found), *prediction.notes),
        plan_gain=_gain_over(found, task) if simple else None,
    )


def _gain_over(simple: Plan, task: PlanTask) -> float:
    return task.predicted_cost(simple.layout) / task.predicted_cost(plan_with_levers(task).layout)


def checked_plan(task: PlanTask) -> tuple[Plan, list[str]]:
    """Planned again with a wider margin if the engine's dry run needs more than was counted."""
    try:
        found = loadable_plan(task)
    except DoesNotFitError as error:
        doubts = "".join(f" {text}" for text in machine_warnings(task.setup.machine))
        raise DoesNotFitError(f"{error}{share_cure(task)}{_smaller_quant(task)}{doubts}") from None
    setup = task.setup
    is_remote = bool(found.layout.settings.rpc_servers)  # planning reaches no other host
    # A dry run that really allocates is worth its time only where a GPU can overflow.
    is_needless = tools_of(setup.build).DRY_RUN_ALLOCATES and not found.layout.placement.sites
    is_split = split_shares(found.layout) is not None  # a dry run counts those GPUs as one
    can_run = can_dry_run(setup.build) and is_loadable(setup.model, setup.build)
    if not setup.machine.is_local or not can_run or is_remote or is_needless or is_split:
        return found, []
    try:
        excess_mib = dry_run_excess_mib(found.layout)
        if excess_mib > task.margin_mib / 4:
            found = plan_with_levers(replace(task, margin_mib=task.margin_mib + excess_mib))
            return found, [
                f"The engine's dry run needs {excess_mib:.0f} MiB more than predicted, so the "
                "plan leaves that much more free."
            ]
    except (EngineError, InputError) as error:  # the second: no room for a stand-in
        return found, [f"The memory figures are not checked. {error}"]
    return found, ["The engine's dry run confirms that this fits."]


def dry_run_excess_mib(layout: Layout) -> float:
    """The most by which the engine's own count passes ours on any device."""
    model = layout.setup.model
    with tempfile.TemporaryDirectory(prefix="llamaplan-") as scratch:
        path = model.path or write_stand_in(model, Path(scratch) / "sparse.gguf", filled=False)
        theirs = {row.device: row for row in dry_run(layout.setup.build, path, layout.settings)}
    excesses = gpu_excesses_mib(layout, theirs).values()
    # The host's compute buffer is left out: a build with BLAS reports it twice.
    ours, on_host = memory_of(layout.as_bench()).host, theirs[HOST]
    more_mib = on_host.weights_mib + on_host.context_mib - ours.weights_mib - ours.context_mib
    return max([*excesses, more_mib - ours.paged_mib - memory_of(layout).host.spare_mib, 0.0])


def _smaller_quant(task: PlanTask) -> str:
    """From the catalogue alone: a Hub repo would cost a download of every header."""
    setup, machine = task.setup, task.setup.machine
    if not is_from_catalogue(setup.model):
        return ""
    quants = catalogue_quants(setup.model.name)
    all_memory_mib = machine.ram.size_gib * 1024 + sum(gpu.memory_mib for gpu in machine.gpus)
    most_bytes = min(all_memory_mib * MIB, setup.model.size_bytes)
    count = bisect_left(
        quants, most_bytes, key=lambda q: load_from_catalogue(setup.model.name, q).size_bytes
    )
    for quant in reversed(quants[:count]):
        smaller = load_from_catalogue(setup.model.name, quant)
        foreign = unreadable_types(smaller, setup.build.family)
        if not foreign and anything_fits(replace(task, setup=replace(setup, model=smaller))):
            return f" The largest quant that fits as it is: {smaller.label}."
    return ""


def _remote_notes(found: Plan) -> list[str]:
    task = found.space.task
    machine = task.setup.machine
    if not any(gpu.address for gpu in machine.gpus) or task.held.rpc_servers:
        return []
    if not found.layout.settings.rpc_servers:
        return ["The extra host does not help: this plan is faster without it."]
    alone = replace(machine, gpus=tuple(gpu for gpu in machine.gpus if not gpu.address))
    if (without := planned(task.on(alone))) is None:
        return ["The extra host helps: without it, the model does not fit."]
    gain = without.space.cost(without.layout) / found.space.cost(found.layout)
    if gain < 1.01:
        return [f"The extra host does not help: {gain:.2f}x the predicted speed without it."]
    return [f"The extra host helps: {gain:.2f}x the predicted speed of this host alone."]
