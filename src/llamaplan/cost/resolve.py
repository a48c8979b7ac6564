"""Settings to a layout, with the engines' --fit reproduced."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from llamaplan.basics.sizes import MIB
from llamaplan.cost import ik_rules
from llamaplan.cost.matching import matching_tensors
from llamaplan.cost.memory import memory_of
from llamaplan.cost.placing import follow_layers, place
from llamaplan.cost.setup import Layout, Setup
from llamaplan.cost.table import Places, as_places, table_of
from llamaplan.domain import InputError, Settings

# What stays behind when only part of a block fits, least first.
_OVERFLOWS = (r"\.ffn_down", r"\.ffn_(gate|gate_up|down)", r"\.ffn_(gate|up|gate_up|down)")


def resolve(setup: Setup, settings: Settings) -> Layout:
    context = settings.context or setup.model.context_length
    layout = Layout(setup, settings, place(setup, settings, context))
    if not is_fitting(setup, settings):
        return layout
    if setup.build.is_ik:
        return _fit_as_ik(layout)
    if min(_surplus_mib(layout)) >= 0:
        return layout
    if settings.context is None:
        layout = _cut_context(layout)
    if not layout.placement.sites or has_own_placement(layout) or min(_surplus_mib(layout)) >= 0:
        return layout
    return _MainlineFit(layout).run()


def is_fitting(setup: Setup, settings: Settings) -> bool:
    if setup.build.is_ik:
        return bool(settings.fit)
    return settings.fit is not False and setup.year > 2025.9 and settings.split_mode != "tensor"


def has_own_placement(layout: Layout) -> bool:
    """Flags that make --fit give up."""
    s = layout.settings
    splits = len(layout.placement.sites) > 1 and (bool(s.tensor_split) or s.split_mode == "row")
    return s.gpu_layers is not None or bool(s.overrides or s.cpu_moe_layers) or splits


def last_true(low: int, high: int, holds: Callable[[int], bool]) -> int:
    """The largest n from low to high that holds; low itself is taken on trust."""
    return low + bisect_left(range(low + 1, high + 1), True, key=lambda n: not holds(n))


def _surplus_mib(layout: Layout) -> list[float]:
    """Per GPU beyond its margin; the host counts only when there is no GPU."""
    rows, margins = memory_of(layout), layout.settings.fit_margin_mib
    return [
        row.spare_mib - margins[min(index, len(margins) - 1)]
        for index, row in enumerate(rows[:-1] or rows)
    ]


def _cut_context(layout: Layout) -> Layout:
    def at(steps: int) -> Layout:
        return replace(layout, placement=replace(layout.placement, context=256 * steps))

    full, least = layout.placement.context, layout.settings.fit_min_context
    if full <= least or sum(_surplus_mib(layout)) >= 0:
        return layout
    return at(last_true(max(least // 256, 1), full // 256, lambda n: sum(_surplus_mib(at(n))) >= 0))


class _MainlineFit:
    """Dense parts fill the GPUs from the last backwards; then experts fill them from the front."""

    def __init__(self, layout: Layout) -> None:
        self.start = layout
        self.table = table_of(layout.setup.model)
        self.host = layout.placement.host
        self.layers: Places = np.full(self.table.output_layer + 1, self.host, dtype=np.uint8)
        self.whole_until = 0  # blocks from here on keep their experts in RAM
        self.overflows: list[tuple[int, str, int]] = []  # block, pattern, place

    def run(self) -> Layout:
        end = len(self.layers)
        for gpu in reversed(range(self.host)):
            end -= self._add_dense_layers(gpu, end)
        if end == 0 and self.start.setup.model.expert_count:
            for gpu in range(self.host):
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
        return _surplus_mib(self._layout(layers, whole_until, [*self.overflows, *more]))

    def _layout(
        self, layers: Places, whole_until: int, overflows: list[tuple[int, str, int]]
    ) -> Layout:
        setup, table = self.start.setup, self.table
        places = follow_layers(setup, self.start.settings, layers, self.host)
        loaded = places <= self.host
        places[table.is_expert & (table.layer >= whole_until) & loaded] = self.host
        for block, pattern, target in overflows:
            places[matching_tensors(setup.model, pattern) & (table.layer == block) & loaded] = (
                target
            )
        return with_places(self.start, layers, places)


def with_places(layout: Layout, layers: Places, places: Places) -> Layout:
    placement = replace(
        layout.placement, layer_places=layers.tobytes(), tensor_places=places.tobytes()
    )
    return Layout(layout.setup, layout.settings, placement)


def _fit_as_ik(layout: Layout) -> Layout:
    """Whole blocks' experts leave each GPU from the end of its range. The context stays."""
    setup, settings, placement = layout.setup, layout.settings, layout.placement
    if settings.overrides or settings.cpu_moe_layers:
        raise InputError(
            "ik_llama.cpp refuses --fit together with -ot or --n-cpu-moe. Drop one of them."
        )
    table = table_of(setup.model)
    layers, places = as_places(placement.layer_places), as_places(placement.tensor_places).copy()
    loads, allowance = ik_rules.layer_loads(setup, settings, placement.sites, placement.context)
    for gpu, row in enumerate(memory_of(layout)[:-1]):
        room = (row.capacity_mib - row.overhead_mib - settings.fit_margin_mib[0]) * MIB - allowance
        own = np.flatnonzero(layers == gpu)[::-1]
        moved_before = np.cumsum(table.expert_bytes[own]) - table.expert_bytes[own]
        blocks = own[loads[own].sum() - moved_before > room].tolist()
        places[ik_rules.expert_weights(setup.model, blocks) & ~table.is_mtp] = placement.host
    return with_places(layout, layers, places)
