"""The user's wishes, checked and settled into a planner's task."""

import shutil
from dataclasses import replace
from typing import get_args

from llamaplan.basics.sizes import short_tokens
from llamaplan.calibration.local import Predictor
from llamaplan.cost import Layout, Setup
from llamaplan.cost.placement.sites import sites_for
from llamaplan.dialects import Flags, flags_where
from llamaplan.dialects.binding import NUMACTL
from llamaplan.dialects.draft_spelling import without_drafts
from llamaplan.dialects.drafting import drafting_of
from llamaplan.domain import Goal, InputError, Machine, Request, Settings, Workload
from llamaplan.domain.tokens import MAX_TOKENS
from llamaplan.planning import PlanTask, largest_context
from llamaplan.planning.draft_files import without_lacking_mtp
from llamaplan.planning.task import DEFAULT_MARGIN_MIB
from llamaplan.workflows.support.arguments import WorkloadLike, as_workload

DEFAULT_CONTEXT = 32768
_PLANNED_CACHE_TYPES = ("f16", "q8_0", "q4_0")  # the pairs that every GPU build has kernels for
# What a command chooses for other reasons than speed, so that its rival keeps it.
_USERS_OWN = (
    "slots",
    "unified_kv",
    "rpc_servers",
    "mmproj",
    "draft_model",
    "experts_used",
    "prompt_cache_mib",
    "extra",
    "environment",
)
_LOSING_FLAGS = ("--no-cache-prompt",)  # but these only cost time
_GOALS = get_args(Goal)


def task_for(
    setup: Setup,
    predictor: Predictor,
    flags: Flags,
    workload: WorkloadLike,
    goal: Goal,
    lowest_kv: str = "q8_0",
    margin_mib: int = DEFAULT_MARGIN_MIB,
) -> PlanTask:
    workload, held = as_workload(workload), without_lacking_mtp(setup, flags.settings)
    if goal not in _GOALS:
        raise InputError(f"'{goal}' is not a goal. Choose {', '.join(_GOALS)}.")
    if margin_mib < 0:
        raise InputError("The VRAM margin cannot be negative. Give 0 MiB or more.")
    wider_mib: dict[str, float] = {}
    if "fit_margin_mib" in flags.given:
        margin_mib, wider_mib = min(held.fit_margin_mib), _wider_margins_mib(setup, held)
    check_slots(held.slots or workload.users, workload)
    if workload.users > 1:
        held = replace(held, slots=held.slots or workload.users)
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
        predictor.with_text(setup, held, workload),
        request,
        predictor.rates,
        goal,
        held,
        flags.given,
        cache_types,
        margin_mib,
        wider_mib,
        speculates=workload.speculate == "auto",
        names_file=flags.model is not None,
        has_numactl=_has_numactl(setup.machine),
    )
    if goal != "context":
        return task
    least = min(DEFAULT_CONTEXT, context) if setup.machine.disk else 256  # paging makes room
    context = largest_context(task, context) or least
    # Whoever wants a long context means to fill it.
    deep = replace(workload, depths=workload.depths or (0, _each(workload, held, context) // 2))
    return replace(task, request=_request(deep, held, context))


def rival_task(
    layout: Layout, flags: Flags, request: Request, predictor: Predictor, workload: Workload
) -> PlanTask:
    """To plan the same work as a user's command does, with all that is their own choice kept."""
    own = layout.settings
    kept = {name: getattr(own, name) for name in _USERS_OWN}
    if not layout.speculates:
        kept |= {"extra": without_drafts(own).extra, "draft_model": None}
    elif drafting_of(own, layout.traits).kind == "mtp":
        kept["mtp"] = True
    kept["extra"] = flags_where(kept["extra"], lambda flag: flag not in _LOSING_FLAGS)
    # Slots that the flags leave open share one cache, so one is as good as those.
    held = replace(Settings(), context=layout.placement.context, **kept)
    types = [own.cache_type_k, own.cache_type_v, "q8_0"]
    return PlanTask(
        layout.setup if layout.speculates else replace(layout.setup, draft=None, side_draft=None),
        request,
        predictor.rates,
        held=held,
        held_fields=frozenset(flags.given & {*kept, "context"}),
        cache_types=_cache_types(layout.setup, "q4_0" if any("4" in t for t in types) else "q8_0"),
        speculates=workload.speculate == "auto",
        names_file=True,
        has_numactl=_has_numactl(layout.setup.machine),
    )


def _has_numactl(machine: Machine) -> bool:
    return not machine.is_local or shutil.which(NUMACTL) is not None


def check_slots(slots: int, workload: Workload) -> None:
    if slots < workload.users:
        raise InputError(
            f"--users {workload.users} needs as many slots, and -np gives {slots}. "
            "Drop -np, or raise it."
        )


def _wider_margins_mib(setup: Setup, held: Settings) -> dict[str, float]:
    """--fit-target lists a margin for each device, and its last value repeats."""
    margins = held.fit_margin_mib
    return {
        site.buffer: margins[min(index, len(margins) - 1)] - min(margins)
        for index, site in enumerate(sites_for(setup, held))
    }


def usual_context(workload: Workload) -> int:
    """Of one user who states none, with room for the lengths that they do state."""
    return max(DEFAULT_CONTEXT, 1 << (workload.stated_cells * 5 // 4).bit_length())


def _context(setup: Setup, held: Settings, workload: Workload, goal: Goal) -> int:
    """Of all slots together."""
    trained = setup.model.context_length
    own = trained if held.context == 0 else held.context
    # Without --users, --ctx is what -c is: the slots share it.
    shares = 1 if workload.users == 1 else _sharers(workload, held)
    asked = workload.context and workload.context * shares
    if own and asked and own != asked:
        each = f" for each of {shares}" if shares > 1 else ""
        raise InputError(f"--ctx {workload.context}{each} and -c {own} disagree. Give one of them.")
    stated = own or asked
    if stated and workload.stated_cells > (room := _each(workload, held, stated)):
        where = "a slot's context" if room < stated else "the context"
        raise InputError(
            f"The prompt, output and depth together need more than {where} of "
            f"{short_tokens(room)} tokens. Raise --ctx, or lower them."
        )
    usual = trained if goal == "context" else min(usual_context(workload), trained)
    if (context := stated or usual * shares) > MAX_TOKENS:
        raise InputError(
            f"{shares} users need a context of {context:,} tokens, over the limit of "
            f"{MAX_TOKENS:,}. Lower --users or --ctx."
        )
    return context


def _sharers(workload: Workload, held: Settings) -> int:
    """How many divide the context between them. In a unified cache, only the busy slots do."""
    return workload.users if held.unified_kv else held.slots or 1


def _each(workload: Workload, held: Settings, context: int) -> int:
    return max(context // _sharers(workload, held), 1)


def _request(workload: Workload, held: Settings, context: int) -> Request:
    return replace(workload.within(_each(workload, held, context)), context=context)


def _cache_types(setup: Setup, lowest: str) -> tuple[str, ...]:
    if lowest.lower() not in _PLANNED_CACHE_TYPES:
        raise InputError(
            f"'{lowest}' is not a KV type to plan with. Choose {', '.join(_PLANNED_CACHE_TYPES)}."
        )
    # A quantized row is whole blocks of 32 values.
    layers = setup.model.layers
    is_whole = all(layer.key_length % 32 == layer.value_length % 32 == 0 for layer in layers)
    return _PLANNED_CACHE_TYPES[: _PLANNED_CACHE_TYPES.index(lowest.lower()) + 1 if is_whole else 1]
