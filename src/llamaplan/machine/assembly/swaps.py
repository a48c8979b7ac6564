"""One part of a machine replaced, and the others made to agree with it."""

from collections.abc import Sequence
from dataclasses import replace

from llamaplan.domain import Device, InputError, Ram
from llamaplan.machine.assembly.devices import build_gpu, connect
from llamaplan.machine.assembly.host import build_host, integrated_gpu, reaching_measured_rate
from llamaplan.machine.assembly.parts import Part, Parts
from llamaplan.machine.catalogue.cpus import Platform, find_chip
from llamaplan.machine.links import Pcie
from llamaplan.machine.text.cpus import CpuSpec, platform_of, with_cores
from llamaplan.machine.text.gpus import GpuSpec
from llamaplan.machine.text.ram import (
    GBS_PER_MTS,
    RamSpec,
    build_ram,
    stock_mts,
    takes_kind,
    top_mts,
)


def swap_cpu(parts: Parts, spec: CpuSpec) -> Parts:
    """What is known of the RAM stays as far as the new CPU takes it; what was assumed follows."""
    if not spec.name and spec.cores_per_socket and spec.sockets == 1:
        return swap_cores(parts, spec.cores_per_socket)
    old, platform = parts.ram, find_chip(spec.name, spec.cores_per_socket).platform
    ram = RamSpec(
        size_gib=spec.ram_gib or (None if old.guesses("size_gib") else old.value.size_gib)
    )
    is_soldered = platform.fixed_gib or platform_of(parts.cpu.value).fixed_gib
    if not is_soldered:
        fits = takes_kind(old.value.kind, platform) and not old.guesses("speed_mts")
        ram = replace(
            ram,
            kind=old.value.kind if fits else None,
            speed_mts=(old.value.speed_mts or None) if fits else None,
            channels=None if old.guesses("channels") else old.value.channels or None,
            bandwidth_gbs=None if old.value.speed_mts else old.value.bandwidth_gbs,
        )
    cards = [gpu for gpu in parts.gpus if not gpu.value.unified]
    host = build_host(spec, ram, [] if cards else None)
    if ram.channels and ram.channels < platform.channels * spec.sockets:
        note = f"it keeps its {ram.channels} channels, though this CPU has more."
        host = replace(host, ram=host.ram.noting(note))
    return replace(
        parts, cpu=host.cpu, ram=host.ram, gpus=host.gpus or connect(cards, host.cpu.value)
    )


def swap_cores(parts: Parts, cores: int) -> Parts:
    old = parts.cpu
    cpu = replace(old, value=with_cores(old.value, cores)).knowing("cores")
    if cores > old.value.cores and not old.guesses("cores"):
        cpu = cpu.noting(f"it has {old.value.cores} usable cores; {cores} is a what-if.")
    return replace(parts, cpu=cpu)


def swap_ram(parts: Parts, spec: RamSpec, *, what_if: bool) -> Parts:
    """What is not named stays. A what-if may go beyond the CPU, and takes its fabric along."""
    cpu, old = parts.cpu.value, parts.ram
    platform = platform_of(cpu)
    ram = _merged_ram(old, spec, platform, cpu.sockets, capped=not what_if)
    lift = _excess(ram.value, platform, cpu.sockets)
    if what_if and lift > 1:
        ram = ram.noting("this is more than the CPU can take, so it is a what-if on a wider CPU.")
    if what_if and cpu.fabric_gbs:
        lift /= _excess(old.value, platform, cpu.sockets)
        cpu = replace(cpu, fabric_gbs=round(cpu.fabric_gbs * lift, 1))
    if spec.measured_gbs:
        cpu = reaching_measured_rate(cpu, ram.value)
    return replace(
        parts,
        cpu=replace(parts.cpu, value=cpu),
        ram=ram,
        gpus=tuple(_following_ram(gpu, old.value, ram.value) for gpu in parts.gpus),
    )


