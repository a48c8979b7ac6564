"""A mix of tensor types from the counts that a load log prints, and the file's size."""

from collections import Counter
from collections.abc import Mapping
from itertools import combinations

from llamaplan.model.architectures.blueprint import Blueprint
from llamaplan.model.quants.rules import Mix, fitting_type, matrices
from llamaplan.model.quants.scaling import care_rank, is_expert, mix_bytes, tensor_bytes
from llamaplan.model.quants.tensor_types import TensorType, find_type, tensor_type

_COUNT_TOLERANCE = 0.01  # a log that differs more is of a file with other tensors
_SIZE_TOLERANCE = 0.0002


def mix_by_counts(plan: Blueprint, counts: Mapping[str, int], size_bytes: int | None) -> Mix | None:
    """Deal out the logged types, the smallest to the tensors that get the least care."""
    shapes = matrices(plan)
    stock = Counter({kind: n for name, n in counts.items() if (kind := find_type(name))})
    if abs(stock.total() / len(plan.shapes) - 1) > _COUNT_TOLERANCE:
        return None
    stock.subtract(map(tensor_type, plan.kept_types.values()))
    kinds: list[TensorType] = sorted(+stock, key=lambda kind: kind.bits)

    if not kinds:
        return None

    def turn(name: str) -> tuple[bool, bool, tuple[int, int]]:
        # Rows that only small blocks divide choose before the others use those types up.
        return not is_expert(name), shapes[name][0] % 256 == 0, care_rank(name)

    mix = {}
    for name in sorted(shapes, key=turn):
        left = [kind for kind in kinds if stock[kind] > 0] or kinds[-1:]
        kind = next((kind for kind in left if kind.fits(shapes[name])), left[0])
        stock[kind] -= 1
        mix[name] = fitting_type(kind.name, shapes[name])
    if size_bytes:
        _trade_with_experts(plan, mix, size_bytes)
        _trade_among_active(plan, mix, size_bytes)
    return mix


def _trade_with_experts(plan: Blueprint, mix: Mix, size_bytes: int) -> None:
    """Grow the file in large steps: experts take higher types from small tensors."""
    missing = size_bytes - mix_bytes(plan, mix)
    donors = sorted((name for name in mix if not is_expert(name)), key=care_rank)
    floor_bits = min(tensor_type(mix[name]).bits for name in donors)
    for expert in sorted(filter(is_expert, mix), key=care_rank, reverse=True):
        if tensor_type(mix[expert]).bits < floor_bits:
            continue
        changes = ((donor, _swap_bytes(plan, mix, expert, donor)) for donor in donors)
        donor, change = next((pair for pair in changes if pair[1] > 0), (expert, 0))
        if abs(missing - change) >= abs(missing):
            return
        mix[expert], mix[donor], missing = mix[donor], mix[expert], missing - change


def _trade_among_active(plan: Blueprint, mix: Mix, size_bytes: int) -> None:
    """What the experts leave of the size tells how the other types are shared out."""
    missing = size_bytes - mix_bytes(plan, mix)
    active = [n for n in mix if n.startswith("blk.") and not is_expert(n) and "nextn" not in n]
    while abs(missing) > _SIZE_TOLERANCE * size_bytes:
        unlike = {(plan.shapes[name], mix[name]): name for name in active}.values()
        swaps = [(_swap_bytes(plan, mix, a, b), a, b) for a, b in combinations(unlike, 2)]
        closer = [swap for swap in swaps if abs(missing - swap[0]) < abs(missing)]
        if not closer:
            return
        change, first, second = max(closer, key=lambda swap: abs(swap[0]))
        mix[first], mix[second], missing = mix[second], mix[first], missing - change


def _swap_bytes(plan: Blueprint, mix: Mix, first: str, second: str) -> int:
    """How much the file grows if two tensors swap types; 0 if they cannot."""
    pairs = [(plan.shapes[a], mix[a], mix[b]) for a, b in ((first, second), (second, first))]
    if not all(tensor_type(new).fits(shape) for shape, _, new in pairs):
        return 0
    return sum(tensor_bytes(new, shape) - tensor_bytes(old, shape) for shape, old, new in pairs)
