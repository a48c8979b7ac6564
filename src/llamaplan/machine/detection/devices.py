"""This machine's GPUs: the engine's list, held against the driver, with the catalogue's rates."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from llamaplan.basics.text import printable
from llamaplan.domain import Cpu, Device, Ram
from llamaplan.machine.assembly.devices import build_gpu, connect, with_carve_out
from llamaplan.machine.assembly.parts import WHOLE, Part, Parts
from llamaplan.machine.catalogue.cpus import find_chip
from llamaplan.machine.catalogue.gpus import find_card, maker_of
from llamaplan.machine.detection import carve_outs, nvml
from llamaplan.machine.detection.facts import HostFacts
from llamaplan.machine.detection.listed import ListedDevice, Recognised, recognise
from llamaplan.machine.text.gpus import GpuSpec

_NO_GPUS = ("BLAS", "CPU", "RPC")


@dataclass(frozen=True, slots=True)
class _Sighting:
    """One GPU, by all who tell of it."""

    row: ListedDevice
    known: Recognised
    card: nvml.NvidiaCard | None


def with_detected_gpus(
    host: Parts, listed: Sequence[ListedDevice] | None, facts: HostFacts, why_unseen: str
) -> Parts:
    """The RAM grows by an integrated GPU's carve-out."""
    cpu, cards = host.cpu.value, nvml.read_nvidia_cards()
    rows = [row for row in listed or () if not row.engine_name.startswith(_NO_GPUS)]
    if listed is None:
        seen = list(_without_engine(cards, cpu))
    else:
        seen = list(_sightings([row for row in rows if row.backend], cards, cpu))
    kept = [one for one in seen if not _why_left_out(one, seen)]
    carved_mib, ram = 0.0, host.ram
    if shared := next((one.row for one in kept if one.known.is_integrated), None):
        card_rows = [one.row for one in kept if not one.known.is_integrated]
        carved_mib = carve_outs.carved_mib(shared, card_rows, facts)
        size_gib = round(ram.value.size_gib + carved_mib / 1024, 2)
        ram = replace(ram, value=replace(ram.value, size_gib=size_gib))
    gpus = [_device(one, ram.value, carved_mib, facts) for one in kept]
    connected = connect(gpus, cpu, [one.card.link if one.card else None for one in kept])
    unused = [
        f"{row.engine_name} ({printable(row.description)}) is left out of plans: llamaplan has no "
        "model of that backend."
        for row in rows
        if not row.backend
    ]
    return replace(
        host,
        ram=ram,
        gpus=tuple(map(_with_driver_link, connected, kept)),
        unused_gpus=(*unused, *(() if listed is None else _unseen(seen, cards, cpu, why_unseen))),
        left_out=tuple(r.engine_name for r in rows if r not in [one.row for one in kept]),
        other_notes=tuple(
            f"{one.row.engine_name} ({printable(one.row.description)}) is left out: {why}."
            for one in seen
            if (why := _why_left_out(one, seen))
        ),
    )


def _without_engine(cards: list[nvml.NvidiaCard], cpu: Cpu) -> Iterator[_Sighting]:
    """The driver's cards, or else the GPU that the chip comes with."""
    for card in nvml.visible_to_cuda(cards):
        row = ListedDevice("", card.name, card.total_mib, card.free_mib)
        yield _Sighting(row, recognise(row, cpu), card)
    if not cards and (own_gpu := find_chip(cpu.name, cpu.cores).gpu):
        yield _Sighting(ListedDevice("", own_gpu, 0, 0), Recognised(own_gpu, True), None)


def _sightings(
    rows: list[ListedDevice], cards: list[nvml.NvidiaCard], cpu: Cpu
) -> Iterator[_Sighting]:
    unclaimed = {"CUDA": list(nvml.visible_to_cuda(cards)), "Vulkan": list(cards)}
    for row in rows:
        pool = unclaimed.get(row.backend or "", [])
        named = (c for c in pool if f"{row.description} ".startswith(f"{c.name} MIG "))
        card = next((c for c in pool if row.description in (c.name, "")), next(named, None))
        if card:
            pool.remove(card)
        description = row.description or (card.name if card else "")
        total_mib = row.total_mib or (card.total_mib if card else 0) or row.free_mib
        row = replace(row, description=description, total_mib=total_mib)
        yield _Sighting(row, recognise(row, cpu), card)


