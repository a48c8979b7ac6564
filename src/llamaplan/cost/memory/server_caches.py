"""RAM that the server fills as requests come: checkpoints, and parked conversations."""

from llamaplan.basics.sizes import MIB
from llamaplan.cost.memory.drafts import draft_layout, mtp_layout
from llamaplan.cost.setup import Layout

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


def reserved_mib(layout: Layout) -> float:
    """RAM that a plan must leave beside the model."""
    return checkpoints_mib(layout, min(layout.checkpoints, LEAST_CHECKPOINTS))


def parked_mib(layout: Layout, tokens: int, checkpoints: int) -> float:
    """One conversation in the prompt cache, which takes its checkpoints and its draft's along."""
    contexts = filter(None, (layout, mtp_layout(layout), draft_layout(layout)))
    state_bytes = sum(c.by_block(lambda cache: cache.parked_bytes(tokens)).sum() for c in contexts)
    return (float(state_bytes) + checkpoints * layout.checkpoint_bytes) / MIB
