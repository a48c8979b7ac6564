"""A header's tensors as the sections of an entry, and back. Blocks that are alike stand once."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

from llamaplan.domain import Tensor
from llamaplan.model.architectures.parts import Shapes

BLOCK_RANGES = r"^[0-9]{1,4}(-[0-9]{1,4})?( [0-9]{1,4}(-[0-9]{1,4})?)*$"


def listed_shapes(table: Mapping[str, Any]) -> Shapes | None:
    if "tensors" not in table:
        return None
    by_block = {
        block: parts for ranges, parts in table.get("blocks", {}).items() for block in _in(ranges)
    }
    shapes = dict(table["tensors"])
    for block, parts in sorted(by_block.items()):
        shapes |= {f"blk.{block}.{part}": shape for part, shape in parts.items()}
    return {name: tuple(shape) for name, shape in shapes.items()}


def listed_types(table: Mapping[str, Any], names: Iterable[str]) -> dict[str, str]:
    by_part = table.get("kept_types", {})
    return {name: by_part[part] for name in names if (part := _part(name)) in by_part}


def shape_sections(tensors: Sequence[Tensor]) -> dict[str, Any]:
    by_block: dict[int | None, Shapes] = defaultdict(dict)
    for tensor in tensors:
        by_block[tensor.block][_part(tensor.name)] = tensor.shape
    outside, alike = by_block.pop(None, {}), defaultdict(list)
    for block, parts in by_block.items():
        alike[tuple(parts.items())].append(block or 0)
    blocks = {_ranges(sorted(numbers)): dict(parts) for parts, numbers in alike.items()}
    return {"tensors": outside, "blocks": blocks}


def unquantized_parts(tensors: Sequence[Tensor], kept: Mapping[str, str]) -> dict[str, str]:
    """Where this file keeps another type than `kept` says, or keeps one of which that knows not."""
    types: dict[str, set[str]] = defaultdict(set)
    for tensor in tensors:
        types[_part(tensor.name)].add(tensor.type_name)
    is_quantized = any(tensor.type_name != "f32" for tensor in tensors)
    return {
        _part(t.name): t.type_name
        for t in tensors
        if t.type_name != kept.get(t.name)
        and (t.name in kept or (is_quantized and types[_part(t.name)] in ({"f32"}, {"i32"})))
    }


def recipe_of(matrices: Sequence[Tensor]) -> list[tuple[str, str]]:
    """The exceptions in each part, then each part's usual type, then the commonest of all."""
    commonest = Counter(tensor.type_name for tensor in matrices).most_common(1)[0][0]
    by_part: dict[str, dict[str, list[Tensor]]] = defaultdict(lambda: defaultdict(list))
    for tensor in matrices:
        by_part[_part(tensor.name)][tensor.type_name].append(tensor)
    recipe = []
    for part, by_type in by_part.items():
        *others, usual = sorted(by_type, key=lambda type_name: len(by_type[type_name]))
        for type_name in others:
            blocks = "|".join(str(tensor.block) for tensor in by_type[type_name])
            recipe.append((rf"^blk\.({blocks})\.{re.escape(part)}$", type_name))
        if usual != commonest:
            recipe.append((rf"^(blk\.\d+\.)?{re.escape(part)}$", usual))
    return [*recipe, (".", commonest)]


def _part(name: str) -> str:
    return re.sub(r"^blk\.[0-9]+\.", "", name)


def _ranges(numbers: list[int]) -> str:
    runs = groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0])
    spans = ([number for _, number in run] for _, run in runs)
    return " ".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)


def _in(ranges: str) -> list[int]:
    ends = (list(map(int, span.split("-"))) for span in ranges.split())
    return [block for span in ends for block in range(span[0], span[-1] + 1)]
