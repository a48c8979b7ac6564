"""Devices from what was said of them, and their links to the host."""

import re
from collections.abc import Sequence
from dataclasses import replace

from llamaplan.domain import Backend, Cpu, Device, InputError, Ram
from llamaplan.machine.assembly.parts import WHOLE, Part
from llamaplan.machine.catalogue.gpus import Card, CardMatch, find_card, is_size_of, maker_of
from llamaplan.machine.links import Pcie, default_slot
from llamaplan.machine.text.cpus import platform_of
from llamaplan.machine.text.gpus import GpuSpec
from llamaplan.machine.text.phrase import unread

# An unknown card is taken to be a middling one, and faster the more memory it has.
_DEFAULT_GIB = 8.0
_DEFAULT_GBS_PER_GIB = 32.0
_DEFAULT_GBS_RANGE = (100.0, 1000.0)
_DEFAULT_TFLOPS_PER_GBS = 0.16
_ANY_SLOT = Pcie(6, 16)
_BACKEND_BY_MAKER: dict[str, Backend] = {"amd": "ROCm", "intel": "Vulkan", "apple": "Metal"}
_MAKER_BY_BACKEND = {"CUDA": "nvidia", "ROCm": "amd"}
_SMALL_MAC_GIB = 32
_SMALL_MAC_SHARE = 2 / 3
_PLAIN_WORDS = {"generation", "edition", "workstation", "founders", "fe", "pcie", "sxm", "oc"}
# Board makers and their product lines, and what drivers add to a name.
_PLAIN_WORDS |= set(
    """asus rog strix tuf prime proart dual turbo msi gaming trio suprim ventus shadow inspire slim
    gigabyte aorus windforce eagle master evga ftw ftw3 xc3 zotac trinity amp twin edge pny palit
    gamerock gainward phoenix inno3 ichill galax colorful sapphire nitro pulse pure powercolor red
    devil hellhound reaper xfx merc speedster asrock taichi challenger sparkle lhr x used with
    laptop mobile series tm""".split()
)
DEFAULT_SHARE_OF_REST = 0.5
_LINK_NOTE = "assuming PCIe"


def build_gpu(spec: GpuSpec, ram: Ram) -> Part[Device]:
    """A card's link stays open until `connect` has seen all the cards."""
    match = find_card(spec.name, spec.size_gib)
    part = _listed_gpu(spec, match, ram) if match else _unknown_gpu(spec)
    device = replace(
        part.value,
        backend=spec.backend or part.value.backend,
        bandwidth_gbs=spec.bandwidth_gbs or part.value.bandwidth_gbs,
        matrix_tflops=spec.matrix_tflops or part.value.matrix_tflops,
    )
    part = replace(part, value=device, doubts=(*spec.doubts, *part.doubts))
    maker = match.card.maker if match else ""
    if maker and _MAKER_BY_BACKEND.get(device.backend, maker) != maker:
        part = part.noting(f"{device.backend} does not usually run on it, and is used as given.")
    return part


def _listed_gpu(spec: GpuSpec, match: CardMatch, ram: Ram) -> Part[Device]:
    card = match.card
    device = Device(
        name=card.name if match.is_exact else spec.name,
        backend=card.backend,
        memory_mib=card.memory_mib,
        bandwidth_gbs=card.bandwidth_gbs,
        matrix_tflops=card.matrix_tflops,
        link_gbs=card.c2c_gbs or 0.0,
        link="NVLink-C2C" if card.c2c_gbs else "",
        clock_ghz=card.clock_ghz,
        has_matrix_units=card.has_matrix_units,
    )
    part = Part(device)
    if card.ram_share:
        part = _sharing_ram(device, card, spec, ram)
    elif spec.size_gib and not is_size_of(card, spec.size_gib):
        part = Part(replace(device, memory_mib=spec.size_gib * 1024))
        part = part.doubting(f"it is not listed with {spec.size_gib:.3g} GB; taking that as given.")
    elif not spec.size_gib and match.other_sizes_gib:
        others = " or ".join(f"{size}GB" for size in match.other_sizes_gib)
        doubt = f"taking {card.memory_mib / 1024:.0f}GB; it also comes with {others}."
        part = part.doubting(f"{doubt} State the size after its name.")
    spare = [w for w in match.spare_words if w not in _PLAIN_WORDS and not _is_chip_code(w)]
    if match.is_exact and spare:
        part = part.doubting(unread(spare))
    if card.guess:
        return part.doubting(f"it is {card.guess}.", WHOLE)
    if not match.is_exact:
        return part.doubting(f"it is not listed; its figures are the {card.name}'s.", WHOLE)
    return part


def _is_chip_code(word: str) -> bool:
    return bool(re.fullmatch(r"(gfx|navi|vega|polaris|dg)\d+", word))