def _merged_ram(
    old: Part[Ram], spec: RamSpec, platform: Platform, sockets: int, *, capped: bool
) -> Part[Ram]:
    was = old.value
    size_gib = spec.size_gib or was.size_gib
    named = {
        "size_gib": spec.size_gib,
        "speed_mts": spec.speed_mts or spec.bandwidth_gbs,
        "channels": spec.channels or spec.modules or spec.bandwidth_gbs,
    }
    if spec.kind in (None, was.kind) and not (named["speed_mts"] or named["channels"]):
        measured_gbs = spec.measured_gbs or was.measured_gbs
        peak_gbs = max(was.bandwidth_gbs, measured_gbs or 0)
        new = Part(
            replace(was, size_gib=size_gib, bandwidth_gbs=peak_gbs, measured_gbs=measured_gbs)
        )
    else:
        merged = replace(spec, size_gib=size_gib)
        if not spec.bandwidth_gbs:
            same_kind = spec.kind in (None, was.kind)
            merged = replace(
                merged,
                kind=spec.kind or was.kind or None,
                speed_mts=spec.speed_mts or (was.speed_mts if same_kind else 0) or None,
                channels=spec.channels or (None if spec.modules else was.channels or None),
            )
        new = build_ram(merged, platform, sockets, capped=capped)
        if was.measured_gbs and not spec.measured_gbs:
            scaled_gbs = round(was.measured_gbs * new.value.bandwidth_gbs / was.bandwidth_gbs, 1)
            new = replace(new, value=replace(new.value, measured_gbs=scaled_gbs))
            new = new.noting("its measured rate is scaled with the peak.")
    kept = [field for field, said in named.items() if not said and old.guesses(field)]
    if not kept:
        return new
    words = {"size_gib": "size", "speed_mts": "speed", "channels": "channel count"}
    return new.assuming(*kept, note=f"still assumed: its {', '.join(words[f] for f in kept)}.")


def _excess(ram: Ram, platform: Platform, sockets: int) -> float:
    """How many times more than the platform can take; 1 if it takes it."""
    if not platform.is_known:
        return 1.0
    channels = platform.channels * sockets
    fits = takes_kind(ram.kind, platform)
    kind = ram.kind if fits else next(iter(platform.stock_mts))
    stock = stock_mts(kind, platform)
    if not (ram.speed_mts and ram.channels):
        return max(1.0, ram.bandwidth_gbs / round(channels * stock * GBS_PER_MTS, 1))
    limit_mts = top_mts(kind, platform) if fits else stock
    return max(1.0, ram.channels / max(channels, 1)) * max(1.0, ram.speed_mts / limit_mts)


def _following_ram(gpu: Part[Device], old: Ram, new: Ram) -> Part[Device]:
    if not gpu.value.unified:
        return gpu
    device = replace(
        gpu.value,
        memory_mib=float(round(gpu.value.memory_mib * new.size_gib / old.size_gib)),
        bandwidth_gbs=new.bandwidth_gbs,
        link_gbs=new.bandwidth_gbs,
    )
    return replace(gpu, value=device)


def swap_gpus(parts: Parts, specs: Sequence[GpuSpec], *, keep: bool = False) -> Parts:
    integrated = integrated_gpu(specs)
    if integrated and find_chip(integrated[1].host).gpu:
        # Such a GPU cannot be had without its chip.
        old = parts.ram
        size_gib = None if old.guesses("size_gib") or integrated[0].size_gib else old.value.size_gib
        if find_chip(integrated[1].host).cpu.name != parts.cpu.value.name:
            host = build_host(None, RamSpec(size_gib=size_gib), specs)
            return replace(parts, cpu=host.cpu, ram=host.ram, gpus=host.gpus)
    kept = list(parts.gpus) if keep else []
    gpus = kept + [build_gpu(spec, parts.ram.value) for spec in specs]
    if sum(gpu.value.unified for gpu in gpus) > 1:
        raise InputError("This machine already has a GPU that shares its RAM. Add a card instead.")
    slots = [None] * len(kept) + [spec.slot for spec in specs]
    return replace(parts, gpus=connect(gpus, parts.cpu.value, slots))


def swap_slots(parts: Parts, slot: Pcie) -> Parts:
    if not any(Pcie.from_label(gpu.value.link) for gpu in parts.gpus):
        raise InputError("This machine has no card on PCIe. Add one first, as in 'gpu+=RTX 3090'.")
    return replace(parts, gpus=connect(parts.gpus, parts.cpu.value, [slot] * len(parts.gpus)))
