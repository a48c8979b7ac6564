"""This machine: the system's facts first, the catalogue for the rest."""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from llamaplan.basics.text import printable
from llamaplan.domain import Cpu, Machine, Ram
from llamaplan.machine.assembly.parts import Part, Parts, Value, assemble
from llamaplan.machine.catalogue.cpus import Chip, find_chip
from llamaplan.machine.detection.devices import with_detected_gpus
from llamaplan.machine.detection.facts import HostFacts
from llamaplan.machine.detection.linux import read_linux
from llamaplan.machine.detection.listed import ListedDevice
from llamaplan.machine.text.cpus import CpuSpec, build_cpu, parse_cpu, with_cores
from llamaplan.machine.text.ram import build_ram

_BITS_WITHOUT_AVX512 = 512
_DESKTOP_CHANNELS = 2


def detect_machine(
    listed_devices: Sequence[ListedDevice] | None, *, why_unseen: str = "", root: Path | None = None
) -> Machine:
    """`listed_devices` is None where no engine has told. `why_unseen` is the likely cause if the
    engine lacks a GPU. `root` holds a Linux /proc and /sys."""
    facts = read_host(root)
    name = _cpu_name(facts)
    chip = find_chip(name, facts.cores_per_socket)
    cpu, ram = _as_notes(_cpu(facts, name, chip)), _as_notes(_ram(facts, chip))
    host = Parts(cpu, ram, os=facts.system, shell=facts.shell)
    return assemble(with_detected_gpus(host, listed_devices, facts, why_unseen), is_local=True)


def this_cpu_name() -> str:
    facts = read_host(None)
    name = _cpu_name(facts)
    return _cpu(facts, name, find_chip(name, facts.cores_per_socket)).value.name


def read_host(root: Path | None) -> HostFacts:
    if root or sys.platform == "linux":
        return read_linux(root or Path("/"))
    from llamaplan.machine.detection.other_systems import read_other_system

    return read_other_system()


def _cpu_name(facts: HostFacts) -> str:
    name = parse_cpu(printable(facts.cpu_name)).name if facts.cpu_name.strip() else ""
    if facts.codename and find_chip(name).match != "listed" and facts.codename not in name:
        return f"{name} ({facts.codename})".strip()
    return name


def _as_notes(part: Part[Value]) -> Part[Value]:
    """Nobody typed it, so there is no spelling to doubt."""
    return replace(part, notes=(*part.doubts, *part.notes), doubts=())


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
    # A desktop's guest, such as WSL, has no neighbours.
    if facts.is_virtual and chip.platform.channels > _DESKTOP_CHANNELS:
        part = part.assuming(
            "share", note="assuming that this virtual machine shares no core with other guests."
        )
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
