"""Which devices a run says something about."""

from llamaplan.cost import Layout, Timing
from llamaplan.cost.time.parts import CPU_PARTS, GPU_PARTS
from llamaplan.domain import Device, Probe


def devices_of(layout: Layout) -> set[str]:
    gpus = (_name(site.device) for site in layout.placement.sites)
    return {layout.setup.machine.cpu.name, *gpus}


def backends_of(timing: Timing) -> str:
    """Those that hold weights, such as "CPU+CUDA"."""
    places = (place for place, work in enumerate(timing.work) if work.matrices)
    return "+".join(sorted(set(map(timing.layout.backend, places))))


def unmeasured_share(timing: Timing, probe: Probe, measured: frozenset[str]) -> float:
    """Of the probe's time: what is spent on a model of CPU or GPU that is not among `measured`."""
    layout, parts = timing.layout, timing.parts(probe)
    seconds = 0.0
    if layout.setup.machine.cpu.name not in measured:
        seconds += sum(parts.get(part, 0.0) for part in (*CPU_PARTS, "ram_read"))
    if sites := layout.placement.sites:
        new = sum(_name(site.device) not in measured for site in sites) / len(sites)
        seconds += new * sum(parts.get(part, 0.0) for part in (*GPU_PARTS, "streaming"))
    return seconds / sum(parts.values())


def _name(gpu: Device) -> str:
    return f"{gpu.name} on {gpu.backend}"
