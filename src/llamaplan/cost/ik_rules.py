"""Where ik_llama.cpp places things differently: -ngl, -ts by bytes, and --n-cpu-moe."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from llamaplan.basics.sizes import MIB
from llamaplan.cost.cache import layer_cache_bytes
from llamaplan.cost.matching import matching_tensors
from llamaplan.cost.setup import Layout, Setup
from llamaplan.cost.table import Mask, Places, table_of
from llamaplan.domain import ALL_LAYERS, Model, Placement, Settings, Site


def free_mib(site: Site) -> float:
    return max(site.device.memory_mib - site.device.used_mib, 1.0)


def layer_loads(
    setup: Setup, settings: Settings, sites: tuple[Site, ...], context: int
) -> tuple[NDArray[np.float64], float]:
    """The bytes by which ik shares out layers, and its compute allowance for each GPU."""
    model, table = setup.model, table_of(setup.model)
    layout = Layout(setup, settings, Placement(sites, b"", b"", context))
    loads = table.bytes_by_layer(~table.is_input & (~table.is_mtp | settings.mtp))
    caches = np.array([layer_cache_bytes(layout, kind) for kind in layout.layer_kinds])
    loads[: table.run_blocks] += caches[table.layer_kind]
    allowance = 4.0 * settings.ubatch * (_widest_ffn(model) + 2 * model.embedding_length)
    loads[-1] += max(4.0 * settings.ubatch * model.vocab_size - allowance, 0)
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


def place_layers(setup: Setup, settings: Settings, sites: tuple[Site, ...], context: int) -> Places:
    blocks, host = setup.model.block_count, len(sites)
    layers = np.full(blocks + 1, host, dtype=np.uint8)
    asked = ALL_LAYERS if settings.gpu_layers is None or settings.fit else settings.gpu_layers
    if not sites or not asked:
        return layers
    first = max(blocks - asked, 0)
    layers[first:] = host - 1
    if host == 1:
        return layers
    loads, allowance = layer_loads(setup, settings, sites, context)
    shares = [*settings.tensor_split, *[0.0] * host][:host]
    if not sum(shares):
        shares = [max(free_mib(site) - settings.fit_margin_mib[0], 1) * MIB for site in sites]
    end = blocks + (asked > blocks)
    limits = np.cumsum(shares) / sum(shares) * (loads[first:end].sum() + allowance * host)
    # A layer goes to a GPU when at least half of it lies below that GPU's limit.
    middles = np.cumsum(loads[first:end]) - loads[first:end] / 2
    own_limits = np.maximum.accumulate(limits - allowance * np.arange(1, host + 1))
    layers[first:end] = np.minimum(np.searchsorted(own_limits, middles, side="right"), host - 1)
    return layers


def cpu_moe_blocks(setup: Setup, settings: Settings, layers: Places, host: int) -> list[int]:
    """The last blocks with experts; with several GPUs, the last of each GPU's range."""
    table, wanted, blocks = table_of(setup.model), settings.cpu_moe_layers, len(layers) - 1
    if host < 2 or wanted >= blocks or settings.split_mode != "layer":
        return [int(block) for block in np.flatnonzero(table.expert_bytes)[-wanted:]]
    owners = np.minimum(layers[:-1], host - 1)
    exact = np.bincount(owners, minlength=host) * wanted / blocks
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


def expert_weights(model: Model, blocks: Sequence[int]) -> Mask:
    """ik's own rules leave the experts' biases with their layer."""
    chosen = np.zeros(model.block_count + 1, dtype=bool)
    chosen[list(blocks)] = True
    in_blocks: Mask = chosen[table_of(model).layer]
    return in_blocks & matching_tensors(model, r"_exps\.(weight|scale)")
