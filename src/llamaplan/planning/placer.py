"""The best placement for fixed settings: layers shared out, then each GPU filled with experts."""

from collections.abc import Callable, Iterator
from functools import cache, cached_property
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from llamaplan.basics.sizes import MIB
from llamaplan.cost import Layout, memory_of
from llamaplan.cost.memory.server_caches import reserved_mib
from llamaplan.cost.placement.families import rules_for
from llamaplan.cost.placement.places import bare_layout, follow_layers, is_all_on_gpus, with_places
from llamaplan.cost.table import Places, as_places, table_of
from llamaplan.domain import NOT_LOADED, Settings
from llamaplan.planning.task import PlanTask

# Layers on the host, then on each GPU in order. The output layer is the last.
Split = tuple[int, ...]
_REFILLS = 4
_SAME_SPEED = 1.003
_HURDLE, _REMOTE_HURDLE = 1.03, 1.02


def placement_hurdle(layout: Layout) -> float:
    """The gain that a placement must predict where it has a cost that the rates do not show.

    A block on the CPU can turn fused kernels off for all (llama.cpp#20377), few reports say what
    a pipeline is worth, and another host is trouble.
    """
    placement = layout.placement
    has_host_block = bool(placement.sites) and placement.layer_places[0] == placement.host
    gives_up_pipeline = placement.has_rules and layout.could_pipeline and is_all_on_gpus(layout)
    hurdle = _HURDLE if has_host_block or gives_up_pipeline else 1.0
    return hurdle * (_REMOTE_HURDLE if any(s.device.address for s in placement.sites) else 1)


