"""Speculation: the kind of drafts and their length, each with the placement that it leaves."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf
from typing import NamedTuple

from llamaplan.cost import Layout, Setup
from llamaplan.cost.acceptance import DraftedText
from llamaplan.cost.placement.places import is_all_on_gpus
from llamaplan.dialects.draft_spelling import drafting_flags, with_drafting, without_drafts
from llamaplan.dialects.drafting import (
    KIND_WORDS,
    NGRAM,
    NGRAM_TOKENS,
    Drafting,
    DraftKind,
    can_draft,
    chooses_drafts,
    drafting_of,
    kind_of_file,
)
from llamaplan.dialects.support import drafts_with_mtp
from llamaplan.domain import Lever
from llamaplan.model.catalogue.models import mtp_release
from llamaplan.planning.draft_files import download_step, fetched_side
from llamaplan.planning.levers.trials import cost_of, decided, placed_anew, planned, ratios, side_of
from llamaplan.planning.planner import Plan
from llamaplan.planning.task import PlanTask

_NAME = "speculation"
DRAFT_LENGTHS = (1, 2, 3, 4, 6)
_SIDE_KINDS: tuple[DraftKind, ...] = ("mtp", "dspark", "dflash", "eagle3")
_HURDLE = 1.05  # at the low end of the acceptance
_LONGER_HURDLE = 1.01
# Blocks that are pushed to the CPU are a sure cost, and how well a CPU verifies is the least sure
# part of the gain. So each hundredth of them must be repaid by this many hundredths more.
_EVICTION_HURDLE = 2


class _Tried(NamedTuple):
    task: PlanTask
    drafting: Drafting
    layout: Layout | None
    cost: float  # between those at the expected acceptance and at its low end


def weighed(plan: Plan) -> Plan:
    task = plan.space.task
    own = drafting_of(task.held, task.setup.traits)
    names_file = task.held.draft_model or own.repo
    if chooses_drafts(task.held) or own.kind or (names_file and task.speculates):
        return _as_asked(plan, own)
    off = side_of(task, plan.layout)
    if why := _obstacle(task):
        return decided(plan, plan, Lever(_NAME, False, why, off=off))
    best = min((_best_length(plan, *drafter) for drafter in _drafters(task)), key=lambda t: t.cost)
    layout, found, plain_cost = best.layout, None, cost_of(task, plan.layout)
    if layout is None or best.cost * _HURDLE < plain_cost:  # or else no search would make it clear
        found = planned(best.task)
        layout = found.layout if found else None
    is_on = found is not None and _low_cost(plan, found.layout) * _HURDLE < plain_cost
    if layout is None:
        why = f"{KIND_WORDS[best.drafting.leading_kind]} would not fit"
    elif is_on:
        why = _gain(task, layout, plan.layout) + _other_release(task, layout)
    else:
        verdict = "no clear gain from" if cost_of(task, layout) < plain_cost else "a loss from"
        why = f"{verdict} {_gain(task, layout, plan.layout)}"
    why += "" if is_on else _other_files(best.task.setup, best.drafting)
    flags = " ".join(drafting_flags(best.drafting, task.setup.traits))
    lever = Lever(_NAME, is_on, why, flags, side_of(task, layout), off)
    return decided(plan, found if found and is_on else plan, lever)


def sketched(plan: Plan) -> Layout | None:
    """With the likeliest drafts and no search, if they gain clearly."""
    task = plan.space.task
    if _obstacle(task):
        return None
    lengths = (3,) if is_all_on_gpus(plan.layout) else (1, 3)
    trials = (
        _tried(plan, setup, replace(drafting, tokens=tokens))
        for setup, drafting in _drafters(task)
        for tokens in (lengths if drafting.kind else (0,))
    )
    best = min(trials, key=lambda trial: trial.cost)
    return best.layout if best.cost * _HURDLE < plan.space.cost(plan.layout) else None


def _obstacle(task: PlanTask) -> str:
    if not task.speculates:
        return "--speculate is off"
    if task.request.users > 1:
        return "with several users at once, public reports show its gain gone"
    if task.setup.traits.drafts_for_one_slot and (task.held.slots or 1) > 1:
        return f"{task.setup.build.family} drafts only with one slot"
    if next(_drafters(task), None) is None:
        return f"{task.setup.build.label} has nothing to draft with for this model"
    return ""


def _drafters(task: PlanTask) -> Iterator[tuple[Setup, Drafting]]:
    """Those whose file the printed command gets by itself. N-grams only where there is no other."""
    setup, model, setups = task.setup, task.setup.model, dict[DraftKind, Setup]()
    if not task.names_file:
        sides = ((kind, fetched_side(setup, kind)) for kind in _SIDE_KINDS)
        setups = {kind: replace(setup, side_draft=side) for kind, side in sides if side}
        release = mtp_release(model)
        if release and release.hf_ref and "mtp" not in setups:
            setups["mtp"] = replace(setup, model=release)
    if model.mtp_blocks:
        setups["mtp"] = setup
    if not (can_draft("mtp", setup.traits) and drafts_with_mtp(setup.build, model.architecture)):
        setups.pop("mtp", None)
    yield from ((own, Drafting(kind)) for kind, own in setups.items())
    if not setups and can_draft("ngram", setup.traits):
        yield setup, Drafting(ngram=NGRAM, ngram_tokens=NGRAM_TOKENS)


def _best_length(plan: Plan, setup: Setup, drafting: Drafting) -> _Tried:
    """Longer and longer, for as long as that gains."""
    best = None
    for tokens in DRAFT_LENGTHS if drafting.kind else (0,):
        trial = _tried(plan, setup, replace(drafting, tokens=tokens))
        if best and trial.cost * _LONGER_HURDLE >= best.cost:
            break
        best = trial
    assert best is not None
    return best


def _tried(plan: Plan, setup: Setup, drafting: Drafting) -> _Tried:
    held = with_drafting(plan.space.task.held, drafting, setup.traits)
    task = replace(plan.space.task, setup=setup).holding(mtp=held.mtp, extra=held.extra)
    layout = placed_anew(plan, task)
    if layout and _evicted(layout, plan.layout) > 0:
        # Blocks were pushed off the GPU, and smaller buffers may keep them there.
        frugal = placed_anew(plan, task, attention=(True, task.cache_types[-1]), ubatch=512)
        layout = min((layout, frugal), key=lambda each: cost_of(task, each))
    cost = (cost_of(task, layout) + _low_cost(plan, layout)) / 2 if layout else inf
    return _Tried(task, drafting, layout, cost)


def _low_cost(plan: Plan, layout: Layout) -> float:
    """If things go badly."""
    text = layout.setup.text
    low = text.acceptance(layout.working_drafts.leading_kind).low
    setup = replace(layout.setup, text=DraftedText(text.kind, stated=low))
    evicted = max(_evicted(layout, plan.layout), 0) / setup.model.main_blocks
    return cost_of(plan.space.task, replace(layout, setup=setup)) * (1 + _EVICTION_HURDLE * evicted)


def _as_asked(plan: Plan, own: Drafting) -> Plan:
    """The user's drafts stay on. Only what their flags leave open is chosen."""
    task, found = plan.space.task, plan
    setup, traits = task.setup, task.setup.traits
    is_open = not own.states_length
    if own.kind is None and not chooses_drafts(task.held):
        # A file alone is named. The length that the flags may state counts only beside a kind.
        own, is_open = drafting_of(replace(task.held, mtp=True), traits), True
        own = replace(own, kind=kind_of_file(task.held.draft_model or own.repo or ""))
    if own.kind and is_open and can_draft(own.kind, traits):
        trial = (_tried if own.states_length else _best_length)(plan, setup, own)
        found = planned(trial.task) or plan
    if not found.layout.speculates:
        return plan
    alone = replace(setup, draft=None, side_draft=None)
    plain = planned(replace(task, setup=alone, held=without_drafts(task.held)))
    why = "your own flags ask for "
    why += _gain(task, found.layout, plain.layout) if plain else KIND_WORDS[own.leading_kind]
    flags = " ".join(drafting_flags(found.layout.working_drafts, traits))
    sides = side_of(task, found.layout), side_of(task, plain.layout if plain else None)
    return decided(plan, found, Lever(_NAME, True, why, flags, *sides))


def _gain(task: PlanTask, layout: Layout, plain: Layout) -> str:
    drafting = layout.working_drafts
    acceptance = layout.setup.text.acceptance(drafting.leading_kind)
    length = f", {drafting.tokens} at a time" if drafting.kind else ""
    lost = _evicted(layout, plain)
    evicted = f", and it pushes {lost} blocks off the GPU" if lost > 1 else ""
    return (
        f"{KIND_WORDS[drafting.leading_kind]}{length}: {ratios(task, layout, plain)}{evicted} "
        f"(acceptance {acceptance.chance:.2f}, {acceptance.basis})"
    )


def _evicted(layout: Layout, plain: Layout) -> int:
    """How many more blocks the CPU has."""
    own, before = (
        each.placement.block_places[: each.setup.model.main_blocks].count(each.placement.host)
        for each in (layout, plain)
    )
    return own - before


def _other_release(task: PlanTask, layout: Layout) -> str:
    model = layout.setup.model
    return "" if model is task.setup.model else f". It takes the file of {model.name}"


def _other_files(setup: Setup, tried: Drafting) -> str:
    sides = [side for side in setup.model.drafts if can_draft(side.kind, setup.traits)]
    return f". {download_step(sides)} to plan with it" if sides and not tried.kind else ""
