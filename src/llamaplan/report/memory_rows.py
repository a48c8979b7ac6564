"""A prediction's memory as every view shows it: unified memory is one pool, with the GPU's part."""

from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter

from llamaplan.domain import HOST, DeviceMemory, Prediction

POOL = "Unified"
# What a row's total is made of. "caches" are the server's checkpoints and parked conversations.
USES: dict[str, Callable[[DeviceMemory], float]] = {
    "weights": attrgetter("weights_mib"),
    "context": attrgetter("context_mib"),
    "compute": attrgetter("compute_mib"),
    "caches": attrgetter("server_cache_mib"),
    "other": attrgetter("overhead_mib"),
}


def memory_rows(result: Prediction) -> list[DeviceMemory]:
    shared = [row for row in result.memory if row.pool_mib]
    if not shared:
        return list(result.memory)
    pool = DeviceMemory(
        POOL,
        weights_mib=sum(row.weights_mib for row in shared),
        context_mib=sum(row.context_mib for row in shared),
        compute_mib=sum(row.compute_mib for row in shared),
        overhead_mib=sum(row.overhead_mib for row in shared),
        capacity_mib=shared[0].pool_mib,
        server_cache_mib=sum(row.server_cache_mib for row in shared),
    )
    parts = [row for row in shared if row.device != HOST]
    if (host := shared[-1]).spare_mib < 0 <= pool.spare_mib:  # the rest is a carve-out
        parts.append(host)
    apart = [row for row in result.memory if not row.pool_mib]
    return [*apart, pool, *(replace(row, device=f"of it, {row.device}") for row in parts)]
