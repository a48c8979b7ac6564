"""A likely mix of tensor types for a file that llama-quantize's rules did not make."""

from collections.abc import Callable
from math import prod

from llamaplan.model.architectures.blueprint import Blueprint
from llamaplan.model.architectures.layers import is_listed
from llamaplan.model.quants.names import main_type, quant_words, standard_name
from llamaplan.model.quants.rules import (
    Mix,
    block_of,
    fitting_type,
    keeps_fp4,
    mix_by_rules,
    part_of,
)
from llamaplan.model.quants.scaling import (
    family_of,
    is_expert,
    mix_bytes,
    next_type,
    scale_to_size,
    tensor_bytes,
)
from llamaplan.model.quants.tensor_types import TensorType, tensor_type
from llamaplan.model.tables import read_table

# UD-Q8_K_XL files in the catalogue are 4% to 10% larger than Q8_0.
_DYNAMIC_Q8_GROWTH = 1.09
# A file only this much larger than the rules give has spent the bytes on its small tensors.
_SMALL_EXCESS = 1.01
_CLOSE_ENOUGH = 0.003
_TABLE = "per_layer_token_embd.weight"
_LEAST_OF_GUESS = 0.95


def guess_mix(plan: Blueprint, quant: str, size_bytes: int | None) -> Mix:
    kinds = [kind for word in quant_words(quant) if (kind := main_type(word))]
    kinds = sorted(kinds, key=lambda kind: kind.bits) or [_type_by_size(plan, size_bytes)]
    family = family_of(kinds[0])
    is_plain = standard_name(quant) is not None
    if kinds[0].bits >= 8 and not is_plain:
        mix = mix_by_rules(plan, "Q8_0" if kinds[0].bits < 16 else "BF16", imatrix=False)
        if not size_bytes and quant.upper().endswith("_XL"):
            size_bytes = round(mix_bytes(plan, mix) * _DYNAMIC_Q8_GROWTH)
        if not size_bytes:
            return mix
        if keeps_fp4(plan, "q8_0"):
            mix = scale_to_size(plan, mix, size_bytes, family, _is_active)
        return _scaled(plan, mix, size_bytes, family, is_expert if _keeps_8_bits(plan) else _any)
    mix = _starting_mix(plan, quant, kinds)
    if is_listed(plan.architecture, "lazy_tables") and plan.experts and _TABLE in mix:
        mix[_TABLE] = _table_type(plan, mix, kinds[0], size_bytes)
    if not size_bytes:
        return mix
    excess = size_bytes / mix_bytes(plan, mix)
    has_spare_bytes = is_plain and excess > 1 and (excess < _SMALL_EXCESS or _keeps_8_bits(plan))
    if has_spare_bytes or keeps_fp4(plan, kinds[0].name):
        mix = scale_to_size(plan, mix, size_bytes, "k", _is_active, max_bits=8.5)
    return _scaled(plan, mix, size_bytes, family, is_expert if plan.experts else _any)


def _scaled(
    plan: Blueprint, mix: Mix, size_bytes: int, family: str, first: Callable[[str], bool]
) -> Mix:
    """The others move too if those cannot get there: a ladder ends, and its steps are large."""
    for movable, ladder in ((first, family), (_is_active, family), (first, "lowest")):
        mix = scale_to_size(plan, mix, size_bytes, ladder, movable)
        if abs(mix_bytes(plan, mix) / size_bytes - 1) < _CLOSE_ENOUGH:
            break
    return mix


def _table_type(plan: Blueprint, mix: Mix, low: TensorType, size_bytes: int | None) -> str:
    """An n-gram table has 4 bits, or as many more as the file's size leaves room for."""
    if not size_bytes:
        return "iq4_nl" if low.bits < 5 else "q8_0"
    shape = plan.shapes[_TABLE]
    least = 1 if keeps_fp4(plan, low.name) else _LEAST_OF_GUESS
    rest_bytes = least * (mix_bytes(plan, mix) - tensor_bytes(mix[_TABLE], shape))
    fitting = (
        name for name in ("q8_0", "f8_e4m3", "q6_K", "q5_K") if tensor_type(name).fits(shape)
    )
    roomy = (name for name in fitting if tensor_bytes(name, shape) + rest_bytes <= size_bytes)
    return next(roomy, "iq4_nl")


