"""This machine: the system's facts first, the catalogue for the rest."""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from llamaplan.basics.text import printable
from llamaplan.domain import Cpu, Machine, Ram
from llamaplan.machine.assembly.parts import Part, Parts, assemble
from llamaplan.machine.catalogue.cpus import Chip, find_chip
from llamaplan.machine.detection.devices import ListedDevice, detect_gpus
from llamaplan.machine.detection.facts import HostFacts
from llamaplan.machine.detection.linux import read_linux
from llamaplan.machine.text.cpus import CpuSpec, build_cpu, parse_cpu, with_cores
from llamaplan.machine.text.ram import build_ram

_BITS_WITHOUT_AVX512 = 512


def detect_machine(
    listed_devices: Sequence[ListedDevice] | None, *, root: Path | None = None
) -> Machine:
    """`listed_devices` is None where there is no engine. `root` holds a Linux /proc and /sys."""
    if root or sys.platform == "linux":
        facts = read_linux(root or Path("/"))
    else:
        from llamaplan.machine.detection.other_systems import read_other_system

        facts = read_other_system()
    name = parse_cpu(printable(facts.cpu_name)).name if facts.cpu_name.strip() else ""
    if facts.codename and find_chip(name).match != "listed" and facts.codename not in name:
        name = f"{name} ({facts.codename})".strip()
    chip = find_chip(name, facts.cores_per_socket)
    cpu, ram = _cpu(facts, name, chip), _ram(facts, chip)
    gpus, notes = detect_gpus(listed_devices, cpu.value, ram.value)
    return assemble(Parts(cpu, ram, gpus, other_notes=notes), is_local=True)


def _cpu(facts: HostFacts, name: str, chip: Chip) -> Part[Cpu]:
    part = build_cpu(CpuSpec(name, facts.sockets), chip).knowing("cores")
    listed = with_cores(part.value, facts.cores)
    slow = listed.efficiency_cores if facts.efficiency_cores is None else facts.efficiency_cores
    isa = facts.isa or listed.isa
    bits = listed.vector_bits_per_cycle
    cpu = replace(
        listed,
        # An Arm core's name does not tell whose chip it is in.
        name=name if name.startswith("Neoverse") else listed.name,
        efficiency_cores=slow if slow < facts.cores else 0,  # with no fast core, none is slower
        threads_per_core=facts.threads_per_core,
        numa_nodes=facts.numa_nodes or listed.numa_nodes,
        isa=isa,
        vector_bits_per_cycle=min(bits, _BITS_WITHOUT_AVX512) if isa == "avx2" else bits,
        cache_mib=facts.cache_mib or listed.cache_mib,
    )
    if facts.cache_mib:
        part = part.knowing("cache_mib")
    if facts.quota_cores and facts.quota_cores < cpu.cores:
        # Rounded down: threads beyond the quota are throttled, and the others wait for them.
        cpu = with_cores(cpu, max(1, math.floor(facts.quota_cores)))
        part = part.noting(
            f"a quota of {facts.quota_cores:.3g} CPUs leaves {cpu.cores} of {facts.cores} cores."
        )
    return replace(part, value=cpu)


def _ram(facts: HostFacts, chip: Chip) -> Part[Ram]:
    size_gib = min(facts.ram_gib, facts.ram_limit_gib or math.inf)
    part = build_ram(replace(facts.modules, size_gib=facts.ram_gib), chip.platform, facts.sockets)
    part = replace(part, value=replace(part.value, size_gib=round(size_gib, 2)))
    if size_gib < facts.ram_gib:
        return part.noting(f"a memory limit leaves {size_gib:.1f} of {facts.ram_gib:.1f} GiB.")
    return part
