"""The best placement for fixed settings: layers shared out, then each GPU filled with experts."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from llamaplan.basics.sizes import MIB
from llamaplan.cost import Layout, Setup, memory_of
from llamaplan.cost.placement.places import bare_layout, follow_layers, with_places
from llamaplan.cost.table import Places, table_of
from llamaplan.domain import Settings

# Layers on the host, then on each GPU in order. The output layer is the last.
Split = tuple[int, ...]
_REFILLS = 4


class Placer:
    def __init__(
        self,
        setup: Setup,
        settings: Settings,
        margin_mib: float,
        *,
        parts: bool = True,
    ) -> None:
        """`parts` lets one block on each GPU keep only its down, or only its gate and up."""
        self.empty = bare_layout(setup, settings, settings.context or setup.model.context_length)
        self.table = table_of(setup.model)
        self.gpus, self.host = self.empty.placement.gpus, self.empty.placement.host
        self.margin_mib, self.parts = margin_mib, parts
        self._filled: dict[Split, Layout | None] = {}

    def best(self, cost: Callable[[Layout], float], *, refine: bool) -> Layout | None:
        costs: dict[Split, float] = {}

        def cost_of(split: Split) -> float:
            if split not in costs:
                layout = self.fill(split)
                costs[split] = np.inf if layout is None else cost(layout)
            return costs[split]

        split = min(self._starts(), key=cost_of)
        for step in (8, 4, 2, 1) if refine and cost_of(split) < np.inf else ():
            while cost_of(
                moved := min(self._moves(split, step), key=cost_of, default=split)
            ) < cost_of(split):
                split = moved
        return self.fill(split)

    def fill(self, split: Split) -> Layout | None:
        """None when it cannot be made to fit."""
        if split not in self._filled:
            self._filled[split] = self._fill(split)
        return self._filled[split]

    def _fill(self, split: Split) -> Layout | None:
        layers = self._layers(split)
        whole = follow_layers(self.empty, layers)
        loads = np.bincount(layers, self._dense_loads + self.table.expert_bytes, self.host + 1)
        sites = self.empty.placement.sites
        if all(loads[gpu] / MIB <= sites[gpu].device.memory_mib for gpu in self.gpus):
            layout = with_places(self.empty, layers, whole)
            surplus, host_fits = self._surplus_bytes(layout)
            if surplus.min(initial=0) >= 0:
                return layout if host_fits else None
        bare = self._without_experts(whole)
        room, _ = self._surplus_bytes(with_places(self.empty, layers, bare))
        if room.min() < 0:
            return None
        for _ in range(_REFILLS):  # experts bring their own compute buffer, so room may shrink
            places = bare.copy()
            taken = [self._add_experts(places, layers, gpu, room[gpu]) for gpu in self.gpus]
            layout = with_places(self.empty, layers, places)
            surplus, host_fits = self._surplus_bytes(layout)
            if surplus.min() >= 0:
                return layout if host_fits else None
            room = np.where(surplus < 0, taken + surplus, room)
        return None

    def _layers(self, split: Split) -> Places:
        return np.repeat(np.array([self.host, *self.gpus], dtype=np.uint8), split)

    def _without_experts(self, places: Places) -> Places:
        bare = places.copy()
        bare[self.table.is_expert & ~self.table.is_mtp] = self.host
        return bare

    def _surplus_bytes(self, layout: Layout) -> tuple[NDArray[np.float64], bool]:
        """Of each GPU beyond its margin, and whether the host has room."""
        memory = memory_of(layout)
        surplus = np.array([(row.spare_mib - self.margin_mib) * MIB for row in memory.gpus])
        return surplus, memory.host.spare_mib >= 0

    def _add_experts(self, places: Places, layers: Places, gpu: int, room: float) -> float:
        """The longest run of this GPU's blocks that fits, since each saves a trip to the CPU."""
        table = self.table
        blocks = np.flatnonzero((layers == gpu) & (table.expert_bytes > 0))
        if not len(blocks) or room <= 0:
            return 0.0
        sums = np.concatenate([[0], np.cumsum(table.expert_bytes[blocks])])
        ends = np.searchsorted(sums, sums[:-1] + room, side="right") - 1
        first = int(
            np.argmax(ends - np.arange(len(blocks)) + (sums[ends] - sums[:-1]) / (room + 1))
        )
        end = int(ends[first])
        taken = float(sums[end] - sums[first])
        if end > first:
            run = (table.layer >= blocks[first]) & (table.layer <= blocks[end - 1])
            places[table.is_expert & run] = gpu
        if self.parts and end - first < len(blocks):
            beside = table.is_expert & (
                table.layer == blocks[end if end < len(blocks) else first - 1]
            )
            # Gate and up stay together: both engines fuse them.
            for part in (beside & ~table.is_down, beside & table.is_down):
                if (size := float(table.size_bytes[part].sum())) <= room - taken:
                    places[part] = gpu
                    return taken + size
        return taken

    @cached_property
    def _dense_loads(self) -> NDArray[np.float64]:
        """Bytes of each layer without its experts."""
        table = self.table
        loads = table.bytes_by_layer(~(table.is_expert | table.is_input | table.is_mtp))
        if self.empty.settings.kv_offload:
            loads[: table.run_blocks] += self.empty.cache_bytes_by_block()
        return loads

    def _rooms(self) -> NDArray[np.float64]:
        """Bytes that each GPU has for layers, judged with the layers spread evenly."""
        layers = self._layers((0, *self._in_proportion(np.ones(len(self.gpus)))))
        whole = follow_layers(self.empty, layers)
        whole[self.table.is_expert & (self.table.layer == self.table.run_blocks // 2)] = self.host
        rows = memory_of(with_places(self.empty, layers, whole)).gpus
        spare = [
            row.spare_mib + row.weights_mib + row.context_mib - self.margin_mib for row in rows
        ]
        return np.array([max(mib, 1e-3) * MIB for mib in spare])

    def _in_proportion(self, shares: NDArray[np.float64]) -> list[int]:
        ends = np.round(np.cumsum(shares) / shares.sum() * len(self._dense_loads)).astype(int)
        counts: list[int] = np.diff(ends, prepend=0).tolist()
        return counts

    def _starts(self) -> Iterator[Split]:
        count = len(self._dense_loads)
        if not self.gpus:
            yield (count,)
            return
        rooms, dense = self._rooms(), self._dense_loads
        whole = dense + self.table.expert_bytes
        if len(self.gpus) > 1:
            # The fastest GPU reads all that every token needs; the others hold whole layers.
            sites = self.empty.placement.sites
            main = max(self.gpus, key=lambda gpu: sites[gpu].device.bandwidth_gbs)
            before = _greedy(whole, rooms[:main])
            after = _greedy(whole[sum(before) :][::-1], rooms[:main:-1])[::-1]
            yield (0, *before, count - sum(before) - sum(after), *after)
            yield (0, *self._in_proportion(rooms))
            yield (0, *self._in_proportion(np.ones_like(rooms)))
            packed = _greedy(whole[::-1], rooms[:0:-1])[::-1]
            yield (0, count - sum(packed), *packed)
        else:
            yield (0, count)
        is_remote = any(site.device.address for site in self.empty.placement.sites)
        if dense.sum() > 0.8 * rooms.sum() or is_remote:
            for loads in (dense, whole):
                for slack in (1.0, 0.9):  # the rooms are estimates
                    counts = _greedy(loads[::-1], rooms[::-1] * slack)[::-1]
                    yield (count - sum(counts), *counts)

    @staticmethod
    def _moves(split: Split, step: int) -> Iterator[Split]:
        for giver, taker in permutations(range(len(split)), 2):
            # With many GPUs, moves between neighbours or with the largest holder are enough.
            is_near = abs(giver - taker) == 1 or max(split[giver], split[taker]) == max(split)
            if split[giver] >= step and (is_near or len(split) <= 4):
                moved = list(split)
                moved[giver] -= step
                moved[taker] += step
                yield tuple(moved)


def _greedy(loads: NDArray[np.float64], rooms: NDArray[np.float64]) -> list[int]:
    """How many of the loads, in order, each room takes."""
    counts: list[int] = []
    for room in rooms:
        counts.append(int(np.searchsorted(np.cumsum(loads[sum(counts) :]), room, side="right")))
    return counts
