"""NVIDIA cards as their driver reports them. Written from NVML's documentation."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from llamaplan.basics.sizes import MIB
from llamaplan.machine.catalogue.gpus import find_card
from llamaplan.machine.links import Pcie


@dataclass(frozen=True, slots=True)
class NvidiaCard:
    name: str
    uuid: str
    total_mib: float  # 0 where it shares the RAM
    free_mib: float
    bandwidth_gbs: float | None
    link: Pcie | None


def read_nvidia_cards() -> list[NvidiaCard]:
    """In bus order. Empty without a working driver."""
    import pynvml

    try:
        pynvml.nvmlInit()
        try:
            count = pynvml.nvmlDeviceGetCount()
            return [_read_card(pynvml, pynvml.nvmlDeviceGetHandleByIndex(i)) for i in range(count)]
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError:
        return []


def visible_to_cuda(cards: list[NvidiaCard]) -> list[NvidiaCard]:
    """As CUDA numbers them: the fastest first unless told otherwise, then the user's choice."""
    if os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID" and cards:
        fastest = max(cards, key=_tflops)
        cards = [fastest, *(card for card in cards if card is not fastest)]
    if "CUDA_VISIBLE_DEVICES" not in os.environ:
        return cards
    chosen: list[NvidiaCard] = []
    for word in re.split(r"\s*,\s*", os.environ["CUDA_VISIBLE_DEVICES"].strip()):
        named = [
            card
            for index, card in enumerate(cards)
            if word == str(index) or (word.startswith("GPU-") and card.uuid.startswith(word))
        ]
        if len(named) != 1 or named[0] in chosen:  # CUDA stops at the first bad entry
            break
        chosen += named
    return chosen


def _tflops(card: NvidiaCard) -> float:
    match = find_card(card.name)
    return match.card.matrix_tflops if match else 0.0


def _read_card(nvml: Any, handle: object) -> NvidiaCard:
    def ask(query: Callable[..., Any], *arguments: object) -> Any:
        try:
            return query(handle, *arguments)
        except nvml.NVMLError:  # older drivers and integrated chips lack some queries
            return None

    memory = ask(nvml.nvmlDeviceGetMemoryInfo)
    bus_bits = ask(nvml.nvmlDeviceGetMemoryBusWidth) or 0
    clock_mhz = ask(nvml.nvmlDeviceGetMaxClockInfo, nvml.NVML_CLOCK_MEM) or 0
    # An idle link drops to generation 1, so take the highest; the width is the slot's real one.
    generation = ask(nvml.nvmlDeviceGetMaxPcieLinkGeneration)
    lanes = ask(nvml.nvmlDeviceGetCurrPcieLinkWidth)
    return NvidiaCard(
        name=str(ask(nvml.nvmlDeviceGetName) or "NVIDIA GPU"),
        uuid=str(ask(nvml.nvmlDeviceGetUUID) or ""),
        total_mib=memory.total / MIB if memory else 0.0,
        free_mib=memory.free / MIB if memory else 0.0,
        bandwidth_gbs=round(bus_bits / 8 * clock_mhz * 2 / 1000) or None,  # two transfers a clock
        link=Pcie(generation, lanes) if generation in range(1, 7) and lanes else None,
    )
