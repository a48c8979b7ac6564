"""Explicit settings to a placement, by each engine's rules."""

import time
from dataclasses import dataclass

from llamaplan.cost.placement.families import rules_for
from llamaplan.cost.placement.matching import MAX_MATCH_SECONDS, matching_tensors, too_costly
from llamaplan.cost.placement.places import bare_layout, follow_layers, with_places
from llamaplan.cost.placement.sites import listed_sites, unknown_device
from llamaplan.cost.setup import Layout, Setup
from llamaplan.cost.table import Mask, Places
from llamaplan.domain import NOT_LOADED, Override, Settings


@dataclass(frozen=True, slots=True)
class RuleEffect:
    rule: Override | None  # None is --n-cpu-moe
    matched: Mask
    taken: Mask  # what no earlier rule had taken
    place: int


def place(setup: Setup, settings: Settings, context: int) -> Layout:
    """Without --fit."""
    bare = bare_layout(setup, settings, context)
    layers = rules_for(setup).place_layers(bare)
    places = follow_layers(bare, layers)
    for effect in rule_effects(bare, layers):
        places[effect.taken] = effect.place
    has_rules = bool(settings.overrides or settings.cpu_moe_layers)
    return with_places(bare, layers, places, has_rules=has_rules)


def rule_effects(layout: Layout, layers: Places) -> list[RuleEffect]:
    """The overrides replayed in the engine's order: the first match wins."""
    setup, settings, placement = layout.setup, layout.settings, layout.placement
    if not rules_for(setup).obeys_rules(layout):
        return []
    rules: list[Override | None] = list(settings.overrides)
    if settings.cpu_moe_layers:
        position = settings.cpu_moe_position if setup.traits.orders_cpu_moe_with_rules else None
        rules.insert(len(rules) if position is None else position, None)
    free = follow_layers(layout, layers) != NOT_LOADED
    buffers = {site.buffer: gpu for gpu, site in enumerate(placement.sites)}
    buffers["CPU"] = placement.host
    deadline = time.thread_time() + MAX_MATCH_SECONDS
    effects = []
    for rule in rules:
        if rule is None:
            matched, target = rules_for(setup).cpu_moe_tensors(layout, layers), placement.host
        elif rule.buffer not in buffers:
            listed = listed_sites(setup, settings.environment, settings.rpc_servers)
            why = (
                " (not in use: name it in -dev)"
                if rule.buffer in (s.buffer for s in listed)
                else ""
            )
            raise unknown_device(rule.buffer + why, "-ot", [*buffers])
        elif time.thread_time() > deadline:
            raise too_costly(rule.pattern)
        else:
            matched, target = matching_tensors(setup.model, rule.pattern), buffers[rule.buffer]
        effects.append(RuleEffect(rule, matched, matched & free, target))
        free = free & ~matched
    return effects
