"""NVIDIA cards as their driver reports them."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from llamaplan.basics.sizes import MIB
from llamaplan.machine.catalogue.gpus import find_card
from llamaplan.machine.links import Pcie

Version = tuple[int, int]
_TURING, _BLACKWELL = (7, 5), (10, 0)  # CUDA 13 drops all before the one; 12.8 adds the other


@dataclass(frozen=True, slots=True)
class NvidiaCard:
    name: str
    uuid: str
    total_mib: float  # 0 where it shares the RAM
    free_mib: float
    bandwidth_gbs: float | None
    link: Pcie | None
    most_lanes: int | None  # that the card can use
    capability: Version | None
    driver_cuda: Version | None  # the newest CUDA that its driver was made for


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


def cuda_range(cards: Sequence[NvidiaCard]) -> tuple[Version, Version]:
    """The lowest CUDA that serves all the cards, and the first that is too new."""
    capabilities = [card.capability for card in cards if card.capability]
    # A driver runs any CUDA of its own major version.
    too_new = [(card.driver_cuda[0] + 1, 0) for card in cards if card.driver_cuda]
    too_new += [(13, 0) for capability in capabilities if capability < _TURING]
    has_blackwell = any(capability >= _BLACKWELL for capability in capabilities)
    return (12, 8) if has_blackwell else (0, 0), min(too_new, default=(99, 0))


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
    version = ask(lambda _: nvml.nvmlSystemGetCudaDriverVersion())
    # An idle link drops to generation 1, so take the highest. No query gives the slot's width.
    generation = ask(nvml.nvmlDeviceGetMaxPcieLinkGeneration)
    lanes = ask(nvml.nvmlDeviceGetCurrPcieLinkWidth)
    return NvidiaCard(
        name=str(ask(nvml.nvmlDeviceGetName) or "NVIDIA GPU"),
        uuid=str(ask(nvml.nvmlDeviceGetUUID) or ""),
        total_mib=memory.total / MIB if memory else 0.0,
        free_mib=memory.free / MIB if memory else 0.0,
        bandwidth_gbs=round(bus_bits / 8 * clock_mhz * 2 / 1000) or None,  # two transfers a clock
        link=Pcie(generation, lanes) if generation in range(1, 7) and lanes else None,
        most_lanes=ask(nvml.nvmlDeviceGetMaxPcieLinkWidth),
        capability=ask(nvml.nvmlDeviceGetCudaComputeCapability),
        driver_cuda=(version // 1000, version % 1000 // 10) if version else None,
    )
