"""A plan's speed from a handful of settings, for choosing among many files."""

from collections.abc import Iterator
from math import inf
from typing import Any, NamedTuple

from llamaplan.cost import Layout
from llamaplan.cost.placement.places import is_all_on_gpus
from llamaplan.cost.table import table_of
from llamaplan.cost.time.cpu import is_codebook
from llamaplan.dialects.expert_cache import lists_expert_cache
from llamaplan.planning.levers import expert_cache, sockets, speculation, splits
from llamaplan.planning.levers.trials import carried_to, cost_of, keeping_mmap, placed_anew, side_of
from llamaplan.planning.merit import TurnSpeed
from llamaplan.planning.planner import Plan, frugal_genomes, with_table_on_disk
from llamaplan.planning.space import Genome, Space
from llamaplan.planning.task import PlanTask


class Sketch(NamedTuple):
    speed: TurnSpeed
    uses_cpu: bool
    has_codebooks: bool


def sketch_of(task: PlanTask) -> Sketch | None:
    """None if it does not fit."""
    tasks = (task, with_table_on_disk(task), task.setup.machine.disk and keeping_mmap(task))
    plan = next(filter(None, (_rough_plan(Space(own)) for own in tasks if own)), None)
    if plan is None:
        return None
    layout = min((plan.layout, *_with_levers(plan)), key=lambda each: cost_of(task, each))
    side = side_of(task, layout)
    assert layout is not None and side is not None
    return Sketch(
        TurnSpeed(side.turn_s, side.tg_tps),
        uses_cpu=not is_all_on_gpus(layout),
        has_codebooks=any(map(is_codebook, table_of(layout.setup.model).type_names)),
    )


def _rough_plan(space: Space) -> Plan | None:
    def cost(genome: Genome) -> float:
        layout = space.layout(genome)
        return space.cost(layout) if layout else inf

    def best(start: Genome, *changes: dict[str, Any]) -> Genome:
        return min((start, *(space.changed(start, **change) for change in changes)), key=cost)

    genome = space.changed(space.usual, ubatch=1024)
    layout = space.layout(genome)
    if layout is None or not is_all_on_gpus(layout):
        frugal = (True, space.task.cache_types[-1])
        genome = best(genome, {"load_mode": "none"})
        genome = best(
            genome,
            {"ubatch": 4096},
            {"attention": frugal, "ubatch": 2048},
            {"attention": frugal, "ubatch": 256},
        )
        genome = min(frugal_genomes(space), key=cost) if cost(genome) == inf else genome
        if cost(genome) == inf:
            return None
        for name in ("load_mode", "streaming", "repack", "threads"):
            genome = best(genome, *_values(space, name))
        if not space.task.setup.machine.gpus:
            genome = best(genome, {"attention": (False, "f16")})
    genome = best(genome, *(own for own in _values(space, "devices") if own["devices"]))
    layout = space.layout(genome)
    return Plan(space, genome, layout) if layout else None


def _values(space: Space, name: str) -> list[dict[str, Any]]:
    """Its first value and its last two."""
    knobs = (knob for knob in space.knobs if knob.name == name)
    return [{name: value} for knob in knobs for value in (knob.values[0], *knob.values[-2:])]


def _with_levers(plan: Plan) -> Iterator[Layout | None]:
    task = plan.space.task
    if task.setup.machine.cpu.sockets > 1:
        yield placed_anew(plan, sockets.bound_to_one_socket(task))
    if splits.is_split_open(task) and not splits.split_obstacle(plan):
        split = carried_to(plan, splits.with_split(task))
        yield from (split.layout, speculation.sketched(split)) if split else ()
    yield speculation.sketched(plan)
    if lists_expert_cache(task.setup.build) and expert_cache.could_cache(task, plan.layout):
        yield from (placed_anew(plan, own) for own in expert_cache.with_caches(plan).values())
