"""Explicit settings to a placement, by each engine's rules."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from llamaplan.cost import ik_rules
from llamaplan.cost.matching import MAX_MATCH_SECONDS, matching_tensors, too_costly
from llamaplan.cost.setup import Setup
from llamaplan.cost.sites import listed_sites, sites_for, unknown_device
from llamaplan.cost.table import Mask, Places, table_of
from llamaplan.domain import ALL_LAYERS, NOT_LOADED, Override, Placement, Settings, Site


@dataclass(frozen=True, slots=True)
class RuleEffect:
    rule: Override | None  # None is --n-cpu-moe
    matched: Mask
    taken: Mask  # what no earlier rule had taken
    place: int


def place(setup: Setup, settings: Settings, context: int) -> Placement:
    """Without --fit."""
    sites = sites_for(setup.machine, settings, setup.build.is_ik)
    layers = place_layers(setup, settings, sites, context)
    places = follow_layers(setup, settings, layers, len(sites))
    for effect in rule_effects(setup, settings, sites, layers):
        places[effect.taken] = effect.place
    return Placement(sites, layers.tobytes(), places.tobytes(), context)


def place_layers(setup: Setup, settings: Settings, sites: tuple[Site, ...], context: int) -> Places:
    if setup.build.is_ik:
        return ik_rules.place_layers(setup, settings, sites, context)
    layers = np.full(setup.model.block_count + 1, len(sites), dtype=np.uint8)
    asked = ALL_LAYERS if settings.gpu_layers is None else settings.gpu_layers
    count = len(layers) if asked == ALL_LAYERS else min(asked, len(layers))
    if sites and count:
        # The engine does this in 32-bit floats, which decides a layer on a boundary.
        ends = np.cumsum(split_shares(settings, sites), dtype=np.float32)
        positions = np.arange(count, dtype=np.float32) / np.float32(count)
        layers[-count:] = np.searchsorted(ends / ends[-1], positions, side="right")
    return layers


def split_shares(settings: Settings, sites: Sequence[Site]) -> list[float]:
    given = [*settings.tensor_split, *[0.0] * len(sites)][: len(sites)]
    return given if sum(given) else [ik_rules.free_mib(site) for site in sites]


def follow_layers(setup: Setup, settings: Settings, layers: Places, host: int) -> Places:
    """Every tensor on its layer's device."""
    table = table_of(setup.model)
    places: Places = layers[table.layer]
    places[table.is_input] = host
    if not settings.mtp:
        places[table.is_mtp] = NOT_LOADED
    return places


def rule_effects(
    setup: Setup, settings: Settings, sites: tuple[Site, ...], layers: Places
) -> list[RuleEffect]:
    """The overrides replayed in the engine's order: the first match wins."""
    ik, host = setup.build.is_ik, len(sites)
    if ik and (settings.gpu_layers == 0 or not sites):
        return []
    rules: list[Override | None] = list(settings.overrides)
    if settings.cpu_moe_layers:
        position = None if ik else settings.cpu_moe_position
        rules.insert(len(rules) if position is None else position, None)
    free = follow_layers(setup, settings, layers, host) != NOT_LOADED
    buffers = {site.buffer: index for index, site in enumerate(sites)} | {"CPU": host}
    deadline = time.monotonic() + MAX_MATCH_SECONDS
    effects = []
    for rule in rules:
        if rule is None:
            matched, target = _cpu_moe_tensors(setup, settings, layers, host), host
        elif rule.buffer not in buffers:
            listed = listed_sites(setup.machine, settings.environment, settings.rpc_servers, ik)
            hidden = any(site.buffer == rule.buffer for site in listed)
            raise unknown_device(rule.buffer + " (left out by -dev)" * hidden, "-ot", [*buffers])
        elif time.monotonic() > deadline:
            raise too_costly(rule.pattern)
        else:
            matched, target = matching_tensors(setup.model, rule.pattern), buffers[rule.buffer]
        effects.append(RuleEffect(rule, matched, matched & free, target))
        free = free & ~matched
    return effects


def _cpu_moe_tensors(setup: Setup, settings: Settings, layers: Places, host: int) -> Mask:
    table = table_of(setup.model)
    if setup.build.is_ik:
        blocks = ik_rules.cpu_moe_blocks(setup, settings, layers, host)
        return ik_rules.expert_weights(setup.model, blocks)
    moved: Mask = table.is_expert & (table.layer < settings.cpu_moe_layers)
    return moved
