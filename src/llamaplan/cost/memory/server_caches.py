"""RAM that the server fills as requests come: checkpoints, and parked conversations."""

import numpy as np

from llamaplan.basics.sizes import MIB
from llamaplan.cost.setup import Layout
from llamaplan.cost.table import table_of

# Two near the last prompt's end, one at its last user message, and an older one to fall back on.
LEAST_CHECKPOINTS = 4


def server_cache_mib(layout: Layout) -> float:
    return prompt_cache_mib(layout) + checkpoints_mib(layout, layout.checkpoints)


def prompt_cache_mib(layout: Layout) -> float:
    limit_mib, traits = layout.settings.prompt_cache_mib, layout.traits
    if not (traits.always_has_server_caches or traits.has("prompt_cache")):
        return 0.0
    return layout.setup.machine.ram.size_gib * 1024 if limit_mib < 0 else limit_mib


def checkpoints_mib(layout: Layout, count: int) -> float:
    """With that many in each slot."""
    return count * layout.slots * layout.checkpoint_bytes / MIB


def parked_mib(layout: Layout, tokens: int, checkpoints: int) -> float:
    """One conversation in the prompt cache, which takes its checkpoints along."""
    sizes = [
        sum(cache.checkpoint_bytes or cache.cell_bytes * tokens for cache in caches)
        for caches in layout.caches
    ]
    state_bytes = np.array(sizes, dtype=float).take(table_of(layout.setup.model).layer_kind).sum()
    return (float(state_bytes) + checkpoints * layout.checkpoint_bytes) / MIB
