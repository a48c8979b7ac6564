"""Moving a mix of tensor types towards a known size."""

from collections.abc import Callable
from functools import cache

from llamaplan.model.architectures.blueprint import Blueprint
from llamaplan.model.quants.rules import Mix, block_of, part_of
from llamaplan.model.quants.tensor_types import Shape, TensorType, tensor_type
from llamaplan.model.tables import read_table

# The order in which quant makers spend bits, least first. Parts not named come last.
_CARE = """ffn_gate_exps ffn_up_exps ffn_gate_up_exps ffn_down_exps per_layer_token_embd token_embd
    embed_tokens shared_head_head ffn_gate_shexp ffn_up_shexp ffn_gate ffn_up attn_q attn_q_a
    attn_q_b attn_gate attn_output attn_qkv ssm_out eh_proj attn_kv_a_mqa attn_kv_b ffn_down_shexp
    attn_k ffn_down attn_v output"""
_CARE_RANKS = {part: rank for rank, part in enumerate(_CARE.split())}


def is_expert(name: str) -> bool:
    return part_of(name).endswith("_exps")


def mix_bytes(plan: Blueprint, mix: Mix) -> int:
    types = mix | plan.kept_types
    return sum(tensor_bytes(types[name], shape) for name, shape in plan.shapes.items())


def next_type(type_name: str, family: str, *, up: bool) -> str | None:
    """The neighbouring step on a ladder of data/quants.toml."""
    bits = tensor_type(type_name).bits
    ladder = read_table("quants.toml")["ladders"][family].split()
    steps = (step for step in (ladder if up else ladder[::-1]) if tensor_type(step).bits != bits)
    return next((step for step in steps if (tensor_type(step).bits > bits) == up), None)


def family_of(kind: TensorType) -> str:
    if kind.engines == "ik":
        return "repacked" if kind.interleave > 1 else "ik"
    return "i" if kind.name.startswith("iq") else "k"


def scale_to_size(
    plan: Blueprint,
    mix: Mix,
    size_bytes: int,
    family: str,
    movable: Callable[[str], bool],
    *,
    max_bits: float = 16,
) -> Mix:
    """Step the movable tensors up or down, lowest or highest first, while that gets closer."""
    mix = dict(mix)
    missing = size_bytes - mix_bytes(plan, mix)
    up = missing > 0
    twins = _twins(mix)
    moved = (name for name in mix if movable(name) and name not in twins.values())
    waiting = sorted(moved, key=care_rank, reverse=up)
    while waiting:
        levels = {name: _level(name, mix[name]) for name in waiting}
        level = (min if up else max)(levels.values())
        stuck = set()
        for name in [name for name in waiting if levels[name] == level]:
            shape = plan.shapes[name]
            step = _step(mix[name], shape, family, up)
            change = tensor_bytes(step, shape) - tensor_bytes(mix[name], shape) if step else 0
            change *= 2 if name in twins else 1
            if step and tensor_type(step).bits <= max_bits and abs(missing - change) < abs(missing):
                mix[name] = mix[twins.get(name, name)] = step
                missing -= change
            else:
                stuck.add(name)
        waiting = [name for name in waiting if name not in stuck]
    return mix


def _twins(mix: Mix) -> dict[str, str]:
    """Each experts' up, and its gate. Published files give them one type; two would cost VRAM."""
    gates = {name: name.replace("_up_", "_gate_") for name in mix if ".ffn_up_exps." in name}
    return {name: gate for name, gate in gates.items() if mix.get(gate) == mix[name]}


def _level(name: str, type_name: str) -> float:
    """Published mixes keep the experts' down matrices about one bit above gate and up."""
    return tensor_type(type_name).bits - 0.9 * ("ffn_down_exps" in name)


def care_rank(name: str) -> tuple[int, int]:
    return _CARE_RANKS.get(part_of(name), len(_CARE_RANKS)), -block_of(name)


@cache
def _step(type_name: str, shape: Shape, family: str, up: bool) -> str | None:
    for ladder in (family, "small_block"):
        step = next_type(type_name, ladder, up=up)
        if step and tensor_type(step).fits(shape):
            return step
    return None


@cache
def tensor_bytes(type_name: str, shape: Shape) -> int:
    return tensor_type(type_name).tensor_bytes(shape)