class Placer:
    def __init__(
        self, task: PlanTask, settings: Settings, margin_mib: float, *, parts: bool = True
    ) -> None:
        """`parts` lets one block on each GPU keep only its down, or only its gate and up."""
        setup = task.setup
        self.empty = bare_layout(setup, settings, settings.context or setup.model.context_length)
        self.table, self.sites = table_of(setup.model), self.empty.placement.sites
        self.gpus, self.host = self.empty.placement.gpus, self.empty.placement.host
        wider_mib = [task.wider_margins_mib.get(site.buffer, 0) for site in self.sites]
        self.margins_mib, self.parts = margin_mib + np.array(wider_mib), parts
        self._filled: dict[Split, Layout | None] = {}

    def best(self, cost: Callable[[Layout], float], *, refine: bool) -> Layout | None:
        @cache
        def cost_of(split: Split) -> float:
            layout = self.fill(split)
            return np.inf if layout is None else cost(layout) * placement_hurdle(layout)

        if self.empty.settings.split_mode not in ("layer", "none") and len(self.gpus) > 1:
            # Every GPU has a part of each tensor, so there are no layers to share out.
            layers = rules_for(self.empty.setup).place_layers(self.empty)
            return self.fill((0, *np.bincount(layers, minlength=self.host).tolist()))
        starts = [start for start in dict.fromkeys(self._starts()) if self.fill(start)]
        if not starts:
            return None
        split = min(starts, key=cost_of) if starts[1:] else starts[0]
        for step in (8, 4, 2, 1) if refine else ():
            while cost_of(
                moved := min(self._moves(split, step), key=cost_of, default=split)
            ) < cost_of(split):
                split = moved
        return self.fill(self._levelled(split, cost_of) if refine else split)

    def _levelled(self, fastest: Split, cost_of: Callable[[Split], float]) -> Split:
        """Equal cards with loads as equal as they can be at the same speed."""
        loads = self._dense_loads + self.table.expert_bytes

        def unevenness(split: Split) -> float:
            held = np.bincount(self._layers(split), loads, self.host + 1)
            return sum(float(held[gpus].var()) for gpus in self._equal_cards)

        def evener(split: Split) -> list[Split]:
            """The evenest first, since only those that are tried cost time."""
            splits = [self._shared_equally(split), *self._moves(split, 1)]
            same_total = (
                other
                for other in splits
                if all(_count(other, gpus) == _count(split, gpus) for gpus in self._equal_cards)
            )
            return sorted(
                (s for s in same_total if unevenness(s) < unevenness(split)), key=unevenness
            )

        most, split = cost_of(fastest) * _SAME_SPEED, fastest
        while better := next((other for other in evener(split) if cost_of(other) <= most), None):
            split = better
        return split

    def _shared_equally(self, split: Split) -> Split:
        even = list(split)
        for gpus in self._equal_cards:
            count, more = divmod(_count(split, gpus), len(gpus))
            for rank, gpu in enumerate(gpus):
                even[1 + gpu] = count + (rank < more)
        return tuple(even)

    @cached_property
    def _equal_cards(self) -> list[list[int]]:
        groups: dict[tuple[str, float, float], list[int]] = {}
        for gpu, site in enumerate(self.sites):
            key = site.device.name, site.device.memory_mib, self.margins_mib[gpu]
            groups.setdefault(key, []).append(gpu)
        return [gpus for gpus in groups.values() if len(gpus) > 1]

    def fits_without_host_layers(self) -> bool:
        return any(self.fill(split) for split in self._starts() if not split[0])

    def fill(self, split: Split) -> Layout | None:
        """None when it cannot be made to fit."""
        if split not in self._filled:
            self._filled[split] = self._fill(split)
        return self._filled[split]

    def _fill(self, split: Split) -> Layout | None:
        layers = self._layers(split)
        whole = follow_layers(self.empty, layers)
        loads = np.bincount(layers, self._dense_loads + self.table.expert_bytes, self.host + 1)
        if all(loads[gpu] / MIB <= self.sites[gpu].device.memory_mib for gpu in self.gpus):
            for has_rules in (False, True):  # a pipeline's copies are the first thing to give up
                layout = with_places(self.empty, layers, whole, has_rules=has_rules)
                surplus, host_fits = self._surplus_bytes(layout)
                if surplus.min(initial=0) >= 0 and host_fits:
                    return layout
                if not layout.is_pipelined:
                    break
            if surplus.min(initial=0) >= 0:
                return None
        bare = self._without_experts(whole)
        room, _ = self._surplus_bytes(with_places(self.empty, layers, bare, has_rules=True))
        if room.min() < 0:
            return None
        for _ in range(_REFILLS):  # experts bring their own compute buffer, so room may shrink
            places = bare.copy()
            taken = [self._add_experts(places, layers, gpu, room[gpu]) for gpu in self.gpus]
            layout = with_places(self.empty, layers, places, has_rules=True)
            surplus, host_fits = self._surplus_bytes(layout)
            if surplus.min() >= 0:
                return layout if host_fits else None
            room = np.where(surplus < 0, taken + surplus, room)
        return None

    def _layers(self, split: Split) -> Places:
        return np.repeat(np.array([self.host, *self.gpus], dtype=np.uint8), split)

    def _without_experts(self, places: Places) -> Places:
        bare = places.copy()
        is_idle = (places != NOT_LOADED) & (not self.empty.settings.mtp)  # loaded, and never run
        bare[self.table.is_expert & (~self.table.is_mtp | is_idle)] = self.host
        return bare

    def _surplus_bytes(self, layout: Layout) -> tuple[NDArray[np.float64], bool]:
        """Of each GPU beyond its margin, and whether the host has room."""
        memory = memory_of(layout)
        surplus = (np.array([row.spare_mib for row in memory.gpus]) - self.margins_mib) * MIB
        return surplus, memory.host.spare_mib >= self._reserved_mib

    @cached_property
    def _reserved_mib(self) -> float:
        return reserved_mib(self.empty)

    def _add_experts(self, places: Places, layers: Places, gpu: int, room: float) -> float:
        """The longest run of this GPU's blocks that fits, since each saves a trip to the CPU."""
        table = self.table
        blocks = np.flatnonzero((layers == gpu) & (table.expert_bytes > 0))
        if not len(blocks) or room <= 0:
            return 0.0
        sums = np.concatenate([[0], np.cumsum(table.expert_bytes[blocks])])
        ends = np.searchsorted(sums, sums[:-1] + room, side="right") - 1
        trips = np.concatenate([[0], np.cumsum(table.visits[blocks])])  # a looped block has several
        first = int(np.argmax(trips[ends] - trips[:-1] + (sums[ends] - sums[:-1]) / (room + 1)))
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

    @property
    def _typical_block(self) -> int:
        """The first with experts from the middle on."""
        middle = (self.table.last_block + 1) // 2
        return middle + int(np.argmax(self.table.expert_bytes[middle:] > 0))

    def _rooms(self) -> NDArray[np.float64]:
        """Bytes that each GPU has for layers, judged with the layers spread evenly."""
        layers = self._layers((0, *self._in_proportion(np.ones(len(self.gpus)))))
        whole = follow_layers(self.empty, layers)
        whole[self.table.is_expert & (self.table.layer == self._typical_block)] = self.host
        rows = memory_of(with_places(self.empty, layers, whole, has_rules=True)).gpus
        spare_mib = np.array([row.spare_mib + row.weights_mib + row.context_mib for row in rows])
        rooms: NDArray[np.float64] = np.maximum(spare_mib - self.margins_mib, 1e-3) * MIB
        return rooms

    def _in_proportion(self, shares: NDArray[np.float64]) -> list[int]:
        ends = np.round(np.cumsum(shares) / shares.sum() * len(self._dense_loads)).astype(int)
        counts: list[int] = np.diff(ends, prepend=0).tolist()
        return counts

    def _starts(self) -> Iterator[Split]:
        count = len(self._dense_loads)
        if not self.gpus:
            yield (count,)
            return
        if self._has_room_to_spare((0, count)):
            yield (0, count)
            return
        rooms, dense = self._rooms(), self._dense_loads
        whole = dense + self.table.expert_bytes
        if len(self.gpus) > 1:
            # The fastest GPU reads all that every token needs; the others hold whole layers.
            main = max(self.gpus, key=lambda gpu: self.sites[gpu].device.bandwidth_gbs)
            before = _greedy(whole, rooms[:main])
            after = _greedy(whole[sum(before) :][::-1], rooms[:main:-1])[::-1]
            yield (0, *before, count - sum(before) - sum(after), *after)
            yield (0, *self._in_proportion(rooms))
            yield (0, *self._in_proportion(np.ones_like(rooms)))
            packed = _greedy(whole[::-1], rooms[:0:-1])[::-1]
            yield (0, count - sum(packed), *packed)
            speeds = np.array([site.device.bandwidth_gbs for site in self.sites])
            for slowest in np.unique(speeds)[1:]:  # slower GPUs sit out
                yield (0, *self._in_proportion(rooms * (speeds >= slowest)))
        else:
            yield (0, count)
        is_remote = any(site.device.address for site in self.sites)
        if dense.sum() > 0.8 * rooms.sum() or is_remote:
            for loads in (dense, whole):
                for slack in (1.0, 0.9):  # the rooms are estimates
                    counts = _greedy(loads[::-1], rooms[::-1] * slack)[::-1]
                    yield (count - sum(counts), *counts)

    def _has_room_to_spare(self, split: Split) -> bool:
        """On the only GPU, so that no layer could gain by a move to the host."""
        if len(self.sites) > 1 or self.sites[0].device.address or not (layout := self.fill(split)):
            return False
        is_held = self.table.is_expert & (as_places(layout.placement.tensor_places) != self.host)
        expert_bytes = float(self.table.size_bytes[is_held].sum())
        return is_all_on_gpus(layout) or expert_bytes > self._dense_loads.sum() / 3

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


def _count(split: Split, gpus: list[int]) -> int:
    return sum(split[1 + gpu] for gpu in gpus)


def _greedy(loads: NDArray[np.float64], rooms: NDArray[np.float64]) -> list[int]:
    """How many of the loads, in order, each room takes."""
    counts: list[int] = []
    for room in rooms:
        counts.append(int(np.searchsorted(np.cumsum(loads[sum(counts) :]), room, side="right")))
    return counts
