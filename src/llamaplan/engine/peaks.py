"""The most memory that a running child was seen to hold."""

from contextlib import suppress
from typing import Any

from llamaplan.basics.sizes import MIB
from llamaplan.domain import HOST, Site
from llamaplan.engine.process import Child


class PeakWatch:
    """Resident RAM everywhere; a card's whole use where NVML knows the card."""

    def __init__(self, sites: tuple[Site, ...]) -> None:
        self._peaks: dict[str, float] = {}
        self._cards = _nvml_cards([site for site in sites if site.device.backend == "CUDA"])

    def __call__(self, child: Child) -> bool:
        import psutil

        with suppress(psutil.Error):
            self._note(HOST, psutil.Process(child.process.pid).memory_info().rss / MIB)
        for site, handle in self._cards:
            import pynvml

            with suppress(pynvml.NVMLError):
                free_mib = pynvml.nvmlDeviceGetMemoryInfo(handle).free / MIB
                self._note(site.name, site.device.memory_mib - free_mib)
        return False

    def _note(self, device: str, mib: float) -> None:
        self._peaks[device] = max(self._peaks.get(device, 0.0), mib)

    @property
    def peak_mib(self) -> tuple[tuple[str, float], ...]:
        return tuple((device, round(mib, 1)) for device, mib in self._peaks.items())


def _nvml_cards(sites: list[Site]) -> list[tuple[Site, Any]]:
    """NVML's order need not be CUDA's, so only cards that cannot be confused are watched."""
    if not sites:
        return []
    import pynvml

    try:
        pynvml.nvmlInit()
        handles = [pynvml.nvmlDeviceGetHandleByIndex(i) for i in range(pynvml.nvmlDeviceGetCount())]
        totals = [pynvml.nvmlDeviceGetMemoryInfo(handle).total / MIB for handle in handles]
    except pynvml.NVMLError:
        return []
    cards = []
    for site in sites:
        alike = [
            h
            for h, mib in zip(handles, totals, strict=True)
            if abs(mib / site.device.memory_mib - 1) < 0.06
        ]
        cards += [(site, alike[0])] if len(alike) == 1 else []
    return cards