def _starting_mix(plan: Blueprint, quant: str, kinds: list[TensorType]) -> Mix:
    if name := standard_name(quant):
        return mix_by_rules(plan, name, imatrix=True)
    low, word = kinds[0], next(iter(quant_words(quant)), "")
    if low.engines == "ik" or len(kinds) > 1:
        return _custom_mix(plan, quant, kinds)
    if plan.experts and quant.upper().startswith("UD-"):
        return _dynamic_mix(plan, word, low)
    name = standard_name(word) or standard_name(low.name)
    if name is None:
        return _custom_mix(plan, quant, kinds)
    mix = mix_by_rules(plan, name, imatrix=True)
    if word.endswith(("_L", "_XL")) and not standard_name(word) and "UD-" not in quant.upper():
        tables = [name for name in mix if not name.startswith("blk.")]  # bartowski's _L and _XL
        mix |= {name: fitting_type("q8_0", plan.shapes[name]) for name in tables}
    return mix


def _dynamic_mix(plan: Blueprint, word: str, low: TensorType) -> Mix:
    """Unsloth's: nothing that every token reads goes under 4 bits."""
    gate_up, down = read_table("quants.toml")["dynamic"].get(word, (low.name, low.name))
    if _keeps_8_bits(plan):
        active = "Q8_0" if low.bits >= 4 else "Q6_K"
    else:
        active = "Q8_0" if low.bits > 6 else "Q5_K_M" if low.bits > 5 else "Q4_K_M"
    mix = mix_by_rules(plan, active, imatrix=True)
    raised = next_type(down, family_of(tensor_type(down)), up=True) or down
    raise_all = _keeps_8_bits(plan) and gate_up == down and not word.endswith("_S")
    raised_blocks = plan.metadata.blocks // (1 if raise_all else 8)
    for name in mix:
        if part_of(name) in ("attn_k_b", "attn_v_b"):
            mix[name] = fitting_type("q8_0", plan.shapes[name])
        elif is_expert(name):
            chosen = raised if block_of(name) < raised_blocks else down
            mix[name] = _nearest_type(plan, name, chosen if "down" in name else gate_up)
    return mix


def _custom_mix(plan: Blueprint, quant: str, kinds: list[TensorType]) -> Mix:
    """As ubergarm's: the name is the type of gate and up, down gets more, attention the most."""
    low, down = kinds[0], kinds[-1].name
    if len(kinds) == 1 and not any(word in quant.lower() for word in ("smol", "pure")):
        while tensor_type(down).bits < low.bits + (0.2 if low.bits < 2 else 0.5):
            down = next_type(down, family_of(low), up=True) or "f32"
    active = "q8_0"
    if low.engines == "ik" and low.bits < 2:
        active = "iq4_ks"
    elif low.engines == "ik" and low.bits < 5 and low.interleave == 1:
        active = "iq6_k" if plan.experts else "iq5_k"
    bulk = ("ffn_gate", "ffn_up", "ffn_down")
    mix = mix_by_rules(plan, "Q8_0", imatrix=False)
    for name in mix:
        is_bulk = is_expert(name) if plan.experts else part_of(name) in bulk
        chosen = (down if "down" in name else low.name) if is_bulk else active
        mix[name] = _nearest_type(plan, name, chosen)
    return mix


def _nearest_type(plan: Blueprint, name: str, wanted: str) -> str:
    is_kept = is_expert(name) and keeps_fp4(plan, wanted)
    return "mxfp4" if is_kept else fitting_type(wanted, plan.shapes[name])


def _type_by_size(plan: Blueprint, size_bytes: int | None) -> TensorType:
    """For a name that says nothing: the largest usual type that the size allows."""
    if not size_bytes:
        return tensor_type("q4_K")
    bits = 8 * size_bytes / sum(map(prod, plan.shapes.values()))
    ladder = [tensor_type(name) for name in read_table("quants.toml")["ladders"]["k"].split()]
    return next((kind for kind in reversed(ladder) if kind.bits <= bits), ladder[0])


def _keeps_8_bits(plan: Blueprint) -> bool:
    return plan.experts > 0 and is_listed(plan.architecture, "active_at_8_bits")


def _is_active(name: str) -> bool:
    return not is_expert(name) and name != _TABLE


def _any(_name: str) -> bool:
    return True
