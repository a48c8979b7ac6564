"""The best settings by prediction alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from math import inf

from llamaplan.basics.sizes import short_tokens
from llamaplan.cost import Layout, memory_of
from llamaplan.cost.resolve import last_true
from llamaplan.domain import DoesNotFitError
from llamaplan.planning.brief import Brief, host_margin_mib
from llamaplan.planning.space import Genome, Space

# Knobs that trade against each other, and so are tried together.
_JOINT = (
    ("ubatch", "streaming", "load_mode", "pinned_host", "repack", "stream_min_tokens"),
    ("attention", "devices"),
)
# An unusual choice must be predicted to gain this much. A quantized cache costs some quality,
# and fewer threads is a bet on the least certain part of the model.
_HURDLES = {"attention": 0.03, "threads": 0.03, "kv_offload": 0.1, "pinned_host": 0.05}
_USUAL_HURDLE = 0.004
_CONTEXT_STEP = 256


@dataclass(frozen=True)
class Plan:
    space: Space
    genome: Genome
    layout: Layout


def best_plan(space: Space) -> Plan:
    @cache
    def cost(genome: Genome) -> float:
        layout = space.layout(genome)
        return inf if layout is None else space.cost(layout) * _hurdle(space, genome)

    genome = (
        min([space.usual, *_frugal(space)], key=cost) if cost(space.usual) == inf else space.usual
    )
    if cost(genome) == inf:
        raise DoesNotFitError(_shortfall(space.brief))
    groups = [*_JOINT, *((knob.name,) for knob in space.knobs)]
    before = None
    while genome != before:
        before = genome
        for names in groups:
            genome = min([genome, *_variations(space, genome, names)], key=cost)
    layout = space.layout(genome, refine=True) or space.layout(genome)
    assert layout is not None
    return Plan(space, genome, space.finished(layout))


def _hurdle(space: Space, genome: Genome) -> float:
    return 1 + sum(
        _HURDLES.get(knob.name, _USUAL_HURDLE) * (abs(index - knob.usual) if knob.ordered else 1)
        for knob, index in zip(space.knobs, genome, strict=True)
        if index != knob.usual
    )


def _variations(space: Space, genome: Genome, names: tuple[str, ...]) -> Iterator[Genome]:
    return product(
        *(
            range(len(knob.values)) if knob.name in names else (index,)
            for knob, index in zip(space.knobs, genome, strict=True)
        )
    )


def _frugal(space: Space) -> Iterator[Genome]:
    """The settings that need the least memory, for each choice of devices."""
    lowest = space.changed(space.usual, attention=(True, space.brief.cache_types[-1]), ubatch=128)
    return _variations(space, lowest, ("devices", "kv_offload", "streaming"))


def anything_fits(brief: Brief) -> bool:
    space = Space(brief)
    return any(space.layout(genome) for genome in _frugal(space))


def largest_context(brief: Brief, most: int) -> int | None:
    """None when not even the smallest fits."""

    def fits(steps: int) -> bool:
        context = steps * _CONTEXT_STEP
        return anything_fits(replace(brief, request=replace(brief.request, context=context)))

    steps = last_true(0, -(-most // _CONTEXT_STEP), fits)
    return min(steps * _CONTEXT_STEP, most) or None


def _shortfall(brief: Brief) -> str:
    setup, context = brief.setup, brief.request.context
    subject = f"{setup.model.label} does not fit at a context of {short_tokens(context)}"
    roomy_ram = replace(setup.machine.ram, size_gib=2.0**20)
    roomy = replace(setup, machine=replace(setup.machine, ram=roomy_ram))
    space = Space(replace(brief, setup=roomy))
    layouts = [layout for genome in _frugal(space) if (layout := space.layout(genome))]
    if not layouts:
        held = "placement" if brief.holds_placement else "flags"
        return (
            f"{subject} with your own {held} held fixed: a GPU is overfull. Drop those flags, "
            "or run `llamaplan predict` on them to see by how much."
        )
    needed_mib = min(memory_of(layout)[-1].needed_mib for layout in layouts)
    short_gib = (needed_mib + host_margin_mib(setup)) / 1024 - setup.machine.ram.size_gib
    ram_gib = setup.machine.ram.size_gib + short_gib / 0.98
    remedies = [f"{ram_gib + 0.5:.0f} GiB of RAM"]
    if smaller := largest_context(brief, context):
        remedies.append(f"a context of {short_tokens(smaller)}")
    return (
        f"{subject}: it is {max(short_gib, 0.1):.1f} GiB short of memory. "
        f"It would fit with {', or with '.join(remedies)}."
    )
