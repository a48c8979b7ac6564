"""The GPU's cache of experts, against whole blocks of them in the same VRAM."""

from collections.abc import Iterator

from llamaplan.basics.sizes import MIB
from llamaplan.cost import Layout, Timing, memory_of
from llamaplan.cost.residency import expert_bytes
from llamaplan.cost.time.work import expert_share
from llamaplan.dialects.expert_cache import (
    ExpertCache,
    expert_cache_of,
    has_cpu_share,
    lists_expert_cache,
)
from llamaplan.domain import Build, Lever
from llamaplan.planning.levers.trials import cost_of, decided, placed_anew, planned, ratios, side_of
from llamaplan.planning.planner import Plan
from llamaplan.planning.task import PlanTask

_NAME = "expert cache"
_HURDLE = 1.1  # its time rests on few reports
_STEP_MIB = 256
_ROOM_SHARES = (1.0, 0.85)  # several GPUs seldom have their room where the cache would lie
_CPU_SHARE = 0.95  # the best in the one report that varied it


def weighed(plan: Plan) -> Plan:
    task, layout = plan.space.task, plan.layout
    build = task.setup.build
    if not could_cache(task, layout):
        return plan
    is_listed, off = lists_expert_cache(build), side_of(task, layout)
    if not (is_listed or task.setup.traits.has("expert_cache")):
        return decided(
            plan, plan, Lever(_NAME, False, f"{build.label} is not known to have one", off=off)
        )
    tasks = with_caches(plan)
    layouts = {cache: placed_anew(plan, own) for cache, own in tasks.items()}
    best = min(layouts, key=lambda cache: cost_of(task, layouts[cache]), default=None)
    if best is None or (cached := layouts[best]) is None or not (hits := _hit_share(cached, plan)):
        return decided(plan, plan, Lever(_NAME, False, "no VRAM is left for one", off=off))
    wins = cost_of(task, cached) * _HURDLE < cost_of(task, layout)
    found = planned(tasks[best]) if wins and is_listed else None
    cached, flags = found.layout if found else cached, " ".join(best.flags)
    why = f"{ratios(task, cached, layout)} of whole blocks, at {hits:.0%} hits, by public reports"
    if not found:
        offer = f"if your engine lists the flag, plan with `-- {flags}`"
        why = f"{offer if wins else f'no clear gain from {flags}'}: {why}"
    lever = Lever(_NAME, bool(found), why, flags, side_of(task, cached), off)
    return decided(plan, found or plan, lever)


def with_caches(plan: Plan) -> dict[ExpertCache, PlanTask]:
    task = plan.space.task
    return {cache: task.holding(extra=task.held.extra + cache.flags) for cache in _caches(plan)}


def _hit_share(layout: Layout, plan: Plan) -> float:
    cache = Timing(layout, plan.space.task.rates).plain.cached
    return 1 - cache.missed(expert_share(layout)) if cache else 0.0


def could_cache(task: PlanTask, layout: Layout) -> bool:
    """Whatever the engine."""
    sites = layout.placement.sites
    has_cards = sites and all(site.device.is_card for site in sites)
    is_held = expert_cache_of(task.held).size_mib or task.held.split_mode != "layer"
    return bool(has_cards and not is_held and expert_bytes(layout, on_host=True))


def cpu_shares(build: Build) -> tuple[float, ...]:
    return (0.0, _CPU_SHARE) if has_cpu_share(build) else (0.0,)


def cache_sizes_mib(task: PlanTask, layout: Layout, margin_mib: float) -> list[int]:
    """In the room that the layout gives to experts, or leaves free. The largest first."""
    room_mib = sum(max(row.spare_mib - margin_mib, 0) for row in memory_of(layout).gpus)
    room_mib += 0 if task.holds_placement else expert_bytes(layout, on_host=False) / MIB
    sizes_mib = (int(room_mib * share) // _STEP_MIB * _STEP_MIB for share in _ROOM_SHARES)
    return [size_mib for size_mib in sizes_mib if size_mib]


def _caches(plan: Plan) -> Iterator[ExpertCache]:
    task = plan.space.task
    for size_mib in cache_sizes_mib(task, plan.layout, task.margin_mib):
        yield from (ExpertCache(size_mib, share) for share in cpu_shares(task.setup.build))
