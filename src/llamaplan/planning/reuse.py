"""Checkpoints and the prompt cache, planned so that a conversation is not read twice."""

from dataclasses import replace

from llamaplan.basics.sizes import round_up
from llamaplan.cost import Layout
from llamaplan.cost.memory.server_caches import (
    LEAST_CHECKPOINTS,
    checkpoints_mib,
    parked_mib,
    prompt_cache_mib,
)
from llamaplan.domain import Settings
from llamaplan.planning.task import PlanTask

_CHECKPOINT_SPACING_TOKENS = 8192  # llama.cpp thins out the older ones to this
_STEP_MIB = 256


def with_server_caches(task: PlanTask, layout: Layout, room_mib: float) -> Settings:
    """Checkpoints come first, then room to park a conversation, then the engine's defaults."""
    settings, most = layout.settings, layout.checkpoints
    useful = min(LEAST_CHECKPOINTS + layout.slot_context // _CHECKPOINT_SPACING_TOKENS, most)
    cache_mib = prompt_cache_mib(layout)
    if cache_mib and "prompt_cache_mib" not in task.held_fields:
        kept = most if "checkpoints" in task.held_fields else useful
        left_mib = int(room_mib - checkpoints_mib(layout, kept)) // _STEP_MIB * _STEP_MIB
        full_mib = round_up(int(parked_mib(layout, layout.slot_context, kept)) + 1, _STEP_MIB)
        cache_mib = min(max(cache_mib, full_mib), left_mib)
        # The server parks no conversation that is larger than its cache.
        shortest = min(task.request.opening_tokens or task.request.cells, layout.slot_context)
        if cache_mib < parked_mib(layout, shortest, min(LEAST_CHECKPOINTS, kept)):
            cache_mib = 0
        settings = replace(settings, prompt_cache_mib=int(cache_mib))
    if most and "checkpoints" not in task.held_fields:
        fitting = int((room_mib - cache_mib) / checkpoints_mib(layout, 1))
        settings = replace(settings, checkpoints=min(max(fitting, LEAST_CHECKPOINTS), most))
    return settings
