"""A machine from the words that people use for its parts."""

from collections.abc import Sequence
from dataclasses import replace

from llamaplan.basics.arguments import one_or_many
from llamaplan.domain import Machine
from llamaplan.machine.assembly import swaps
from llamaplan.machine.assembly.host import build_host
from llamaplan.machine.assembly.parts import Parts, assemble, take_apart
from llamaplan.machine.text.cpus import CpuSpec, parse_cpu
from llamaplan.machine.text.disk import parse_disk
from llamaplan.machine.text.gpus import GpuSpec, parse_gpus, says_no_gpu
from llamaplan.machine.text.phrase import within_limits
from llamaplan.machine.text.ram import RamSpec, parse_ram
from llamaplan.machine.text.remote import parse_remotes
from llamaplan.machine.text.system import parse_margin_mib, parse_shell, parse_system


def describe_machine(
    *,
    cpu: str | None = None,
    ram: str | None = None,
    gpus: str | Sequence[str] = (),
    cores: int | None = None,
    rpc: str | Sequence[str] = (),
    base: Machine | None = None,
    os: str | None = None,
    shell: str | None = None,
    ram_margin: str | None = None,
    disk: str | None = None,
) -> Machine:
    """With a `base`, only the parts given change. Without one, the rest are stated defaults."""
    gpus, rpc = one_or_many(gpus or ()), one_or_many(rpc or ())
    if cores is not None:
        within_limits(cores, "cores", f"cores = {cores}")
    cpu_spec = None if cpu is None else parse_cpu(cpu)
    ram_spec = None if ram is None else parse_ram(str(ram))
    gpu_specs = parse_gpus(gpus) if gpus else None
    if base is None:
        parts = build_host(cpu_spec, ram_spec, gpu_specs, cores)
    else:
        parts = _over(take_apart(base), cpu_spec, ram_spec, gpu_specs, cores)
    if rpc:
        parts = replace(parts, remotes=parse_remotes(rpc))
    if os is not None:
        parts = swaps.swap_system(parts, parse_system(os))
    if shell is not None:
        parts = replace(parts, shell=parse_shell(shell))
    if ram_margin is not None:
        parts = replace(parts, ram_margin_mib=parse_margin_mib(str(ram_margin)))
    if disk is not None:
        parts = replace(parts, disk=parse_disk(disk))
    if base is None:
        return assemble(parts)
    same_hardware = cpu is None and ram is None and (not gpus or says_no_gpu(gpus))
    same_system = parts.os in (None, base.system)
    can_run = same_hardware and same_system and parts.cpu.value.cores <= base.cpu.cores
    return assemble(parts, name=base.name if can_run else "", is_local=base.is_local and can_run)


def _over(
    start: Parts,
    cpu: CpuSpec | None,
    ram: RamSpec | None,
    gpus: list[GpuSpec] | None,
    cores: int | None,
) -> Parts:
    parts = swaps.swap_cpu(start, cpu) if cpu else start
    if swaps.brings_its_chip(parts, gpus or ()):  # the RAM that was said is the new chip's
        parts, gpus = swaps.swap_chip(parts, gpus or (), ram), None
    elif ram:
        parts = swaps.swap_ram(parts, ram, what_if=False)
    if gpus is not None:
        parts = swaps.swap_gpus(parts, gpus)
    if cores is not None:
        parts = swaps.swap_cores(parts, cores)
    return swaps.saying_what_stayed(start, parts, ram=ram, gpus_said=gpus is not None)
