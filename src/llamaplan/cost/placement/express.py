"""A placement as explicit flags that mean the same to a build's server and to its bench."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from llamaplan.cost.placement.families import rules_for
from llamaplan.cost.placement.places import bare_layout
from llamaplan.cost.placement.placing import place
from llamaplan.cost.placement.sites import default_sites, listed_sites
from llamaplan.cost.setup import Layout, Setup
from llamaplan.cost.table import Mask, Places, TensorTable, as_places, table_of
from llamaplan.dialects import block_pattern
from llamaplan.domain import ALL_LAYERS, NOT_LOADED, Override, Settings, Site

# It moves nothing, but any rule turns the pipeline of several GPUs off, and its copies with it.
NO_PIPELINE_RULE = Override(r"^token_embd\.weight$", "CPU")


def express(layout: Layout, target: Setup | None = None) -> Settings:
    """-c, -dev, -ngl, -ts and -ot that put each tensor on the same device in `target`."""
    setup, placement = target or layout.setup, layout.placement
    traits, table = setup.traits, table_of(setup.model)
    settings = replace(
        layout.settings,
        context=placement.context,
        overrides=(),
        cpu_moe_layers=0,
        cpu_moe_position=None,
        tensor_split=(),
        fit=False if traits.fits_by_default else None,
        fit_margin_mib=Settings().fit_margin_mib,
        fit_min_context=Settings().fit_min_context,
    )
    listed = listed_sites(setup, settings.environment, settings.rpc_servers)
    sites = _same_devices(layout, listed)
    if settings.split_mode == "none":
        settings = replace(settings, split_mode="layer", main_gpu=0)
    left_out = setup.machine.left_out
    takes_all = sites == listed == default_sites(listed) and not left_out
    settings = replace(settings, devices=None if takes_all else tuple(s.name for s in sites))
    if setup.is_narrowed:
        settings = replace(
            settings, threads=layout.threads, devices=settings.devices if sites else ()
        )
    if not sites:
        has_local_gpu = setup.is_narrowed or any(not site.device.address for site in listed)
        return replace(
            settings,
            gpu_layers=0 if listed or left_out or setup.is_narrowed else None,
            devices=settings.devices if traits.takes_no_devices else None,
            # A GPU that cannot be left out would still take the prompts.
            streaming=settings.streaming and (traits.takes_no_devices or not has_local_gpu),
        )

    layers, wanted = as_places(placement.layer_places), as_places(placement.tensor_places)
    settings = _with_layer_flags(bare_layout(setup, settings, placement.context), layers)
    following = as_places(place(setup, settings, placement.context).placement.tensor_places)
    loaded = (wanted != NOT_LOADED) & (following != NOT_LOADED)
    buffers = [*(site.buffer for site in sites), "CPU"]
    rules = [
        Override(pattern, buffers[target_place])
        for target_place in np.unique(wanted[loaded & (wanted != following)]).tolist()
        for pattern in _patterns(table, loaded & (wanted != following) & (wanted == target_place))
    ]
    if placement.has_rules and not rules and replace(layout, setup=setup).could_pipeline:
        rules.append(NO_PIPELINE_RULE)
    return replace(settings, overrides=tuple(rules))


def _same_devices(layout: Layout, listed: tuple[Site, ...]) -> tuple[Site, ...]:
    """The layout's devices, under the names that the target gives them."""
    by_buffer = {site.buffer: site for site in listed}
    return tuple(by_buffer[site.buffer] for site in layout.placement.sites)


def _with_layer_flags(bare: Layout, layers: Places) -> Settings:
    rules, unsplit = rules_for(bare.setup), replace(bare.settings, gpu_layers=ALL_LAYERS)
    on_gpus, shares = rules.layer_flags(bare, layers)
    is_usual = (rules.place_layers(replace(bare, settings=unsplit)) == layers).all()
    if bare.settings.split_mode != "layer" and is_usual:  # -ts would share out every tensor
        shares = []
    return replace(
        bare.settings,
        gpu_layers=on_gpus if layers[0] == bare.placement.host else ALL_LAYERS,
        tensor_split=tuple(shares) if len(shares) > 1 and on_gpus else (),
    )


def _patterns(table: TensorTable, chosen: Mask) -> list[str]:
    """Anchored regexes that take exactly the chosen tensors, blocks with like parts together."""
    patterns = []
    blocks_by_parts: dict[str, list[int]] = defaultdict(list)
    for layer in np.unique(table.layer[chosen]).tolist():
        in_layer = table.layer == layer
        names = sorted({table.names[row] for row in np.flatnonzero(chosen & in_layer)})
        if layer == table.output_layer:
            patterns.append(f"^{_any_of(names)}$")
        else:
            blocks_by_parts[_parts_pattern(table, chosen, in_layer, names)].append(layer)
    return patterns + [
        rf"^blk\.{block_pattern(blocks)}\.{parts}" for parts, blocks in blocks_by_parts.items()
    ]


def _parts_pattern(table: TensorTable, chosen: Mask, in_layer: Mask, names: list[str]) -> str:
    mine = chosen[in_layer]
    if mine.all():
        return ""
    if np.array_equal(mine, table.is_expert[in_layer]):
        return "ffn_.*exps"
    suffixes = [name.split(".", 2)[2] for name in names]
    stems = sorted({suffix.partition(".")[0] for suffix in suffixes})
    left = [table.names[row].split(".")[2] for row in np.flatnonzero(in_layer & ~chosen)]
    return _any_of(suffixes) + "$" if set(left) & set(stems) else _any_of(stems) + r"\."


def _any_of(texts: list[str]) -> str:
    # A dot stands in for any character that a regex or a -ot list would read as its own.
    escaped = [
        "".join(r"\." if c == "." else c if c.isalnum() or c == "_" else "." for c in text)
        for text in texts
    ]
    return escaped[0] if len(escaped) == 1 else f"({'|'.join(escaped)})"
