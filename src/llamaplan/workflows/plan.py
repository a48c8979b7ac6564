"""The best settings by prediction, and the command."""

import tempfile
from bisect import bisect_left
from dataclasses import replace
from pathlib import Path

from llamaplan.basics.sizes import MIB, short_tokens
from llamaplan.calibration.local import Predictor
from llamaplan.cost import Layout, Setup, memory_of
from llamaplan.domain import (
    DoesNotFitError,
    EngineError,
    Goal,
    InputError,
    Machine,
    Prediction,
    Workload,
)
from llamaplan.engine import can_dry_run, dry_run
from llamaplan.flags import Flags
from llamaplan.model import catalogue_names, write_stand_in
from llamaplan.model.catalogue import catalogue_quants, load_from_catalogue
from llamaplan.planning import Brief, Plan, Space, best_plan, largest_context, reasons_for
from llamaplan.planning.brief import DEFAULT_MARGIN_MIB
from llamaplan.planning.planner import anything_fits
from llamaplan.workflows.given_flags import FlagsLike, read_flags
from llamaplan.workflows.predictions import prediction_of
from llamaplan.workflows.predictors import predictor_for
from llamaplan.workflows.setups import EngineLike, ModelLike, setup_for_predicting, with_companions

DEFAULT_CONTEXT = 32768
CACHE_TYPES = ("f16", "q8_0", "q4_0")  # the pairs that every GPU build has kernels for
_GOALS = ("request", "pp", "tg", "context")


def plan(
    model: ModelLike,
    flags: FlagsLike = (),
    *,
    machine: Machine | None = None,
    engine: EngineLike = None,
    workload: Workload | None = None,
    goal: Goal = "request",
    lowest_kv: str = "q8_0",
    margin_mib: int = DEFAULT_MARGIN_MIB,
) -> Prediction:
    """Placement and flags, chosen together. `flags` are held fixed.

    Raises DoesNotFitError when nothing fits. On this machine, with an engine, the answer is
    checked by the engine's own dry run.
    """
    setup = setup_for_predicting(model, machine, engine)
    given = read_flags(flags, setup.build)
    setup, missing = with_companions(setup, given.flags.settings)
    predictor = predictor_for(setup)
    brief = brief_for(setup, predictor, given.flags, workload, goal, lowest_kv, margin_mib)
    found, checked = checked_plan(brief)
    prediction = told(found, predictor)
    return replace(
        prediction,
        warnings=(*given.warnings, *missing, *prediction.warnings),
        notes=(*checked, *_remote_notes(found), *prediction.notes),
    )


def told(found: Plan, predictor: Predictor) -> Prediction:
    prediction = prediction_of(found.layout, found.space.brief.request, predictor)
    return replace(prediction, reasons=reasons_for(found))


