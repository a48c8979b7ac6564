"""One part of a machine replaced, and the others made to agree with it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from llamaplan.domain import Device, InputError, Ram, System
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

WITHOUT_CARDS = "it comes with its own GPU, in place of the"


def swap_cpu(parts: Parts, spec: CpuSpec) -> Parts:
    """What is known of the RAM stays as far as the new CPU takes it; the rest follows the CPU.

    A chip with unified memory is a whole machine, so nothing stays.
    """
    if not spec.name and spec.cores_per_socket and spec.sockets == 1:
        return swap_cores(parts, spec.cores_per_socket)
    chip = find_chip(spec.name, spec.cores_per_socket)
    cards = [gpu for gpu in parts.gpus if not gpu.value.unified]
    if chip.gpu:
        host = build_host(spec, None, None)
        if cards:
            names = " and the ".join(dict.fromkeys(card.value.name for card in cards))
            host = replace(host, cpu=host.cpu.doubting(f"{WITHOUT_CARDS} {names}."))
        return _on_host(parts, host).with_gpus(host.gpus)
    host = build_host(spec, _ram_that_stays(parts, chip.platform, spec), [])
    moved = _on_host(parts, host)
    gpus = connect(cards, host.cpu.value)
    return replace(moved, gpus=gpus) if len(cards) == len(parts.gpus) else moved.with_gpus(gpus)


def _on_host(parts: Parts, host: Parts) -> Parts:
    """A Mac's system does not come to another machine, nor another's to a Mac."""
    is_mac = [part.cpu.value.name.startswith("Apple M") for part in (parts, host)]
    return replace(
        parts, cpu=host.cpu, ram=host.ram, os=parts.os if len(set(is_mac)) == 1 else None
    )


def _ram_that_stays(parts: Parts, platform: Platform, spec: CpuSpec) -> RamSpec:
    old, old_cpu = parts.ram, parts.cpu.value
    old_platform = platform_of(old_cpu)
    if platform.fixed_gib:  # soldered, or a cloud host's
        return RamSpec(size_gib=spec.ram_gib)
    size_gib = spec.ram_gib or (None if old.guesses("size_gib") else old.value.size_gib)
    if old_platform.fixed_gib:
        return RamSpec(size_gib=size_gib)
    fits = takes_kind(old.value.kind, platform) and not old.guesses("speed_mts")
    is_as_wide = platform.channels * spec.sockets == old_platform.channels * old_cpu.sockets
    return RamSpec(
        size_gib=size_gib,
        kind=old.value.kind if fits else None,
        speed_mts=(old.value.speed_mts or None) if fits else None,
        channels=(old.value.channels or None)
        if is_as_wide and not old.guesses("channels")
        else None,
        bandwidth_gbs=old.value.bandwidth_gbs if is_as_wide and not old.value.speed_mts else None,
    )


def saying_what_stayed(
    before: Parts, after: Parts, *, ram: RamSpec | None, gpus_said: bool
) -> Parts:
    """Whoever names another CPU may mean another machine. `ram` is what was said with it."""
    if after.cpu.value.name == before.cpu.value.name:
        return after
    old, new, said = before.ram.value, after.ram, ram or RamSpec()
    stayed = []
    if not (said.size_gib or new.guesses("size_gib")) and new.value.size_gib == old.size_gib:
        stayed.append(f"{old.size_gib:.3g} GiB of RAM")
    is_speed_said = said.speed_mts or said.bandwidth_gbs or platform_of(after.cpu.value).fixed_gib
    if not (is_speed_said or new.guesses("speed_mts")) and new.value.speed_mts == old.speed_mts:
        stayed.append(f"{old.kind}-{old.speed_mts}" if old.speed_mts else "the RAM's speed")
    if not gpus_said:
        cards = Counter(gpu.value.name for gpu in after.gpus if not gpu.value.unified)
        stayed += [f"{n}x {name}" if n > 1 else f"the {name}" for name, n in cards.items()]
    cpu = after.cpu
    if gpus_said:
        cpu = replace(cpu, doubts=tuple(d for d in cpu.doubts if not d.startswith(WITHOUT_CARDS)))
    if stayed:
        cpu = cpu.doubting(f"it keeps from the starting machine: {', '.join(stayed)}.")
    return replace(after, cpu=cpu)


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
        ram = ram.doubting(f"the {cpu.name} cannot take this, so it is a what-if on another CPU.")
    elif what_if and platform.fixed_gib and ram.value.size_gib != old.value.size_gib:
        ram = ram.doubting("it is soldered, so this is another machine, which may not be sold.")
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
    if not spec.size_gib:
        new = replace(new, doubts=old.doubts)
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
    growth = new.size_gib / old.size_gib
    device = replace(
        gpu.value,
        memory_mib=float(round(gpu.value.memory_mib * growth)),
        carved_mib=float(round(gpu.value.carved_mib * growth)),
        used_mib=gpu.value.used_mib * min(growth, 1),
        bandwidth_gbs=new.bandwidth_gbs,
        link_gbs=new.bandwidth_gbs,
    )
    return replace(gpu, value=device)


def brings_its_chip(parts: Parts, specs: Sequence[GpuSpec]) -> bool:
    """Whether a GPU among them cannot be had without another CPU than this."""
    integrated = integrated_gpu(specs)
    chip = integrated and find_chip(integrated[1].host)
    return bool(chip and chip.gpu and chip.cpu.name != parts.cpu.value.name)


def swap_chip(parts: Parts, specs: Sequence[GpuSpec], ram: RamSpec | None = None) -> Parts:
    host = build_host(None, ram, specs)
    return _on_host(parts, host).with_gpus(host.gpus)


def swap_gpus(parts: Parts, specs: Sequence[GpuSpec], *, keep: bool = False) -> Parts:
    if brings_its_chip(parts, specs):
        return swap_chip(parts, specs)
    integrated = integrated_gpu(specs)
    kept = list(parts.gpus) if keep else []
    gpus = kept + [build_gpu(spec, parts.ram.value) for spec in specs]
    if specs and not (keep or integrated) and find_chip(parts.cpu.value.name).gpu:
        gpus += [gpu for gpu in parts.gpus if gpu.value.unified]  # it is part of the chip
    if sum(gpu.value.unified for gpu in gpus) > 1:
        raise InputError("This machine already has a GPU that shares its RAM. Add a card instead.")
    slots = [None] * len(kept) + [spec.slot for spec in specs]
    connected = connect(gpus, parts.cpu.value, slots + [None] * (len(gpus) - len(slots)))
    return replace(parts, gpus=connected) if keep else parts.with_gpus(connected)


def swap_system(parts: Parts, system: System) -> Parts:
    """What another system left free on the GPUs says nothing of this one."""
    if parts.os in (None, system):
        return replace(parts, os=system)
    idle = (
        replace(gpu, value=replace(gpu.value, used_mib=0.0, engine_name="")) for gpu in parts.gpus
    )
    return replace(parts.with_gpus(tuple(idle)), os=system)


def swap_slots(parts: Parts, slot: Pcie) -> Parts:
    if not any(Pcie.from_label(gpu.value.link) for gpu in parts.gpus):
        raise InputError("This machine has no card on PCIe. Add one first, as in 'gpu+=RTX 3090'.")
    return replace(parts, gpus=connect(parts.gpus, parts.cpu.value, [slot] * len(parts.gpus)))
