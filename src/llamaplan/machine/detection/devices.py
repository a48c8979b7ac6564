"""This machine's GPUs: the engine's list, with rates from the driver and the catalogue."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from llamaplan.basics.text import printable
from llamaplan.domain import Backend, Cpu, Device, Ram
from llamaplan.machine.assembly.devices import build_gpu, connect
from llamaplan.machine.assembly.parts import WHOLE, Part
from llamaplan.machine.catalogue.cpus import find_chip
from llamaplan.machine.catalogue.gpus import find_card
from llamaplan.machine.detection import nvml
from llamaplan.machine.links import Pcie
from llamaplan.machine.text.gpus import BACKEND_BY_WORD, GpuSpec

# Drivers give many integrated GPUs no model's name. These listed ones stand in.
_NAMELESS = {
    r"radeon\W*(tm\W*)?graphics.*(raphael|mendocino)": "Radeon 610M",
    r"radeon\W*(tm\W*)?graphics.*(renoir|rembrandt|phoenix|gfx1(103|15))": "Radeon 680M",
    r"intel\W*(r\W*)?arc\W*(tm\W*)?graphics": "Arc Graphics (Meteor Lake)",
    r"intel\W*(r\W*)?(hd )?graphics": "UHD Graphics 770",
}


@dataclass(frozen=True, slots=True)
class ListedDevice:
    """A row of the engine's --list-devices."""

    engine_name: str  # "CUDA0"
    description: str
    total_mib: float
    free_mib: float


def detect_gpus(
    listed: Sequence[ListedDevice] | None, cpu: Cpu, ram: Ram
) -> tuple[tuple[Part[Device], ...], tuple[str, ...]]:
    """The GPUs that the engine uses by default, and a note on each that it leaves out."""
    needs_driver = listed is None or any(_may_be_nvidia(row) for row in listed)
    cards = nvml.read_nvidia_cards() if needs_driver else []
    for_cuda = nvml.visible_to_cuda(cards)
    unclaimed = {"CUDA": list(for_cuda), "Vulkan": list(cards)}
    rows = listed
    if rows is None:
        rows = [ListedDevice("", card.name, card.total_mib, card.free_mib) for card in for_cuda]

    found: list[tuple[Part[Device], Pcie | None]] = []
    for row in rows:
        if backend := _backend(row):
            pool = unclaimed.get(backend, [])
            card = next((card for card in pool if card.name == row.description), None)
            if card:
                pool.remove(card)
            found.append((_device(row, backend, card, cpu, ram), card.link if card else None))

    devices = [part.value for part, _ in found]
    kept = [(part, link) for part, link in found if not _why_unused(part.value, devices)]
    notes = tuple(
        f"{gpu.engine_name} ({gpu.name}) is left out: {reason}."
        for gpu in devices
        if (reason := _why_unused(gpu, devices))
    )
    return connect([part for part, _ in kept], cpu, [link for _, link in kept]), notes


def _may_be_nvidia(row: ListedDevice) -> bool:
    return (
        _backend(row) == "CUDA" or re.search("(?i)nvidia|tesla|quadro", row.description) is not None
    )


def _backend(row: ListedDevice) -> Backend | None:
    """None for what is no local GPU: BLAS, the CPU, an RPC server."""
    if not row.engine_name:
        return "CUDA"
    return BACKEND_BY_WORD.get(row.engine_name.lower().rstrip("0123456789"))


def _device(
    row: ListedDevice, backend: Backend, card: nvml.NvidiaCard | None, cpu: Cpu, ram: Ram
) -> Part[Device]:
    description = printable(row.description)
    size_gib = row.total_mib / 1024 or None
    name, is_guess = _catalogue_name(description, size_gib, backend, cpu)
    match = find_card(name, size_gib)
    is_integrated = bool(match and match.card.ram_share)
    is_software = bool(match and match.card.maker == "mesa")
    spec = GpuSpec(
        name=name,
        size_gib=None if is_integrated or is_software else size_gib,
        bandwidth_gbs=card.bandwidth_gbs if card and not is_integrated else None,
        backend=backend,
    )
    part = build_gpu(spec, ram)
    device = replace(part.value, engine_name=row.engine_name)
    if row.total_mib > 0:
        used_mib = min(max(row.total_mib - row.free_mib, 0), row.total_mib)
        device = replace(device, memory_mib=float(row.total_mib), used_mib=float(used_mib))
        if is_integrated:
            part = Part(device)  # its share of the RAM is now a fact
    if is_guess:
        device = replace(device, name=description)
        part = part.assuming(WHOLE, note=f"its driver names no model; assuming a {name}.")
    return replace(part, value=device)


def _catalogue_name(
    description: str, size_gib: float | None, backend: Backend, cpu: Cpu
) -> tuple[str, bool]:
    """The name to look up, and whether it is only a stand-in."""
    own_gpu = find_chip(cpu.name, cpu.cores).gpu
    match = find_card(description, size_gib)
    if backend == "Metal" and own_gpu:  # Metal's name leaves out the core count
        return own_gpu, False
    if match and match.is_exact:
        return match.card.name, False
    if own_gpu and re.search(r"(?i)radeon\W*(tm\W*)?graphics|^orin", description):
        return own_gpu, False
    for pattern, stand_in in _NAMELESS.items():
        if re.search(pattern, description, re.IGNORECASE):
            return stand_in, True
    return description, False


def _why_unused(gpu: Device, devices: Sequence[Device]) -> str:
    if gpu.unified and not all(other.unified for other in devices):
        return "the engine uses an integrated GPU only when there is no card"
    twins = [other for other in devices if other.name == gpu.name and other.backend != "Vulkan"]
    if gpu.backend == "Vulkan" and twins:
        return f"the engine reaches the same card through {twins[0].backend}"
    return ""
