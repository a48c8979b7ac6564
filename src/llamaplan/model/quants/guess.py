"""A likely mix of tensor types for a file that llama-quantize's rules did not make."""

from math import prod

from llamaplan.model.architectures.shapes import Blueprint
from llamaplan.model.quants.names import main_type, quant_words, standard_name
from llamaplan.model.quants.rules import Mix, block_of, fitting_type, mix_by_rules, part_of
from llamaplan.model.quants.scaling import family_of, is_expert, mix_bytes, next_type, scale_to_size
from llamaplan.model.quants.tensor_types import TensorType, tensor_type
from llamaplan.model.tables import read_table

# Logged files of the hybrid Qwens keep their few always-active tensors at 8 bits.
_ACTIVE_AT_8_BITS = ("qwen3next", "qwen35moe")
# UD-Q8_K_XL files in the catalogue are 4% to 10% larger than Q8_0.
_DYNAMIC_Q8_GROWTH = 1.09
# A file only this much larger than the rules give has spent the bytes on its small tensors.
_SMALL_EXCESS = 1.01


def guess_mix(plan: Blueprint, quant: str, size_bytes: int | None) -> Mix:
    kinds = [kind for word in quant_words(quant) if (kind := main_type(word))]
    kinds = sorted(kinds, key=lambda kind: kind.bits) or [_type_by_size(plan, size_bytes)]
    family = family_of(kinds[0])
    is_plain = standard_name(quant) is not None
    if kinds[0].bits >= 8 and not is_plain:
        mix = mix_by_rules(plan, "Q8_0" if kinds[0].bits < 16 else "BF16", imatrix=False)
        if not size_bytes and quant.upper().endswith("_XL"):
            size_bytes = round(mix_bytes(plan, mix) * _DYNAMIC_Q8_GROWTH)
        movable = is_expert if _keeps_8_bits(plan) else _any
        return scale_to_size(plan, mix, size_bytes, family, movable) if size_bytes else mix
    mix = _starting_mix(plan, quant, kinds)
    if not size_bytes:
        return mix
    excess = size_bytes / mix_bytes(plan, mix)
    if is_plain and excess > 1 and (excess < _SMALL_EXCESS or _keeps_8_bits(plan)):
        mix = scale_to_size(plan, mix, size_bytes, "k", _is_active, max_bits=8.5)
    return scale_to_size(plan, mix, size_bytes, family, is_expert if plan.experts else _any)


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
        elif is_expert(name) and mix[name] != "mxfp4":
            chosen = raised if block_of(name) < raised_blocks else down
            mix[name] = fitting_type(chosen if "down" in name else gate_up, plan.shapes[name])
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
    for name, current in mix.items():
        is_bulk = is_expert(name) if plan.experts else part_of(name) in bulk
        chosen = (down if "down" in name else low.name) if is_bulk else active
        if current != "mxfp4":
            mix[name] = fitting_type(chosen, plan.shapes[name])
    return mix


def _type_by_size(plan: Blueprint, size_bytes: int | None) -> TensorType:
    """For a name that says nothing: the largest usual type that the size allows."""
    if not size_bytes:
        return tensor_type("q4_K")
    bits = 8 * size_bytes / sum(map(prod, plan.shapes.values()))
    ladder = [tensor_type(name) for name in read_table("quants.toml")["ladders"]["k"].split()]
    return next((kind for kind in reversed(ladder) if kind.bits <= bits), ladder[0])


def _keeps_8_bits(plan: Blueprint) -> bool:
    return plan.architecture in _ACTIVE_AT_8_BITS


def _is_active(name: str) -> bool:
    return not is_expert(name)


def _any(_name: str) -> bool:
    return True
