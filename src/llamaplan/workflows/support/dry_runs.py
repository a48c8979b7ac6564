"""The engine's own count of memory, held against ours."""

from collections.abc import Mapping

from llamaplan.cost import Layout, memory_of
from llamaplan.engine import tools_of
from llamaplan.engine.jobs import Allocation


def gpu_excesses_mib(layout: Layout, theirs: Mapping[str, Allocation]) -> dict[str, float]:
    """By how much the dry run passes our figures for the same tool, on each GPU.

    A dry run that is no server opens no draft, and reserves logits that the server does not.
    """
    is_server = tools_of(layout.setup.build).DRY_RUN_ALLOCATES
    same = layout if is_server and layout.setup.draft is None else layout.as_bench()
    has_more_logits = same.reserved_outputs > layout.reserved_outputs
    excesses = {}
    for gpu, ours in enumerate(memory_of(same).gpus):
        if own := theirs.get(ours.device):
            excess_mib = own.weights_mib + own.context_mib - ours.weights_mib - ours.context_mib
            # Where the logits are, its compute buffer says nothing of the server's.
            if not (has_more_logits and gpu == layout.placement.output_place):
                excess_mib += own.compute_mib - ours.compute_mib
            excesses[ours.device] = excess_mib
    return excesses
