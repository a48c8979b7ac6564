"""Weights that a faster memory holds only part of: a GPU's cache of experts, or the page cache."""

import numpy as np
from numpy.typing import NDArray

from llamaplan.basics.sizes import MIB
from llamaplan.cost.setup import Layout
from llamaplan.cost.table import as_places, table_of

# A text keeps coming back to about this many steps' worth of experts. It fits the hit rates that
# are reported for one model, with a tenth to five sixths of its experts held.
_STEPS_IN_USE = 2.8
NO_PINNING_VARIABLE = "GGML_CUDA_NO_PINNED"


def miss_share(held: float, touched: float, locality: float = 1.0) -> float:
    """Of the weights that a step reads, where it reads the share `touched` and the share `held`
    is kept, the most recently used first. Without any `locality`, all that is not held."""
    return (1 - held) / (1 + locality * held / (_STEPS_IN_USE * touched))


def expert_bytes(layout: Layout, *, on_host: bool) -> float:
    """Of those on the host, or else on the GPUs. Without an MTP block's."""
    table, placement = table_of(layout.setup.model), layout.placement
    is_there = (as_places(placement.tensor_places) == placement.host) == on_host
    return float(table.size_bytes[table.is_expert & ~table.is_mtp & is_there].sum())


def cacheable_bytes(layout: Layout) -> NDArray[np.float64]:
    """By layer. The GPU's cache serves only blocks that have all their experts on the host."""
    table, placement = table_of(layout.setup.model), layout.placement
    is_on_host = as_places(placement.tensor_places) == placement.host
    on_host = table.bytes_by_layer(table.is_expert & ~table.is_mtp & is_on_host)
    is_served = (on_host == table.expert_bytes) & (
        as_places(placement.layer_places) != placement.host
    )
    sizes: NDArray[np.float64] = on_host * is_served
    return sizes


def expert_cache_bytes(layout: Layout) -> NDArray[np.float64]:
    """By place. The engine shares it out as it does the layers."""
    placement = layout.placement
    layers = np.bincount(as_places(placement.layer_places), minlength=placement.host + 1)
    layers[placement.host] = 0
    sizes: NDArray[np.float64] = layout.expert_cache.size_mib * MIB * layers / max(layers.sum(), 1)
    return sizes


def is_mapped(layout: Layout) -> bool:
    """Whether the host's weights are pages of the file, which the system can drop."""
    settings = layout.settings
    has_card = any(site.device.is_card for site in layout.placement.sites)
    is_pinned = layout.traits.pins_despite_mmap and has_card
    is_pinned = is_pinned and not dict(settings.environment).get(NO_PINNING_VARIABLE)
    return settings.load_mode == "mmap" and not is_pinned
