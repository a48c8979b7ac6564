"""Tensor and graph splits, in which every GPU holds a part of each tensor."""

from llamaplan.cost.placement.sites import free_mib
from llamaplan.cost.setup import Layout, Setup
from llamaplan.cost.table import table_of
from llamaplan.model.architectures.layers import is_listed


def can_split(setup: Setup) -> bool:
    """llama.cpp refuses the other architectures. ik splits them by layers."""
    model = setup.model
    if setup.traits.tensor_split_mode == "tensor":
        return not is_listed(model.architecture, "no_tensor_split")
    has_block_inputs = "per_layer_model_proj.weight" in table_of(model).names
    return is_listed(model.architecture, "graph_split") and not has_block_inputs


def split_shares(layout: Layout) -> list[float] | None:
    """Each GPU's share of the tensors. None where they hold whole layers."""
    settings, sites, traits = layout.settings, layout.placement.sites, layout.traits
    is_asked = settings.split_mode == traits.tensor_split_mode and len(sites) > 1
    if not is_asked or not can_split(layout.setup):
        return None
    shares = [*settings.tensor_split, *[0.0] * len(sites)][: len(sites)]
    if not sum(shares):
        shares = [free_mib(site) if traits.splits_by_free_memory else 1.0 for site in sites]
    return [share / sum(shares) for share in shares]
