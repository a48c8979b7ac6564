"""Paging from the disk, where one is described and nothing else fits."""

from llamaplan.cost import memory_of
from llamaplan.domain import DoesNotFitError, Lever
from llamaplan.planning.levers.trials import decided, keeping_mmap, planned, side_of
from llamaplan.planning.planner import Plan, best_plan
from llamaplan.planning.space import Space
from llamaplan.planning.task import PlanTask

_NAME = "paging"


def first_plan(task: PlanTask) -> Plan:
    disk = task.setup.machine.disk
    if disk is None:
        return best_plan(Space(task))
    plan = planned(task)
    if plan is None:
        try:
            plan = best_plan(Space(keeping_mmap(task)))
        except DoesNotFitError as error:
            raise DoesNotFitError(f"Even with paging from the disk, {error}") from None
    side, paged_gib = side_of(task, plan.layout), memory_of(plan.layout).host.paged_mib / 1024
    if not paged_gib:
        return decided(plan, plan, Lever(_NAME, False, "the model fits in memory", off=side))
    why = (
        f"{paged_gib:.1f} GiB have no room, so the weights stay mapped and are read from the "
        f"{disk.name} as they are needed"
    )
    flags = "--no-repack" if plan.layout.settings.repack is False else "mmap"
    return decided(plan, plan, Lever(_NAME, True, why, flags, on=side))
