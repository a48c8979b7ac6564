"""The size of the KV cache and of the recurrent state."""

from functools import lru_cache

from llamaplan.cost.setup import Layout, round_up
from llamaplan.domain import Layer
from llamaplan.model import row_bytes

_cached_row_bytes = lru_cache(maxsize=256)(row_bytes)


def cell_bytes(layout: Layout, layer: Layer) -> int:
    """K and V of one token in one layer."""
    if layer.cache in ("recurrent", "none"):
        return 0
    settings = layout.settings
    keys = _cached_row_bytes(settings.cache_type_k, layer.kv_heads * layer.key_length)
    if layer.cache == "latent":
        return keys
    width = layer.kv_heads * layer.value_length
    if not layout.flash:  # V is stored transposed, every layer as wide as the widest
        kinds = layout.layer_kinds
        width = max(kind.kv_heads * kind.value_length for kind in kinds)
    return keys + _cached_row_bytes(settings.cache_type_v, width)


def has_short_window_cache(layout: Layout) -> bool:
    full = layout.settings.full_window_cache
    return not (layout.setup.build.is_ik if full is None else full)


def layer_cells(layout: Layout, layer: Layer) -> int:
    """Per stream."""
    if layer.cache != "window" or not has_short_window_cache(layout):
        return layout.stream_cells
    sharing = layout.slots // layout.streams
    wanted = layout.setup.model.window_tokens * sharing + layout.micro_batch
    return round_up(min(layout.stream_cells, wanted), 256)


def layer_cache_bytes(layout: Layout, layer: Layer) -> int:
    cells = layer_cells(layout, layer) * layout.streams
    return cells * cell_bytes(layout, layer) + 4 * layer.state_elements * layout.slots


def checkpoint_bytes(layout: Layout) -> int:
    """One copy of the state that the server cannot roll back."""
    model = layout.setup.model
    windows_slide = has_short_window_cache(layout)
    return sum(
        4 * layer.state_elements
        + (layer.cache == "window" and windows_slide)
        * min(model.window_tokens, layout.stream_cells)
        * cell_bytes(layout, layer)
        for layer in model.layers
        if layer.cache == "window" or layer.state_elements
    )
