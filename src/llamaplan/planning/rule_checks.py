"""What the user's -ot rules really take, and the usual slips in them."""

import re
from collections.abc import Iterator

import numpy as np

from llamaplan.basics.sizes import GIB
from llamaplan.cost import Layout
from llamaplan.cost.placement.placing import RuleEffect, rule_effects
from llamaplan.cost.table import as_places, table_of
from llamaplan.dialects import block_pattern, block_ranges
from llamaplan.domain import CodedWarning, Warn

_MOST_RULES_SHOWN = 12


def _effects(layout: Layout) -> list[RuleEffect]:
    return rule_effects(layout, as_places(layout.placement.layer_places))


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


def rule_warnings(layout: Layout) -> Iterator[CodedWarning]:
    table = table_of(layout.setup.model)
    is_fused = np.array(["gate_up_exps" in name for name in table.names])
    effects = _effects(layout)
    for effect in effects:
        name, blocks = _name(layout, effect), _blocks(layout, effect)
        if effect.rule and (span := _mistaken_range(effect.rule.pattern)):
            yield Warn.RULE_HAS_RANGE(
                rule=name, blocks=block_ranges(blocks) or "none", pattern=_range_pattern(span)
            )
        elif not effect.matched.any():
            yield Warn.RULE_MATCHES_NOTHING(rule=name)
        elif not effect.taken.any():
            yield Warn.RULE_SHADOWED(rule=name)
        elif effect.rule and (slip := _slip(effect.rule.pattern, blocks)):
            yield Warn.RULE_TAKES_TOO_MUCH(
                rule=name, count=len(blocks), blocks=block_ranges(blocks), slip=slip
            )
        missed = is_fused & np.isin(table.layer, blocks) & ~effect.matched
        if effect.rule and missed.any() and re.search("gate", effect.rule.pattern):
            yield Warn.RULE_MISSES_FUSED(rule=name)
    if layout.settings.overrides and not effects:
        yield Warn.RULES_IGNORED(family=layout.traits.name)
    places = as_places(layout.placement.tensor_places)
    apart = [
        block
        for block, rows in table.ffn_rows.items()
        if {"gate", "up"} <= rows.keys() and places[rows["gate"]] != places[rows["up"]]
    ]
    is_grave = layout.traits.needs_gate_beside_up
    if apart and (effects or is_grave):
        harm = "can collapse ik's generation speed" if is_grave else "stops their fusion"
        yield Warn.GATE_AND_UP_APART(blocks=block_ranges(apart), harm=harm)


def _mistaken_range(pattern: str) -> str | None:
    """`[10-35]` is one. `3[04-9]` lists last digits, and `^blk\\.[0-46]` is as plans write."""
    for found in re.finditer(r"(?<![\d\]])\[(\d\d+-\d+|\d+-\d\d+)\]", pattern):
        digits = found[1].replace("-", "")
        if not (pattern.startswith("^") and list(digits) == sorted(set(digits))):
            return found[1]
    return None


def _range_pattern(span: str) -> str:
    first, last = (min(int(end[:9]), 999) for end in span.split("-"))
    return block_pattern(range(min(first, last), max(first, last) + 1))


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
