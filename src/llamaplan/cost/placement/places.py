"""Arrays of places, as both families fill them in."""

from llamaplan.cost.placement.sites import sites_for
from llamaplan.cost.setup import Layout, Setup
from llamaplan.cost.table import Places, as_places, table_of
from llamaplan.domain import NOT_LOADED, Placement, Settings


def bare_layout(setup: Setup, settings: Settings, context: int) -> Layout:
    """With its devices and its context, and no places yet."""
    return Layout(setup, settings, Placement(sites_for(setup, settings), b"", b"", context))


def follow_layers(layout: Layout, layers: Places) -> Places:
    """Every tensor on its layer's device."""
    table = table_of(layout.setup.model)
    places: Places = layers[table.layer]
    places[table.is_input] = layout.placement.host
    if not layout.settings.mtp:
        places[table.is_mtp] = NOT_LOADED
    return places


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
