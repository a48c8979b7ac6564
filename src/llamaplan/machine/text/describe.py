"""A machine from the words that people use for its parts."""

from collections.abc import Sequence
from dataclasses import replace

from llamaplan.basics.arguments import one_or_many
from llamaplan.domain import Machine
from llamaplan.machine.assembly import swaps
from llamaplan.machine.assembly.host import build_host
from llamaplan.machine.assembly.parts import assemble, take_apart
from llamaplan.machine.text.cpus import parse_cpu
from llamaplan.machine.text.gpus import parse_gpus, says_no_gpu
from llamaplan.machine.text.phrase import within_limits
from llamaplan.machine.text.ram import parse_ram
from llamaplan.machine.text.remote import parse_remotes


def describe_machine(
    *,
    cpu: str | None = None,
    ram: str | None = None,
    gpus: str | Sequence[str] = (),
    cores: int | None = None,
    rpc: str | Sequence[str] = (),
    base: Machine | None = None,
) -> Machine:
    """With a `base`, only the parts given change. Without one, the rest are stated defaults."""
    gpus, rpc = one_or_many(gpus or ()), one_or_many(rpc or ())
    if cores is not None:
        within_limits(cores, "cores", f"cores = {cores}")
    cpu_spec = None if cpu is None else parse_cpu(cpu)
    ram_spec = None if ram is None else parse_ram(ram)
    gpu_specs = parse_gpus(gpus) if gpus else None
    if base is None:
        parts = build_host(cpu_spec, ram_spec, gpu_specs, cores)
        return assemble(replace(parts, remotes=parse_remotes(rpc)))

    parts = take_apart(base)
    if cpu_spec:
        parts = swaps.swap_cpu(parts, cpu_spec)
    if ram_spec:
        parts = swaps.swap_ram(parts, ram_spec, what_if=False)
    if gpu_specs is not None:
        parts = swaps.swap_gpus(parts, gpu_specs)
    if cores is not None:
        parts = swaps.swap_cores(parts, cores)
    if rpc:
        parts = replace(parts, remotes=parse_remotes(rpc))
    same_hardware = cpu is None and ram is None and (not gpus or says_no_gpu(gpus))
    can_run = same_hardware and parts.cpu.value.cores <= base.cpu.cores
    return assemble(parts, name=base.name if can_run else "", is_local=base.is_local and can_run)
