"""The user's wishes, checked and settled into a planner's task."""

from dataclasses import replace

from llamaplan.basics.sizes import short_tokens
from llamaplan.calibration.local import Predictor
from llamaplan.cost import Setup
from llamaplan.dialects import Flags
from llamaplan.domain import Goal, InputError, Request, Settings, Workload
from llamaplan.planning import PlanTask, largest_context
from llamaplan.planning.task import DEFAULT_MARGIN_MIB
from llamaplan.workflows.support.arguments import WorkloadLike, as_workload

DEFAULT_CONTEXT = 32768
CACHE_TYPES = ("f16", "q8_0", "q4_0")  # the pairs that every GPU build has kernels for
_GOALS = ("request", "pp", "tg", "context")


def task_for(
    setup: Setup,
    predictor: Predictor,
    flags: Flags,
    workload: WorkloadLike,
    goal: Goal,
    lowest_kv: str = "q8_0",
    margin_mib: int = DEFAULT_MARGIN_MIB,
) -> PlanTask:
    workload, held = as_workload(workload), flags.settings
    if goal not in _GOALS:
        raise InputError(f"'{goal}' is not a goal. Choose {', '.join(_GOALS)}.")
    if margin_mib < 0:
        raise InputError("The VRAM margin cannot be negative. Give 0 MiB or more.")
    if "fit_margin_mib" in flags.given:
        margin_mib = max(held.fit_margin_mib)
    # One cache type alone would make a pair that GPUs have no fast kernel for.
    if (
        flags.given & {"cache_type_k", "cache_type_v"} == {"cache_type_k"}
        and held.flash_attention is not False
    ):
        held = replace(held, cache_type_v=held.cache_type_k)
    elif flags.given & {"cache_type_k", "cache_type_v"} == {"cache_type_v"}:
        held = replace(held, cache_type_k=held.cache_type_v)
    context = _context(setup, held, workload, goal)
    request, cache_types = _request(workload, held, context), _cache_types(setup, lowest_kv)
    task = PlanTask(
        setup, request, predictor.rates, goal, held, flags.given, cache_types, margin_mib
    )
    if goal != "context":
        return task
    context = largest_context(task, context) or 256
    # Whoever wants a long context means to fill it.
    deep = replace(workload, depths=workload.depths or (0, context // (held.slots or 1) // 2))
    return replace(task, request=_request(deep, held, context))


def _context(setup: Setup, held: Settings, workload: Workload, goal: Goal) -> int:
    trained = setup.model.context_length
    own = trained if held.context == 0 else held.context
    if own and workload.context and own != workload.context:
        raise InputError(f"--ctx {workload.context} and -c {own} disagree. Give one of them.")
    stated = own or workload.context
    lengths = (workload.prompt_tokens or 0) + (workload.output_tokens or 0)
    if stated and max((lengths, *workload.depths)) > stated:
        raise InputError(
            f"The prompt, output or depth needs more than the context of {short_tokens(stated)} "
            "tokens. Raise --ctx, or lower them."
        )
    roomy = 1 << (workload.stated_cells * 5 // 4).bit_length()
    return stated or (trained if goal == "context" else min(max(DEFAULT_CONTEXT, roomy), trained))


def _request(workload: Workload, held: Settings, context: int) -> Request:
    """It must fit in one slot."""
    slots = 1 if held.unified_kv else held.slots or 1
    return replace(workload.within(max(context // slots, 1)), context=context)


def _cache_types(setup: Setup, lowest: str) -> tuple[str, ...]:
    if lowest.lower() not in CACHE_TYPES:
        raise InputError(
            f"'{lowest}' is not a KV type to plan with. Choose {', '.join(CACHE_TYPES)}."
        )
    # A quantized row is whole blocks of 32 values.
    layers = setup.model.layers
    is_whole = all(layer.key_length % 32 == layer.value_length % 32 == 0 for layer in layers)
    return CACHE_TYPES[: CACHE_TYPES.index(lowest.lower()) + 1 if is_whole else 1]
