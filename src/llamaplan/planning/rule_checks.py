"""What the user's -ot rules really take, and the usual slips in them."""

import re
from collections.abc import Iterator

import numpy as np

from llamaplan.basics.sizes import GIB
from llamaplan.cost import Layout
from llamaplan.cost.placing import RuleEffect, rule_effects
from llamaplan.cost.table import as_places, table_of
from llamaplan.flags import block_ranges

_MOST_RULES_SHOWN = 12


def _effects(layout: Layout) -> list[RuleEffect]:
    placement = layout.placement
    return rule_effects(
        layout.setup, layout.settings, placement.sites, as_places(placement.layer_places)
    )


def _name(layout: Layout, effect: RuleEffect) -> str:
    if effect.rule is None:
        return f"--n-cpu-moe {layout.settings.cpu_moe_layers}"
    return f"-ot '{effect.rule.pattern[:70]}'"


def _blocks(layout: Layout, effect: RuleEffect) -> list[int]:
    table = table_of(layout.setup.model)
    return [b for b in np.unique(table.layer[effect.taken]).tolist() if b < table.output_layer]


def rule_notes(layout: Layout) -> Iterator[str]:
    table = table_of(layout.setup.model)
    for effect in _effects(layout)[:_MOST_RULES_SHOWN]:
        if effect.taken.any():
            blocks = _blocks(layout, effect)
            source = f"blocks {block_ranges(blocks)}" if blocks else "the output layer"
            yield (
                f"{_name(layout, effect)} puts {table.size_bytes[effect.taken].sum() / GIB:.1f} "
                f"GiB of {source} on {layout.placement.names[effect.place]}."
            )


def rule_warnings(layout: Layout) -> Iterator[str]:
    table = table_of(layout.setup.model)
    is_fused = np.array(["gate_up_exps" in name for name in table.names])
    effects = _effects(layout)
    for effect in effects:
        name, blocks = _name(layout, effect), _blocks(layout, effect)
        if not effect.matched.any():
            yield f"{name} matches no tensor of this model, so it does nothing."
        elif not effect.taken.any():
            yield f"{name} matches no tensor that an earlier rule has left to it."
        elif effect.rule and (slip := _slip(effect.rule.pattern, blocks)):
            yield (
                f"{name} takes {len(blocks)} blocks ({block_ranges(blocks)}), because {slip}. "
                r"Write block numbers as ^blk\.(11|12)\. instead."
            )
        missed = is_fused & np.isin(table.layer, blocks) & ~effect.matched
        if effect.rule and missed.any() and re.search("gate", effect.rule.pattern):
            yield f"{name} misses this file's fused ffn_gate_up_exps tensors. Add gate_up to it."
    if layout.settings.overrides and not effects:
        yield "ik_llama.cpp ignores -ot when no layer is on a GPU."
    places = as_places(layout.placement.tensor_places)
    apart = [
        block
        for block, rows in table.ffn_rows.items()
        if {"gate", "up"} <= rows.keys() and places[rows["gate"]] != places[rows["up"]]
    ]
    if apart and (effects or layout.setup.build.is_ik):
        harm = (
            "can collapse ik's generation speed"
            if layout.setup.build.is_ik
            else "stops their fusion"
        )
        yield (
            f"Gate and up are on different devices in blocks {block_ranges(apart)}, which {harm}. "
            "Move them together."
        )


def _slip(pattern: str, blocks: list[int]) -> str | None:
    if re.search(r"\[[^\]]{0,200}\d\|\d", pattern):
        return "square brackets hold single digits, not numbers"
    number = re.search(r"\\d|\[\d|\d", pattern)
    if number is None or max(blocks, default=0) < 10:
        return None
    if not re.search(r"(blk|\\\.)", pattern[: number.start()]):
        return "nothing anchors the start of the number"
    named = {int(digits[:9]) for digits in re.findall(r"\d+", pattern)}
    is_literal = not re.search(r"\\d|\[", pattern)
    if (
        is_literal and not named.issuperset(blocks) and re.search(r"\d\)?\.", pattern)
    ) or re.search(r"(?<![\d\]])\[\d-\d\]\.\*", pattern):
        return "an unescaped dot also matches a digit"
    return None