def _why_left_out(one: _Sighting, seen: Sequence[_Sighting]) -> str:
    """A build with several backends lists a GPU once for each."""
    others = [other for other in seen if other.row.backend != one.row.backend]
    for other in others:
        is_twin = other.known.name == one.known.name or (
            one.known.is_integrated and other.known.is_integrated
        )
        if is_twin and _rank(other, seen) < _rank(one, seen):
            return f"the engine reaches the same GPU through {other.row.backend}"
    first_shared = next((s for s in seen if s.known.is_integrated and s not in others), None)
    if one.known.is_integrated and first_shared is not one:
        return "a second GPU in the same RAM adds nothing"
    return ""


def _rank(one: _Sighting, seen: Sequence[_Sighting]) -> tuple[bool, bool, int]:
    return one.row.used_unasked is False, one.row.backend == "Vulkan", seen.index(one)


def _unseen(
    seen: Sequence[_Sighting], cards: list[nvml.NvidiaCard], cpu: Cpu, why_unseen: str
) -> Iterator[str]:
    visible, claimed = nvml.visible_to_cuda(cards), [one.card for one in seen]
    causes: dict[str, list[str]] = {}
    for card in (card for card in cards if not any(card is other for other in claimed)):
        if card not in visible:
            why = f"CUDA_VISIBLE_DEVICES={os.environ['CUDA_VISIBLE_DEVICES']} hides it."
        elif any(one.row.backend == "CUDA" for one in seen):
            why = "it may be too old for this build's CUDA, or in a state that needs a restart."
        else:
            why = why_unseen
        causes.setdefault(printable(why), []).append(printable(card.name))
    for why, names in causes.items():
        yield f"The driver reports {' and '.join(names)}, which the engine does not see: {why}"
    own_gpu = find_chip(cpu.name, cpu.cores).gpu
    if own_gpu and not seen and not cards and why_unseen:
        yield f"This chip has a GPU ({own_gpu}), which the engine does not see: {why_unseen}"


def _device(one: _Sighting, ram: Ram, carved_mib: float, facts: HostFacts) -> Part[Device]:
    row, known, card = one.row, one.known, one.card
    is_software = (match := find_card(known.name)) and match.card.maker == "mesa"
    is_like_integrated = match and match.card.ram_share and not known.is_integrated
    spec = GpuSpec(
        name=f"{maker_of(known.name)} card".strip() if is_like_integrated else known.name,
        size_gib=None if known.is_integrated or is_software else row.total_mib / 1024 or None,
        bandwidth_gbs=card.bandwidth_gbs if card and not known.is_integrated else None,
        backend=row.backend or ("CUDA" if card else None),
    )
    part = build_gpu(spec, ram)
    device = replace(part.value, engine_name=row.engine_name, used_unasked=row.used_unasked)
    if known.is_integrated and carved_mib:
        device = with_carve_out(device, carved_mib, ram)
    driver_entry = carve_outs.amd_memory(row, (), facts) if known.is_integrated else None
    if total_mib := row.total_mib or sum(driver_entry or ()):
        # On Linux, ROCm gives the system's free RAM for an integrated GPU, without the carve-out.
        omits_carved = known.is_integrated and (row.backend, facts.system) == ("ROCm", "linux")
        free_mib = row.free_mib + (carved_mib if omits_carved else 0)
        used_mib = min(max(row.total_mib - free_mib, 0), total_mib)
        device = replace(device, memory_mib=float(total_mib), used_mib=float(used_mib))
    if known.is_integrated and (total_mib or carved_mib):
        part = Part(device)  # its share of the RAM is no longer the catalogue's guess
    if known.is_stand_in or is_like_integrated:
        device = replace(device, name=printable(row.description) or known.name)
    if known.is_stand_in:
        part = part.assuming(WHOLE, note=f"its driver names no model; assuming a {known.name}.")
    return replace(part, value=device)


def _with_driver_link(gpu: Part[Device], one: _Sighting) -> Part[Device]:
    link = one.card.link if one.card and not gpu.value.unified else None
    if one.card is None or link is None:
        return gpu
    gpu = replace(gpu, value=replace(gpu.value, link_varies=True))
    if link.lanes < (one.card.most_lanes or 0):
        return gpu.noting(
            f"it is on {link.lanes} of its {one.card.most_lanes} lanes. Some cards drop lanes at "
            "rest: if this one does, run `llamaplan machine --save` while it is busy."
        )
    return gpu
