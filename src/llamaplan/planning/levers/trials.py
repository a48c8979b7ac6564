"""What every lever needs: a plan tried with other settings, and its speeds."""

from dataclasses import replace
from math import inf
from typing import Any

from llamaplan.cost import Layout, Timing
from llamaplan.cost.residency import NO_PINNING_VARIABLE
from llamaplan.cost.time.conversation import conversation_times
from llamaplan.domain import Lever, LeverSide
from llamaplan.planning.planner import Plan, best_plan_or_none
from llamaplan.planning.space import Space
from llamaplan.planning.task import PlanTask


def placed_anew(plan: Plan, task: PlanTask, **choices: Any) -> Layout | None:
    carried = carried_to(plan, task, **choices)
    return carried.layout if carried else None


def carried_to(plan: Plan, task: PlanTask, **choices: Any) -> Plan | None:
    """The plan's own choices for another task: one placement, and no search."""
    space = Space(task)
    genome = space.changed(space.usual, **plan.space.choices(plan.genome) | choices)
    layout = space.layout(genome)
    return Plan(space, genome, layout) if layout else None


def planned(task: PlanTask) -> Plan | None:
    return best_plan_or_none(Space(task))


def cost_of(task: PlanTask, layout: Layout | None) -> float:
    return inf if layout is None else task.predicted_cost(layout)


def side_of(task: PlanTask, layout: Layout | None) -> LeverSide | None:
    if layout is None:
        return None
    request = task.request
    times = conversation_times(Timing(layout, task.rates), request)
    return LeverSide(
        request.prompt_tokens / times.prompt_s,
        request.output_tokens / times.output_s,
        request.users * (times.prompt_s + times.rereading_s) + times.output_s,
    )


def ratios(task: PlanTask, layout: Layout, other: Layout) -> str:
    """`1.62x the tg and 0.90x the pp`."""
    own, base = side_of(task, layout), side_of(task, other)
    assert own is not None and base is not None
    tg, pp = own.tg_tps / base.tg_tps, own.pp_tps / base.pp_tps
    return f"{tg:.2f}x the tg" + (f" and {pp:.2f}x the pp" if abs(pp - 1) >= 0.02 else "")


def decided(before: Plan, after: Plan, lever: Lever) -> Plan:
    return replace(after, levers=(*before.levers, lever))


def keeping_mmap(task: PlanTask) -> PlanTask:
    """With the flags that leave the host's weights as pages of the file, and no copies."""
    traits, fields = task.setup.traits, dict[str, Any](load_mode="mmap")
    fields["repack"] = False if traits.repacks_by_default else None
    fields = {name: value for name, value in fields.items() if name not in task.held_fields}
    if traits.pins_despite_mmap and any(gpu.is_card for gpu in task.setup.machine.gpus):
        fields["environment"] = tuple(
            ({NO_PINNING_VARIABLE: "1"} | dict(task.held.environment)).items()
        )
    return task.holding(**fields)
