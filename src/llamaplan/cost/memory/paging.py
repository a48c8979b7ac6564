"""Weights that have no room in RAM, and are read from the disk whenever they are needed."""

from dataclasses import replace

import numpy as np

from llamaplan.basics.sizes import MIB
from llamaplan.cost.memory.server_caches import reserved_mib
from llamaplan.cost.repacking import is_repacked
from llamaplan.cost.residency import is_mapped
from llamaplan.cost.setup import Layout
from llamaplan.cost.table import as_places, table_of
from llamaplan.domain import DeviceMemory

_LEAST_HELD_SHARE = 0.02  # of the pageable weights: with less, one step's pages push each other out
_ROUNDING_MIB = 2


def with_paging(layout: Layout, host: DeviceMemory) -> DeviceMemory:
    """The host's row with only those weights that have room."""
    if layout.setup.machine.disk is None or not is_mapped(layout):
        return host
    short_mib = reserved_mib(layout) - host.spare_mib
    if short_mib <= 0:
        return host
    most_mib = min(pageable_bytes(layout) / MIB, host.weights_mib) * (1 - _LEAST_HELD_SHARE)
    paged_mib = min(short_mib + _ROUNDING_MIB, most_mib)
    return replace(host, weights_mib=host.weights_mib - paged_mib, paged_mib=paged_mib)


def pageable_bytes(layout: Layout, *, of_experts: bool = False) -> float:
    """A repacked copy cannot be dropped. A table's rows are seldom read, so it is left out."""
    table, placement = table_of(layout.setup.model), layout.placement
    copied = [name for name in table.type_names if is_repacked(layout, name)]
    is_pageable = (as_places(placement.tensor_places) == placement.host) & ~table.is_lazy
    if copied:
        is_pageable &= ~np.isin([tensor.type_name for tensor in table.tensors], copied)
    return float(
        table.size_bytes[is_pageable & table.is_expert if of_experts else is_pageable].sum()
    )
