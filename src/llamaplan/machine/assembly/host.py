"""One host from what was said of its parts, each filling the others' gaps."""

from collections.abc import Sequence
from dataclasses import replace

from llamaplan.domain import Cpu, InputError, Ram
from llamaplan.machine.assembly.devices import build_gpu, connect
from llamaplan.machine.assembly.parts import Part, Parts
from llamaplan.machine.catalogue.cpus import Chip, find_chip, unknown_server
from llamaplan.machine.catalogue.gpus import Card, find_card
from llamaplan.machine.text.cpus import CpuSpec, build_cpu, check_cores, parse_cpu, with_cores
from llamaplan.machine.text.gpus import GpuSpec
from llamaplan.machine.text.ram import RamSpec, build_ram


def build_host(
    cpu: CpuSpec | None,
    ram: RamSpec | None,
    gpus: Sequence[GpuSpec] | None,
    cores: int | None = None,
) -> Parts:
    """`gpus` is None where nothing was said, and empty where the host has none."""
    cpu, ram = cpu or CpuSpec(), ram or RamSpec()
    integrated = integrated_gpu(gpus or ())
    if integrated:
        cpu = _host_of(integrated[1], cpu)
    chip = find_chip(cpu.name, cpu.cores_per_socket or (cores and cores // cpu.sockets))
    if chip.match == "unknown" and cpu.sockets > 1:  # no desktop has two
        chip = unknown_server(cpu.name)
    if chip.gpu and (gpus is None or (gpus and not integrated)):
        own = f"{chip.cpu.name} {cpu.gpu_cores}-core GPU" if cpu.gpu_cores else chip.gpu
        return build_host(cpu, ram, [*(gpus or ()), GpuSpec(own)], cores)

    if cpu.ram_gib and ram.size_gib not in (None, cpu.ram_gib):
        raise InputError(
            f"The CPU's description says {cpu.ram_gib:g} GB, and the RAM's {ram.size_gib:g}. "
            "Keep one of the two."
        )
    size_gib = ram.size_gib or cpu.ram_gib
    platform = chip.platform
    if integrated:
        spec, card = integrated
        if size_gib and _is_beside_the_ram(spec, card, size_gib):
            return _with_carve_out_beside(cpu, replace(ram, size_gib=size_gib), gpus or (), cores)
        size_gib = size_gib or (spec.size_gib if card.ram_share and not spec.is_carved else None)
        platform = replace(platform, channels=card.host_channels or platform.channels)
    ram_part = build_ram(replace(ram, size_gib=size_gib), platform, cpu.sockets)
    cpu_part = _with_usable_cores(build_cpu(cpu, chip), chip, cores)
    devices = [build_gpu(spec, ram_part.value) for spec in gpus or ()]
    return Parts(
        cpu=replace(cpu_part, value=reaching_measured_rate(cpu_part.value, ram_part.value)),
        ram=ram_part,
        gpus=connect(devices, cpu_part.value, [spec.slot for spec in gpus or ()]),
    )


def _is_beside_the_ram(spec: GpuSpec, card: Card, ram_gib: float) -> bool:
    """A Ryzen's system shows only the RAM outside the carve-out, and people quote that."""
    size_gib = spec.size_gib or 0
    is_too_large = size_gib > ram_gib or (spec.is_carved and size_gib == ram_gib)
    return card.maker == "amd" and bool(card.ram_share) and is_too_large


def _with_carve_out_beside(
    cpu: CpuSpec, ram: RamSpec, gpus: Sequence[GpuSpec], cores: int | None
) -> Parts:
    spec = next(gpu for gpu in gpus if integrated_gpu([gpu]))
    seen_gib, carved_gib = ram.size_gib or 0, spec.size_gib or 0
    doubt = (
        f"{carved_gib:g}GB is read as its carve-out, beside the {seen_gib:g}GB that the system "
        f"sees: {seen_gib + carved_gib:g}GB in all."
    )
    carved = replace(spec, is_carved=True, doubts=(*spec.doubts, doubt))
    return build_host(
        replace(cpu, ram_gib=None),
        replace(ram, size_gib=seen_gib + carved_gib),
        [carved if gpu is spec else gpu for gpu in gpus],
        cores,
    )


def integrated_gpu(gpus: Sequence[GpuSpec]) -> tuple[GpuSpec, Card] | None:
    """The GPU, if there is one, that comes with a CPU."""
    matches = [(spec, find_card(spec.name, spec.size_gib)) for spec in gpus]
    found = [(spec, match.card) for spec, match in matches if match and match.card.host]
    if sum(bool(card.ram_share) for _, card in found) > 1:
        raise InputError(
            f"A machine has one GPU like the {found[0][1].name}, which shares its RAM. "
            "Describe further machines as RPC servers."
        )
    return found[0] if found else None


def reaching_measured_rate(cpu: Cpu, ram: Ram) -> Cpu:
    """A rate that was measured went through the fabric."""
    if cpu.fabric_gbs and ram.measured_gbs and ram.measured_gbs > cpu.fabric_gbs:
        return replace(cpu, fabric_gbs=ram.measured_gbs)
    return cpu


def _host_of(card: Card, said: CpuSpec) -> CpuSpec:
    """The GPU tells which CPU it is, or which version of the one named."""
    host = parse_cpu(card.host)
    named = find_chip(said.name)
    if said.name and (named.match, named.cpu.name) != ("listed", find_chip(host.name).cpu.name):
        return said
    return replace(
        said, name=host.name, cores_per_socket=said.cores_per_socket or host.cores_per_socket
    )


def _with_usable_cores(cpu: Part[Cpu], chip: Chip, cores: int | None) -> Part[Cpu]:
    if cores is None:
        return cpu
    if chip.match == "listed":
        check_cores(cpu.value, cores)
    return replace(cpu, value=with_cores(cpu.value, cores)).knowing("cores")
