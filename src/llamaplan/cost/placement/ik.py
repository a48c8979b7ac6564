"""Where ik_llama.cpp places things: -ts by bytes, --n-cpu-moe from the back, and its --fit."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from llamaplan.basics.sizes import MIB
from llamaplan.cost.placement.matching import matching_tensors
from llamaplan.cost.placement.places import with_places
from llamaplan.cost.placement.sites import free_mib
from llamaplan.cost.setup import Layout, Setup
from llamaplan.cost.table import Mask, Places, as_places, table_of
from llamaplan.domain import ALL_LAYERS, InputError, Model, Settings

if TYPE_CHECKING:
    from llamaplan.cost.memory.totals import MemoryUse


def place_layers(bare: Layout) -> Places:
    settings, sites, blocks = bare.settings, bare.placement.sites, bare.setup.model.block_count
    layers = np.full(blocks + 1, bare.placement.host, dtype=np.uint8)
    asked = ALL_LAYERS if settings.gpu_layers is None or settings.fit else settings.gpu_layers
    if not sites or not asked:
        return layers
    first, gpus = max(blocks - asked, 0), len(sites)
    layers[first:] = last_gpu = gpus - 1
    if gpus == 1:
        return layers
    loads, allowance = _layer_loads(bare)
    shares = [*settings.tensor_split, *[0.0] * gpus][:gpus]
    if not sum(shares):
        shares = [max(free_mib(site) - settings.fit_margin_mib[0], 1) * MIB for site in sites]
    end = blocks + 1 if asked > blocks else blocks
    limits = np.cumsum(shares) / sum(shares) * (loads[first:end].sum() + allowance * gpus)
    # A layer goes to a GPU when at least half of it lies below that GPU's limit.
    middles = np.cumsum(loads[first:end]) - loads[first:end] / 2
    own_limits = np.maximum.accumulate(limits - allowance * np.arange(1, gpus + 1))
    layers[first:end] = np.minimum(np.searchsorted(own_limits, middles, side="right"), last_gpu)
    return layers


def layer_flags(bare: Layout, layers: Places) -> tuple[int, list[float]]:
    placement = bare.placement
    on_gpus = int((layers != placement.host).sum())
    loads, allowance = _layer_loads(bare)
    if layers[0] == placement.host:
        loads[table_of(bare.setup.model).output_layer] = 0
    own = np.bincount(layers, loads, placement.host + 1)[placement.gpus] + allowance
    counted = max(on_gpus - 1, min(on_gpus, 1))  # the output layer comes free with the first
    return counted, np.round(1000 * own / own.sum(), 1).tolist()


def obeys_rules(bare: Layout) -> bool:
    return bool(bare.placement.sites) and bare.settings.gpu_layers != 0


def cpu_moe_tensors(bare: Layout, layers: Places) -> Mask:
    return _expert_weights(bare.setup.model, _cpu_moe_blocks(bare, layers))


def is_fitting(setup: Setup, settings: Settings) -> bool:
    return bool(settings.fit)


def fitted(layout: Layout, memory_of: Callable[[Layout], "MemoryUse"]) -> Layout:
    """Whole blocks' experts leave each GPU from the end of its range. The context stays."""
    setup, settings, placement = layout.setup, layout.settings, layout.placement
    if settings.overrides or settings.cpu_moe_layers:
        raise InputError(
            "ik_llama.cpp refuses --fit together with -ot or --n-cpu-moe. Drop one of them."
        )
    table = table_of(setup.model)
    layers, places = as_places(placement.layer_places), as_places(placement.tensor_places).copy()
    loads, allowance = _layer_loads(layout)
    for gpu, row in enumerate(memory_of(layout).gpus):
        room = (row.capacity_mib - row.overhead_mib - settings.fit_margin_mib[0]) * MIB - allowance
        own = np.flatnonzero(layers == gpu)[::-1]
        moved_before = np.cumsum(table.expert_bytes[own]) - table.expert_bytes[own]
        blocks = own[loads[own].sum() - moved_before > room].tolist()
        places[_expert_weights(setup.model, blocks) & ~table.is_mtp] = placement.host
    return with_places(layout, layers, places, has_rules=True)


def _layer_loads(layout: Layout) -> tuple[NDArray[np.float64], float]:
    """The bytes by which ik shares out layers, and its compute allowance for each GPU."""
    model, table, settings = layout.setup.model, table_of(layout.setup.model), layout.settings
    loads = table.bytes_by_layer(~table.is_input & (~table.is_mtp | settings.mtp))
    loads[: table.run_blocks] += layout.cache_bytes_by_block()
    allowance = 4.0 * settings.ubatch * (_widest_ffn(model) + 2 * model.embedding_length)
    loads[table.output_layer] += max(4.0 * settings.ubatch * model.vocab_size - allowance, 0)
    return loads, allowance


@lru_cache(maxsize=64)
def _widest_ffn(model: Model) -> int:
    """Values per token that a block's feed-forward matrices put out."""
    tensors = table_of(model).tensors
    return max(
        (
            sum(
                tensor.shape[1] * (model.experts_used if tensor.is_routed_expert else 1)
                for tensor in (tensors[row] for row in rows.values())
                if len(tensor.shape) > 1
            )
            for rows in table_of(model).ffn_rows.values()
        ),
        default=0,
    )


def _cpu_moe_blocks(bare: Layout, layers: Places) -> list[int]:
    """The last blocks with experts; with several GPUs, the last of each GPU's range."""
    settings, gpus = bare.settings, len(bare.placement.sites)
    table, wanted, blocks = table_of(bare.setup.model), settings.cpu_moe_layers, len(layers) - 1
    if gpus < 2 or wanted >= blocks or settings.split_mode != "layer":
        return [int(block) for block in np.flatnonzero(table.expert_bytes)[-wanted:]]
    owners = np.minimum(layers[:-1], gpus - 1)
    exact = np.bincount(owners, minlength=gpus) * wanted / blocks
    counts = np.floor(exact + 0.5).astype(int)
    while counts.sum() > wanted:
        counts[np.argmax(np.where(counts > 0, counts - exact, -np.inf))] -= 1
    while counts.sum() < wanted:
        counts[np.argmin(counts - exact)] += 1
    return [
        int(block)
        for gpu, count in enumerate(counts)
        for block in np.flatnonzero(owners == gpu)[::-1][:count]
    ]


def _expert_weights(model: Model, blocks: Sequence[int]) -> Mask:
    """ik's own rules leave the experts' biases with their layer."""
    chosen = np.zeros(model.block_count + 1, dtype=bool)
    chosen[list(blocks)] = True
    in_blocks: Mask = chosen[table_of(model).layer]
    return in_blocks & matching_tensors(model, r"_exps\.(weight|scale)")
