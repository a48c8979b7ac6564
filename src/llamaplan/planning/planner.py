"""The best settings by prediction alone."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from math import inf

from llamaplan.basics.bisection import last_true
from llamaplan.basics.sizes import short_tokens
from llamaplan.cost import Layout, memory_of
from llamaplan.cost.memory.room import pool_mib, usable_ram_mib
from llamaplan.cost.memory.server_caches import reserved_mib
from llamaplan.cost.placement.places import is_all_on_gpus
from llamaplan.cost.table import table_of
from llamaplan.domain import DoesNotFitError, Lever
from llamaplan.planning.knobs import available_sites
from llamaplan.planning.placer import placement_hurdle
from llamaplan.planning.space import Genome, Space
from llamaplan.planning.task import PlanTask

_CONTEXT_STEP = 256
_IDLE_HURDLE = 0.01
_DISK_HURDLE = 1.1  # the time of reading rows from the disk is not predicted
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    space: Space
    genome: Genome
    layout: Layout
    levers: tuple[Lever, ...] = ()


def best_plan(space: Space) -> Plan:
    found = best_plan_or_none(space)
    if found is None:
        raise DoesNotFitError(_shortfall(with_table_on_disk(space.task) or space.task))
    return found


def best_plan_or_none(space: Space) -> Plan | None:
    """A lookup table that the engine would load is left on the disk where its room is needed."""
    found, lazy = _best_in(space), with_table_on_disk(space.task)
    if lazy is None or (found and not any(gpu.shares_host_ram for gpu in lazy.setup.machine.gpus)):
        return found
    other = _best_in(Space(lazy))
    if found is None or other is None:
        return found or other
    is_faster = other.space.cost(other.layout) * _DISK_HURDLE < space.cost(found.layout)
    return other if is_faster else found


def with_table_on_disk(task: PlanTask) -> PlanTask | None:
    has_table = table_of(task.setup.model).lazy_bytes and task.setup.traits.has("lazy_tables")
    if not has_table or task.held.lazy_tables != "auto":
        return None
    return replace(task, held=replace(task.held, lazy_tables="on"))


def _best_in(space: Space) -> Plan | None:
    @cache
    def cost(genome: Genome) -> float:
        layout = None if _has_nothing_to_stream(space, genome) else space.layout(genome)
        if layout is None:
            return inf
        hurdle = _hurdle(space, genome) * placement_hurdle(layout) * _idle_hurdle(layout)
        return space.cost(layout) * hurdle

    genome = (
        min([space.usual, *frugal_genomes(space)], key=cost)
        if cost(space.usual) == inf
        else space.usual
    )
    if cost(genome) == inf:
        return None

    def descend(genome: Genome) -> Genome:
        before = None
        while genome != before:
            before = genome
            for names in _groups(space):
                genome = min([genome, *_variations(space, genome, names)], key=cost)
        return genome

    # The best settings for remote hosts can hide a better plan without them.
    genome = min(map(descend, [genome, *_without_remotes(space, cost)]), key=cost)
    _log.info("Chose %s, of %d tried", space.choices(genome), cost.cache_info().currsize)
    layout = space.layout(genome, refine=True) or space.layout(genome)
    assert layout is not None
    return Plan(space, genome, space.finished(layout))


def _has_nothing_to_stream(space: Space, genome: Genome) -> bool:
    """Then turning streaming off could gain nothing, and is not worth a placement."""
    streaming = space.changed(genome, streaming=True)
    layout = None if streaming == genome else space.layout(streaming)
    return layout is not None and is_all_on_gpus(layout)


def _without_remotes(space: Space, cost: Callable[[Genome], float]) -> list[Genome]:
    """Where the search would start on this host alone."""
    remote = {site.buffer for site in available_sites(space.task) if site.device.address}
    orders = (order for knob in space.knobs if knob.name == "devices" for order in knob.values)
    local = next((order for order in orders if not remote.intersection(order)), None)
    if not remote or local is None:
        return []
    starts = (
        space.changed(genome, devices=local) for genome in (space.usual, *frugal_genomes(space))
    )
    return [start for start in starts if cost(start) < inf][:1]


def _groups(space: Space) -> list[tuple[str, ...]]:
    """Knobs that trade against each other are tried together, and then each alone."""
    trades = sorted({knob.searched.tried_with or "" for knob in space.knobs} - {""})
    joint = [tuple(k.name for k in space.knobs if k.searched.tried_with == t) for t in trades]
    return [*joint, *((knob.name,) for knob in space.knobs)]


def _hurdle(space: Space, genome: Genome) -> float:
    return 1 + sum(
        knob.searched.hurdle * (abs(index - knob.usual) if knob.searched.ordered else 1)
        for knob, index in zip(space.knobs, genome, strict=True)
        if index != knob.usual
    )


def _idle_hurdle(layout: Layout) -> float:
    """So that a device that would hold no block is left out, rather than given a share of 0."""
    placement = layout.placement
    idle = set(placement.gpus) - set(placement.block_places)
    if idle and not is_all_on_gpus(layout):
        idle -= {layout.stream_place}
    return 1 + _IDLE_HURDLE * len(idle)


def _variations(space: Space, genome: Genome, names: tuple[str, ...]) -> Iterator[Genome]:
    return product(
        *(
            range(len(knob.values)) if knob.name in names else (index,)
            for knob, index in zip(space.knobs, genome, strict=True)
        )
    )


def frugal_genomes(space: Space) -> Iterator[Genome]:
    """The settings that need the least memory, for each choice of devices."""
    lowest = space.changed(space.usual, attention=(True, space.task.cache_types[-1]), ubatch=128)
    return _variations(space, lowest, ("devices", "kv_offload", "streaming"))


def anything_fits(task: PlanTask) -> bool:
    space = Space(with_table_on_disk(task) or task)
    return any(space.layout(genome) for genome in frugal_genomes(space))


def largest_context(task: PlanTask, most: int) -> int | None:
    """None when not even the smallest fits."""

    def fits(steps: int) -> bool:
        context = steps * _CONTEXT_STEP
        return anything_fits(replace(task, request=replace(task.request, context=context)))

    steps = last_true(0, -(-most // _CONTEXT_STEP), fits)
    return min(steps * _CONTEXT_STEP, most) or None


def _short_mib(layout: Layout) -> float:
    memory = memory_of(layout)
    spare_mib = (
        *(row.spare_mib for row in memory.gpus),
        memory.host.spare_mib - reserved_mib(layout),
    )
    return -sum(min(mib, 0) for mib in spare_mib)


def _shortfall(task: PlanTask) -> str:
    machine, context = task.setup.machine, task.request.context
    subject = f"{task.setup.model.label} does not fit at a context of {short_tokens(context)}"
    roomy = task.on(replace(machine, ram=replace(machine.ram, size_gib=2.0**20)))
    space = Space(roomy)
    layouts = [layout for genome in frugal_genomes(space) if (layout := space.layout(genome))]
    if not layouts:
        held = "placement" if task.holds_placement else "flags"
        return (
            f"{subject} with your own {held} held fixed: a GPU is overfull. Drop those flags, "
            "or run `llamaplan predict` on them to see by how much."
        )
    short_mib = min(_short_mib(replace(layout, setup=task.setup)) for layout in layouts)

    def is_too_small(gib: int) -> bool:
        larger = replace(machine, ram=replace(machine.ram, size_gib=gib))
        return usable_ram_mib(larger) < usable_ram_mib(machine) + short_mib

    remedies = [f"{last_true(int(machine.ram.size_gib), 2**20, is_too_small) + 1} GiB of RAM"]
    trained = task.setup.model.context_length * (task.held.slots or 1)
    if smaller := largest_context(task, min(context, trained)):
        remedies.append(f"a context of {short_tokens(smaller)}")
    kept_mib = machine.ram.size_gib * 1024 - pool_mib(machine)
    margin = f" {kept_mib / 1024:.1f} GiB are kept for the system; --ram-margin changes that."
    paging = "" if machine.disk else ' With --disk "NVMe 7GB/s", it is planned to page from a disk.'
    return (
        f"{subject}: it is {max(short_mib / 1024, 0.1):.1f} GiB short of memory. "
        f"It would fit with {', or with '.join(remedies)}.{margin if short_mib < kept_mib else ''}"
        f"{paging}"
    )
