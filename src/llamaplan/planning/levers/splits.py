"""A tensor or graph split, with which several GPUs work on one token at once."""

from llamaplan.cost.placement.places import is_all_on_gpus
from llamaplan.cost.placement.sites import default_sites
from llamaplan.cost.splits import can_split
from llamaplan.domain import Lever
from llamaplan.planning.knobs import available_sites
from llamaplan.planning.levers.trials import cost_of, decided, placed_anew, planned, ratios, side_of
from llamaplan.planning.planner import Plan
from llamaplan.planning.task import PlanTask

_HURDLE = 1.1  # its time rests on few reports


def weighed(plan: Plan) -> Plan:
    task = plan.space.task
    if not is_split_open(task):
        return plan
    mode = task.setup.traits.tensor_split_mode
    name, flags, off = f"{mode} split", f"-sm {mode}", side_of(task, plan.layout)
    if why := split_obstacle(plan):
        return decided(plan, plan, Lever(name, False, why, flags, off=off))
    split_task = with_split(task)
    layout, found = placed_anew(plan, split_task), None
    if layout is None or cost_of(task, layout) < cost_of(task, plan.layout) * _HURDLE:
        found = planned(split_task)
        layout = found.layout if found else None
    if layout is None or not is_all_on_gpus(layout):
        why = "each GPU would need a buffer and an equal share, for which there is no room"
        return decided(plan, plan, Lever(name, False, why, flags, off=off))
    is_on = found is not None and cost_of(task, layout) * _HURDLE < cost_of(task, plan.layout)
    why = f"{ratios(task, layout, plan.layout)} of a split by layers"
    why = f"the GPUs work on each token together: {why}" if is_on else f"no clear gain: {why}"
    lever = Lever(name, is_on, why, flags, side_of(task, layout), off)
    return decided(plan, found if found and is_on else plan, lever)


def with_split(task: PlanTask) -> PlanTask:
    return task.holding(split_mode=task.setup.traits.tensor_split_mode, flash_attention=True)


def is_split_open(task: PlanTask) -> bool:
    is_held = task.held_fields & {"split_mode", "devices", "main_gpu"} or task.holds_placement
    return not is_held and len(default_sites(available_sites(task))) > 1


def split_obstacle(plan: Plan) -> str:
    task, setup = plan.space.task, plan.layout.setup
    if not setup.traits.has("splits_tensors"):
        return f"{setup.build.label} is too old for it"
    if not can_split(setup):
        return f"{setup.build.family} has none for the architecture {setup.model.architecture}"
    if any(site.device.backend != "CUDA" for site in default_sites(available_sites(task))):
        return "only local CUDA cards are reported to gain from it"
    if not is_all_on_gpus(plan.layout):
        return "it gains nothing while weights stay in RAM"
    if task.held.flash_attention is False:
        return "it needs flash attention"
    return ""
