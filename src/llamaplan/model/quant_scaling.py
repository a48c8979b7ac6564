"""Moving a mix of tensor types towards a known size, or towards logged counts of types."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache

from llamaplan.model.quant_rules import Mix, block_of, fitting_type, matrices, part_of
from llamaplan.model.shapes import Blueprint
from llamaplan.model.tables import read_table
from llamaplan.model.tensor_types import Shape, TensorType, find_type, tensor_type

# The order in which quant makers spend bits, least first. Parts not named come last.
_CARE = """ffn_gate_exps ffn_up_exps ffn_down_exps token_embd embed_tokens shared_head_head
    ffn_gate_shexp ffn_up_shexp ffn_gate ffn_up attn_q attn_q_a attn_q_b attn_gate attn_output
    attn_qkv ssm_out eh_proj attn_kv_a_mqa attn_kv_b ffn_down_shexp attn_k ffn_down attn_v output"""
_CARE_RANKS = {part: rank for rank, part in enumerate(_CARE.split())}


def is_expert(name: str) -> bool:
    return part_of(name).endswith("_exps")


def mix_bytes(plan: Blueprint, mix: Mix) -> int:
    return sum(_bytes(mix.get(name, "f32"), shape) for name, shape in plan.shapes.items())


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
    waiting = sorted(filter(movable, mix), key=_care, reverse=up)
    while waiting:
        level = (min if up else max)(tensor_type(mix[name]).bits for name in waiting)
        stuck = set()
        for name in [name for name in waiting if tensor_type(mix[name]).bits == level]:
            shape = plan.shapes[name]
            step = _step(mix[name], shape, family, up)
            change = _bytes(step, shape) - _bytes(mix[name], shape) if step else 0
            if step and tensor_type(step).bits <= max_bits and abs(missing - change) < abs(missing):
                mix[name], missing = step, missing - change
            else:
                stuck.add(name)
        waiting = [name for name in waiting if name not in stuck]
    return mix


def mix_by_counts(plan: Blueprint, counts: Mapping[str, int], size_bytes: int | None) -> Mix | None:
    """Deal out a load log's types, the smallest to the tensors that get the least care."""
    shapes = matrices(plan)
    stock = _stock(counts, matrix_count=len(shapes), tensor_count=len(plan.shapes))
    if not stock:
        return None
    kinds = sorted(stock, key=lambda kind: kind.bits)

    def turn(name: str) -> tuple[bool, bool, tuple[int, int]]:
        # Rows that only small blocks divide choose before the others use those types up.
        return not is_expert(name), shapes[name][0] % 256 == 0, _care(name)

    mix = {}
    for name in sorted(shapes, key=turn):
        left = [kind for kind in kinds if stock[kind] > 0] or kinds[-1:]
        kind = next((kind for kind in left if kind.fits(shapes[name])), left[0])
        stock[kind] -= 1
        mix[name] = fitting_type(kind.name, shapes[name])
    if size_bytes:
        _trade_with_experts(plan, mix, size_bytes)
    return mix


def _stock(counts: Mapping[str, int], matrix_count: int, tensor_count: int) -> Counter[TensorType]:
    """The logged types that are left for the matrices."""
    stock = Counter({kind: n for name, n in counts.items() if (kind := find_type(name))})
    f32 = tensor_type("f32")
    stock[f32] -= tensor_count - matrix_count
    stock[tensor_type("f16")] += min(stock[f32], 0)  # old files keep routers in f16
    stock = +stock
    if stock:  # a log of another layout counts more or fewer tensors
        stock[stock.most_common(1)[0][0]] += matrix_count - stock.total()
    return +stock


def _trade_with_experts(plan: Blueprint, mix: Mix, size_bytes: int) -> None:
    """Grow the file without changing the counts: experts take types from small tensors."""
    missing = size_bytes - mix_bytes(plan, mix)
    donors = sorted((name for name in mix if not is_expert(name)), key=_care)
    floor_bits = min(tensor_type(mix[name]).bits for name in donors)
    for expert in sorted(filter(is_expert, mix), key=_care, reverse=True):
        low, shape = tensor_type(mix[expert]), plan.shapes[expert]
        if low.bits < floor_bits:
            continue
        for donor in donors:
            high, donor_shape = tensor_type(mix[donor]), plan.shapes[donor]
            if high.bits > low.bits and high.fits(shape) and low.fits(donor_shape):
                change = _bytes(high.name, shape) - _bytes(low.name, shape)
                change -= _bytes(high.name, donor_shape) - _bytes(low.name, donor_shape)
                if abs(missing - change) >= abs(missing):
                    return
                mix[expert], mix[donor], missing = high.name, low.name, missing - change
                break


def _care(name: str) -> tuple[int, int]:
    return _CARE_RANKS.get(part_of(name), len(_CARE_RANKS)), -block_of(name)


@cache
def _step(type_name: str, shape: Shape, family: str, up: bool) -> str | None:
    for ladder in (family, "small_block"):
        step = next_type(type_name, ladder, up=up)
        if step and tensor_type(step).fits(shape):
            return step
    return None


@cache
def _bytes(type_name: str, shape: Shape) -> int:
    return tensor_type(type_name).tensor_bytes(shape)
