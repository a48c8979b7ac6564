"""Arrays of places, as both families fill them in."""

import numpy as np

from llamaplan.cost.placement.sites import sites_for
from llamaplan.cost.setup import Layout, Setup, unplaced_layout
from llamaplan.cost.table import Mask, Places, as_places, table_of
from llamaplan.dialects.support import drafts_with_mtp
from llamaplan.domain import NOT_LOADED, Placement, Settings
from llamaplan.model.architectures.layers import is_listed


def bare_layout(setup: Setup, settings: Settings, context: int) -> Layout:
    """With its devices and its context, and no places yet."""
    return unplaced_layout(setup, settings, sites_for(setup, settings), context)


def follow_layers(layout: Layout, layers: Places) -> Places:
    """Every tensor on its layer's device."""
    table = table_of(layout.setup.model)
    places: Places = layers[table.layer]
    places[table.is_input] = layout.placement.host
    if not layout.settings.mtp and layout.setup.model.mtp_blocks:
        places[_skipped_mtp(layout)] = NOT_LOADED
    return places


def _skipped_mtp(layout: Layout) -> Mask:
    """Without drafting. Builds that can draft load it all, but for recent ones."""
    setup, table = layout.setup, table_of(layout.setup.model)
    architecture = setup.model.architecture
    skipped: Mask = table.is_mtp
    if drafts_with_mtp(setup.build, architecture) and not layout.traits.has("skips_unused_mtp"):
        return np.zeros_like(skipped)
    if is_listed(architecture, "always_loads_mtp_ffn"):
        skipped = skipped & ~table.is_ffn
    return skipped


def with_places(layout: Layout, layers: Places, places: Places, *, has_rules: bool) -> Layout:
    sites, context = layout.placement.sites, layout.placement.context
    placement = Placement(sites, layers.tobytes(), places.tobytes(), context, has_rules)
    return Layout(layout.setup, layout.settings, placement)


def has_own_placement(layout: Layout) -> bool:
    """Flags that make --fit give up."""
    s = layout.settings
    splits = len(layout.placement.sites) > 1 and (bool(s.tensor_split) or s.split_mode == "row")
    return s.gpu_layers is not None or bool(s.overrides or s.cpu_moe_layers) or splits


def is_all_on_gpus(layout: Layout) -> bool:
    """But for the input embeddings, which never leave the host."""
    on_host = as_places(layout.placement.tensor_places) == layout.placement.host
    return not (on_host & ~table_of(layout.setup.model).is_input).any()
