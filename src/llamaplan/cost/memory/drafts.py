"""The second context that speculation opens: a draft model's, or the MTP block's."""

from dataclasses import replace
from functools import lru_cache

from llamaplan.cost.placement.placing import place
from llamaplan.cost.setup import Layout, Setup
from llamaplan.cost.table import as_places, table_of
from llamaplan.domain import DraftFile, Model, Settings
from llamaplan.model.architectures.layers import is_listed

# What is assumed of a draft whose header is not at hand. The cache is that of 8 heads of 128.
_SIDE_BLOCKS = {"mtp": 1, "eagle3": 1}
_MOST_SIDE_BLOCKS, _SIDE_CELL_BYTES = 5, 4096


def side_draft_blocks(kind: str) -> int:
    return _SIDE_BLOCKS.get(kind, _MOST_SIDE_BLOCKS)


def side_draft_bytes(
    layout: Layout, draft: DraftFile, model_compute_bytes: float
) -> tuple[float, float, float]:
    """Weights, cache and compute buffer. The last is taken for the model's own, which errs high."""
    cache_bytes = side_draft_blocks(draft.kind) * _SIDE_CELL_BYTES * layout.placement.context
    has_none = draft.kind == "mtp" and is_listed(
        layout.setup.model.architecture, "mtp_shares_cache"
    )
    return draft.size_bytes, 0 if has_none else cache_bytes, model_compute_bytes


def draft_layout(layout: Layout) -> Layout | None:
    """It has weights of its own, which its own flags place."""
    setup = layout.setup
    if setup.draft is None:
        return None
    own = layout.drafting.settings
    settings = replace(
        _inherited(layout),
        # In llama.cpp, a draft takes every device unless it is told otherwise.
        devices=own.devices,
        gpu_layers=own.gpu_layers,
        overrides=own.overrides,
        cpu_moe_layers=own.cpu_moe_layers,
        cpu_moe_position=own.cpu_moe_position,
    )
    context = own.context or layout.placement.context
    return place(Setup(setup.draft, setup.machine, setup.build), settings, context)


def mtp_layout(layout: Layout) -> Layout | None:
    """The MTP blocks between the model's own embeddings and output layer, where those lie."""
    setup, placement = layout.setup, layout.placement
    if not layout.runs_mtp:
        return None
    own_setup, rows = _mtp_setup(setup)
    own = replace(
        placement,
        layer_places=placement.layer_places[-own_setup.model.block_count - 1 :],
        tensor_places=as_places(placement.tensor_places)[rows].tobytes(),
    )
    return Layout(own_setup, _inherited(layout), own)


@lru_cache(maxsize=16)  # a setup's identity is the key of what its layouts share
def _mtp_setup(setup: Setup) -> tuple[Setup, list[int]]:
    model, rows = _mtp_model(setup.model)
    return Setup(model, setup.machine, setup.build), rows


def _inherited(layout: Layout) -> Settings:
    """The main settings, but for the cache's types, and with no draft of the draft."""
    own = layout.drafting.settings
    return replace(
        layout.settings,
        cache_type_k=own.cache_type_k,
        cache_type_v=own.cache_type_v,
        mtp=False,
        draft_model=None,
        extra=(),
    )


@lru_cache(maxsize=16)
def _mtp_model(model: Model) -> tuple[Model, list[int]]:
    """And the row of each of its tensors in the whole model's table."""
    table = table_of(model)
    first, kept = table.run_blocks, table.is_mtp | (table.layer == table.output_layer)
    rows = [row for row, name in enumerate(table.names) if kept[row] and ".nextn." not in name]
    tensors = tuple(
        replace(t, name=t.name.replace(f"blk.{t.block}.", f"blk.{(t.block or 0) - first}."))
        for t in (table.tensors[row] for row in rows if row < len(model.tensors))
    )
    # A model that an earlier release stored does not say what its MTP blocks keep.
    usual = next(replace(x, state_elements=0) for x in reversed(model.layers[:first]) if x.heads)
    layers = tuple(next(iter(layer.beside), usual) for layer in model.layers[first:])
    return replace(model, tensors=tensors, layers=layers, mtp_blocks=0), rows
