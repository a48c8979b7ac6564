"""Where llama.cpp places things: -ngl and -ts by layers, --n-cpu-moe from the front, and --fit."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from llamaplan.basics.bisection import last_true
from llamaplan.cost.placement.matching import matching_tensors
from llamaplan.cost.placement.places import follow_layers, has_own_placement, with_places
from llamaplan.cost.placement.sites import free_mib
from llamaplan.cost.setup import Layout, Setup
from llamaplan.cost.table import Mask, Places, table_of
from llamaplan.domain import ALL_LAYERS, NOT_LOADED, Settings

if TYPE_CHECKING:
    from llamaplan.cost.memory.totals import MemoryUse

# What stays behind when only part of a block fits, least first.
_OVERFLOWS = (r"\.ffn_down", r"\.ffn_(gate|gate_up|down)", r"\.ffn_(gate|up|gate_up|down)")


def place_layers(bare: Layout) -> Places:
    settings, sites = bare.settings, bare.placement.sites
    layers = np.full(bare.setup.model.block_count + 1, bare.placement.host, dtype=np.uint8)
    asked = ALL_LAYERS if settings.gpu_layers is None else settings.gpu_layers
    count = len(layers) if asked == ALL_LAYERS else min(asked, len(layers))
    if sites and count:
        shares = [*settings.tensor_split, *[0.0] * len(sites)][: len(sites)]
        # The engine does this in 32-bit floats, which decides a layer on a boundary.
        ends = np.cumsum(shares if sum(shares) else list(map(free_mib, sites)), dtype=np.float32)
        positions = np.arange(count, dtype=np.float32) / np.float32(count)
        layers[-count:] = np.searchsorted(ends / ends[-1], positions, side="right")
    return layers


def layer_flags(bare: Layout, layers: Places) -> tuple[int, list[float]]:
    counts = [int((layers == gpu).sum()) for gpu in bare.placement.gpus]
    return sum(counts), list(map(float, counts))


def obeys_rules(bare: Layout) -> bool:
    return True


def cpu_moe_tensors(bare: Layout, layers: Places) -> Mask:
    table = table_of(bare.setup.model)
    moved: Mask = table.is_expert & (table.layer < bare.settings.cpu_moe_layers)
    return moved


def is_fitting(setup: Setup, settings: Settings) -> bool:
    return settings.fit is not False and setup.traits.has("fit") and settings.split_mode != "tensor"


def fitted(layout: Layout, memory_of: Callable[[Layout], "MemoryUse"]) -> Layout:
    """The context is cut first, unless it was given. Only then do weights move."""
    margins = layout.settings.fit_margin_mib

    def surplus_mib(tried: Layout) -> list[float]:
        """Per GPU beyond its margin; the host counts only when there is no GPU."""
        memory = memory_of(tried)
        return [
            row.spare_mib - margins[min(index, len(margins) - 1)]
            for index, row in enumerate(memory.gpus or [memory.host])
        ]

    if min(surplus_mib(layout)) >= 0:
        return layout
    if layout.settings.context is None:
        layout = _cut_context(layout, lambda tried: sum(surplus_mib(tried)) >= 0)
    if not layout.placement.sites or has_own_placement(layout) or min(surplus_mib(layout)) >= 0:
        return layout
    return _Fitting(layout, surplus_mib).run()


def _cut_context(layout: Layout, has_room: Callable[[Layout], bool]) -> Layout:
    def at(steps: int) -> Layout:
        return replace(layout, placement=replace(layout.placement, context=256 * steps))

    full, least = layout.placement.context, layout.settings.fit_min_context
    if full <= least or has_room(layout):
        return layout
    return at(last_true(max(least // 256, 1), full // 256, lambda steps: has_room(at(steps))))


class _Fitting:
    """Dense parts fill the GPUs from the last backwards; then experts fill them from the front."""

    def __init__(self, layout: Layout, surplus_mib: Callable[[Layout], list[float]]) -> None:
        self.start, self.surplus_mib = layout, surplus_mib
        self.table = table_of(layout.setup.model)
        self.host = layout.placement.host
        self.layers: Places = np.full(self.table.output_layer + 1, self.host, dtype=np.uint8)
        self.whole_until = 0  # blocks from here on keep their experts in RAM
        self.overflows: list[tuple[int, str, int]] = []  # block, pattern, place

    def run(self) -> Layout:
        end = len(self.layers)
        for gpu in reversed(self.start.placement.gpus):
            end -= self._add_dense_layers(gpu, end)
        if end == 0 and self.start.setup.model.expert_count:
            for gpu in self.start.placement.gpus:
                self._add_experts(gpu)
                if self.whole_until >= len(self.layers) - 1 or self.layers[self.whole_until] <= gpu:
                    break
        return self._layout(self.layers, self.whole_until, self.overflows)

    def _add_dense_layers(self, gpu: int, end: int) -> int:
        count = last_true(
            0, end, lambda n: self._surplus(self._given(gpu, end - n, end), 0)[gpu] >= 0
        )
        self.layers = self._given(gpu, end - count, end)
        return count

    def _add_experts(self, gpu: int) -> None:
        first, blocks = self.whole_until, len(self.layers) - 1
        end = last_true(
            first, blocks, lambda n: self._surplus(self._given(gpu, first, n), n)[gpu] >= 0
        )
        self.layers, self.whole_until = self._given(gpu, first, end), end
        if end == blocks:
            return
        layers = self._given(gpu, end, end + 1)
        for pattern in _OVERFLOWS:
            overflow = (end, pattern, gpu + 1)  # to the next GPU, or from the last to the host
            if min(self._surplus(layers, end + 1, overflow)[gpu : gpu + 2]) > 0:
                self.layers, self.whole_until = layers, end + 1
                self.overflows.append(overflow)
                return

    def _given(self, gpu: int, first: int, end: int) -> Places:
        layers = self.layers.copy()
        layers[first:end] = gpu
        return layers

    def _surplus(
        self, layers: Places, whole_until: int, *more: tuple[int, str, int]
    ) -> list[float]:
        return self.surplus_mib(self._layout(layers, whole_until, [*self.overflows, *more]))

    def _layout(
        self, layers: Places, whole_until: int, overflows: list[tuple[int, str, int]]
    ) -> Layout:
        setup, table = self.start.setup, self.table
        places = follow_layers(self.start, layers)
        loaded = places != NOT_LOADED
        places[table.is_expert & (table.layer >= whole_until) & loaded] = self.host
        for block, pattern, target in overflows:
            places[matching_tensors(setup.model, pattern) & (table.layer == block) & loaded] = (
                target
            )
        has_rules = bool((places != follow_layers(self.start, layers)).any())
        return with_places(self.start, layers, places, has_rules=has_rules)