def with_carve_out(device: Device, carved_mib: float, ram: Ram) -> Device:
    """Drivers let a GPU have half of the other RAM too, unless they are told otherwise."""
    share_mib = carved_mib + (ram.size_gib * 1024 - carved_mib) * DEFAULT_SHARE_OF_REST
    return replace(device, carved_mib=carved_mib, memory_mib=float(round(share_mib)))


def _sharing_ram(device: Device, card: Card, spec: GpuSpec, ram: Ram) -> Part[Device]:
    size_gib = spec.size_gib
    device = replace(
        device,
        bandwidth_gbs=ram.bandwidth_gbs,
        link_gbs=ram.bandwidth_gbs,
        link="unified",
        unified=True,
    )
    if size_gib and (size_gib > ram.size_gib or (spec.is_carved and size_gib == ram.size_gib)):
        raise InputError(
            f"The {card.name} shares the RAM, so it cannot have {size_gib:g} GB of "
            f"{ram.size_gib:g}. Give more RAM, or a smaller share."
        )
    if size_gib and spec.is_carved:
        part = Part(with_carve_out(device, size_gib * 1024, ram))
        return part.noting("assuming that it may use its carve-out and half of the other RAM.")
    if size_gib and size_gib < ram.size_gib:
        return Part(replace(device, memory_mib=size_gib * 1024))
    is_small_mac = card.maker == "apple" and ram.size_gib <= _SMALL_MAC_GIB
    share = _SMALL_MAC_SHARE if is_small_mac else card.ram_share
    part = Part(replace(device, memory_mib=float(round(ram.size_gib * 1024 * share))))
    return part.assuming("memory_mib", note=f"assuming that it may use {share:.0%} of the RAM.")


def _unknown_gpu(spec: GpuSpec) -> Part[Device]:
    size_gib = spec.size_gib or _DEFAULT_GIB
    low, high = _DEFAULT_GBS_RANGE
    gbs = spec.bandwidth_gbs or min(max(size_gib * _DEFAULT_GBS_PER_GIB, low), high)
    tflops = spec.matrix_tflops or max(round(gbs * _DEFAULT_TFLOPS_PER_GBS, 1), 0.1)
    backend = spec.backend or _BACKEND_BY_MAKER.get(maker_of(spec.name), "CUDA")
    part = Part(Device(spec.name or "GPU", backend, size_gib * 1024, gbs, tflops, link_gbs=0.0))
    fields = (
        ("memory_mib", spec.size_gib, f"{size_gib:g}GB"),
        ("bandwidth_gbs", spec.bandwidth_gbs, f"{gbs:g}GB/s"),
        ("matrix_tflops", spec.matrix_tflops, f"{tflops:g}TFLOPS"),
        ("backend", spec.backend, backend),
    )
    defaults = {field: text for field, given, text in fields if not given}
    if not defaults:
        return part
    note = f"it is not in the catalogue; assuming {' '.join(defaults.values())}."
    if spec.bandwidth_gbs:
        return (
            part.assuming(*defaults, note=note) if spec.size_gib else part.doubting(note, *defaults)
        )
    return part.doubting(f"{note} Check its name, or add your own numbers after it.", WHOLE)


def connect(
    gpus: Sequence[Part[Device]], cpu: Cpu, slots: Sequence[Pcie | None] | None = None
) -> tuple[Part[Device], ...]:
    """Give each card its link: the slot named for it, else the one known, else the usual one."""
    offered = platform_of(cpu).pcie
    offered = Pcie(offered.generation, offered.lanes * cpu.sockets)
    cards = [i for i, gpu in enumerate(gpus) if gpu.value.link[:4] in ("", "PCIe")]
    connected = list(gpus)
    for position, index in enumerate(cards):
        gpu, named = gpus[index], slots[index] if slots else None
        known = None if "link" in gpu.assumed else Pcie.from_label(gpu.value.link)
        if named or "link" in gpu.assumed or not gpu.value.link_gbs:
            usual = known or default_slot(offered, position, len(cards))
            connected[index] = _in_slot(gpu, named, usual)
    return tuple(connected)


def _in_slot(gpu: Part[Device], named: Pcie | None, usual: Pcie) -> Part[Device]:
    match = find_card(gpu.value.name, gpu.value.memory_mib / 1024)
    slot = named.filled_from(usual) if named else usual
    link = slot.limited_by((match and match.card.pcie) or _ANY_SLOT)
    notes = tuple(note for note in gpu.notes if not note.startswith(_LINK_NOTE))
    device = replace(gpu.value, link=link.label, link_gbs=link.gbs, link_varies=False)
    part = replace(gpu, value=device, notes=notes).knowing("link")
    if named is None:
        return part.assuming("link", note=f"assuming {link.label}.")
    if link.generation < named.generation or link.lanes < named.lanes:
        return part.noting(f"in that slot the card runs at {link.label}.")
    return part