def brief_for(
    setup: Setup,
    predictor: Predictor,
    flags: Flags,
    workload: Workload | None,
    goal: Goal,
    lowest_kv: str = "q8_0",
    margin_mib: int = DEFAULT_MARGIN_MIB,
) -> Brief:
    workload = workload or Workload()
    if goal not in _GOALS:
        raise InputError(f"'{goal}' is not a goal. Choose {', '.join(_GOALS)}.")
    if lowest_kv.lower() not in CACHE_TYPES:
        raise InputError(
            f"'{lowest_kv}' is not a KV type to plan with. Choose {', '.join(CACHE_TYPES)}."
        )
    if margin_mib < 0:
        raise InputError("The VRAM margin cannot be negative. Give 0 MiB or more.")
    trained = setup.model.context_length
    stated = flags.settings.context or workload.context
    if stated and workload.stated_cells > stated + (workload.output_tokens or 0):
        raise InputError(
            f"The prompt and depth need more than the context of {short_tokens(stated)} tokens. "
            "Raise --ctx, or lower --prompt or --depth."
        )
    roomy = 1 << (workload.stated_cells * 5 // 4).bit_length()
    context = stated or (
        trained if goal == "context" else min(max(DEFAULT_CONTEXT, roomy), trained)
    )
    allowed = CACHE_TYPES[: CACHE_TYPES.index(lowest_kv.lower()) + 1]
    # A quantized row is whole blocks of 32 values.
    whole = all(
        layer.key_length % 32 == layer.value_length % 32 == 0 for layer in setup.model.layers
    )
    brief = Brief(
        setup,
        workload.within(context),
        predictor.rates,
        goal,
        flags.settings,
        flags.given,
        allowed if whole else allowed[:1],
        margin_mib,
    )
    if goal == "context":
        brief = replace(brief, request=workload.within(largest_context(brief, context) or 256))
    return brief


def checked_plan(brief: Brief) -> tuple[Plan, list[str]]:
    """Planned again with a wider margin if the engine's dry run needs more than was counted."""
    try:
        found = best_plan(Space(brief))
    except DoesNotFitError as error:
        raise DoesNotFitError(f"{error}{_smaller_quant(brief)}") from None
    setup = brief.setup
    is_remote = bool(found.layout.settings.rpc_servers)  # planning reaches no other host
    # ik's dry run really allocates, which is worth its time only where a GPU can overflow.
    is_needless = setup.build.is_ik and not found.layout.placement.sites
    if not setup.machine.is_local or not can_dry_run(setup.build) or is_remote or is_needless:
        return found, []
    try:
        excess_mib = dry_run_excess_mib(found.layout)
        if excess_mib > brief.margin_mib / 4:
            found = best_plan(Space(replace(brief, margin_mib=brief.margin_mib + excess_mib)))
            return found, [
                f"The engine's dry run needs {excess_mib:.0f} MiB more than predicted, so the "
                "plan leaves that much more free."
            ]
    except EngineError as error:
        return found, [f"The memory figures are not checked. {error}"]
    return found, ["The engine's dry run confirms that this fits."]


def dry_run_excess_mib(layout: Layout) -> float:
    """The most by which the engine's own count passes ours on any device."""
    model = layout.setup.model
    with tempfile.TemporaryDirectory(prefix="llamaplan-") as scratch:
        path = model.path or write_stand_in(model, Path(scratch) / "sparse.gguf", filled=False)
        theirs = {row.device: row for row in dry_run(layout.setup.build, path, layout.settings)}
    *gpus, host = memory_of(layout)
    excesses = [
        theirs[row.device].total_mib - row.weights_mib - row.context_mib - row.compute_mib
        for row in gpus
        if row.device in theirs
    ]
    # The host's compute buffer is left out: a build with BLAS reports it twice.
    on_host = theirs[host.device].weights_mib + theirs[host.device].context_mib
    return max([*excesses, on_host - host.weights_mib - host.context_mib - host.spare_mib, 0.0])


def _smaller_quant(brief: Brief) -> str:
    """From the catalogue alone: a Hub repo would cost a download of every header."""
    setup, machine = brief.setup, brief.setup.machine
    if setup.model.type_source == "header" or setup.model.name not in catalogue_names():
        return ""
    quants = catalogue_quants(setup.model.name)
    all_memory_mib = machine.ram.size_gib * 1024 + sum(gpu.memory_mib for gpu in machine.gpus)
    most_bytes = min(all_memory_mib * MIB, setup.model.size_bytes)
    count = bisect_left(
        quants, most_bytes, key=lambda q: load_from_catalogue(setup.model.name, q).size_bytes
    )
    for quant in reversed(quants[:count]):
        smaller = load_from_catalogue(setup.model.name, quant)
        foreign = smaller.mainline_only_types if setup.build.is_ik else smaller.ik_only_types
        if not foreign and anything_fits(replace(brief, setup=replace(setup, model=smaller))):
            return f" The largest quant that fits as it is: {smaller.label}."
    return ""


def _remote_notes(found: Plan) -> list[str]:
    brief = found.space.brief
    machine = brief.setup.machine
    if not any(gpu.address for gpu in machine.gpus) or brief.held.rpc_servers:
        return []
    if not found.layout.settings.rpc_servers:
        return ["The extra host does not help: this plan is faster without it."]
    alone = replace(machine, gpus=tuple(gpu for gpu in machine.gpus if not gpu.address))
    try:
        without = best_plan(Space(replace(brief, setup=replace(brief.setup, machine=alone))))
    except DoesNotFitError:
        return ["The extra host helps: without it, the model does not fit."]
    gain = without.space.cost(without.layout) / found.space.cost(found.layout)
    return [f"The extra host helps: {gain:.2f}x the predicted speed of this host alone."]
