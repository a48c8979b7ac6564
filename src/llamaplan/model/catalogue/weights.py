"""How many weights an entry has, counted without building any of its files."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

from llamaplan.domain import Tensor
from llamaplan.model.architectures.layers import is_listed
from llamaplan.model.catalogue.entries import CatalogueEntry


class WeightCounts(NamedTuple):
    total: int  # as most makers count them
    dense: int  # that every token reads, with the embeddings
    experts: int
    expert_share: float  # of those, that a token reads
    lazy: int  # in lookup tables that may stay on the disk

    @property
    def active(self) -> int:
        return round(self.dense + self.experts * self.expert_share)


@lru_cache(maxsize=512)
def weight_counts(entry: CatalogueEntry) -> WeightCounts:
    plan = entry.plan
    if entry.parent and entry.parent.plan.traits == plan.traits:
        return weight_counts(entry.parent)
    main_blocks = plan.metadata.main_blocks
    dense = experts = tables = mtp = 0
    for name, shape in plan.shapes.items():
        block, is_expert, is_table = _kind_of(name)
        if block >= main_blocks:
            mtp += prod(shape)
        elif is_expert:
            experts += prod(shape)
        elif is_table:
            tables += prod(shape)
        else:
            dense += prod(shape)
    total = dense + experts + tables
    return WeightCounts(
        total + mtp if is_listed(plan.architecture, "counted_with_mtp") else total,
        dense,
        experts,
        plan.metadata.count("expert_used_count") / (plan.experts or 1),
        tables if is_listed(plan.architecture, "lazy_tables") else 0,
    )


@lru_cache(maxsize=2**14)  # models have most names in common
def _kind_of(name: str) -> tuple[int, bool, bool]:
    """Its block, whether it holds experts, and whether it is a table beside the embeddings."""
    tensor = Tensor(name, (), "", 0)
    is_table = name != "token_embd.weight" and tensor.is_lookup_table
    return tensor.block or 0, tensor.is_routed_expert, is_table
