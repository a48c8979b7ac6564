"""Machines as benchmark reports give them: the corpus's keys, any of which may be null."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from llamaplan.domain import Backend, InputError, Machine
from llamaplan.machine.assembly.host import build_host
from llamaplan.machine.assembly.parts import assemble, take_apart
from llamaplan.machine.catalogue.cpus import find_chip
from llamaplan.machine.catalogue.gpus import find_card
from llamaplan.machine.links import Pcie, parse_slot
from llamaplan.machine.text.cpus import CpuSpec, parse_cpu
from llamaplan.machine.text.gpus import BACKEND_BY_WORD, GpuSpec, parse_gpus
from llamaplan.machine.text.phrase import Phrase, within_limits
from llamaplan.machine.text.ram import RamSpec, take_ram


def reported_machine(row: Mapping[str, Any]) -> Machine:
    """`cores` and `ram.channels` are totals over the sockets."""
    cpu = parse_cpu(str(row["cpu"])) if row.get("cpu") else CpuSpec()
    cpu = replace(cpu, sockets=_whole(row, "sockets", "sockets") or cpu.sockets)
    cores = _whole(row, "cores", "cores")
    chip = find_chip(cpu.name)
    if cores and chip.match == "listed":  # a larger figure counts threads
        cores = min(cores, chip.cpu.cores * cpu.sockets)
    ram = _ram(_mapping(row.get("ram") or {}, "ram"))

    word = str(row.get("backend") or "").lower()
    backend = BACKEND_BY_WORD.get(word)
    listed = [] if word == "cpu" else row.get("gpus") or []
    if not isinstance(listed, list | tuple):
        raise InputError('A report\'s \'gpus\' is not a list. Write it as [{"name": "RTX 3090"}].')
    gpus = [spec for gpu in listed for spec in _gpus(_mapping(gpu, "gpus"), backend, ram)]
    if backend and not gpus and chip.gpu:
        gpus = [GpuSpec(chip.gpu, backend=backend)]
    return assemble(build_host(cpu, ram, gpus, cores), name=str(row.get("machine_id") or ""))


def machine_as_report(machine: Machine) -> dict[str, Any]:
    """What is only assumed is null. The format has no place for RPC servers."""
    parts = take_apart(machine)
    ram = machine.ram

    def known(field: str, value: object) -> object:
        return None if parts.ram.guesses(field) else value or None

    gpus = []
    for gpu in parts.gpus:
        link = None if "link" in gpu.assumed else Pcie.from_label(gpu.value.link)
        size_gib = round(gpu.value.memory_mib / 1024) or gpu.value.memory_mib / 1024
        gpus.append(
            {
                "name": gpu.value.name,
                "vram_gib": None if "memory_mib" in gpu.assumed else size_gib,
                "pcie": link and f"{link.generation}.0x{link.lanes}",
            }
        )
    return {
        "cpu": None if machine.cpu.name == "Unknown CPU" else machine.cpu.name,
        "sockets": machine.cpu.sockets,
        "cores": None if "cores" in parts.cpu.assumed else machine.cpu.cores,
        "ram": {
            "type": ram.kind or None,
            "mts": known("speed_mts", ram.speed_mts),
            "channels": known("channels", ram.channels),
            "gib": known("size_gib", ram.size_gib),
            "measured_gbs": ram.measured_gbs,
        },
        "gpus": gpus,
        "backend": parts.gpus[0].value.backend if gpus else "CPU",
    }


def _ram(ram: Mapping[str, Any]) -> RamSpec:
    return RamSpec(
        size_gib=_number(ram, "gib", "GiB"),
        kind=take_ram(Phrase(str(ram.get("type") or ""))).kind,
        speed_mts=_whole(ram, "mts", "MT/s"),
        channels=_whole(ram, "channels", "channels"),
        measured_gbs=_number(ram, "measured_gbs", "GB/s"),
    )


def _gpus(gpu: Mapping[str, Any], backend: Backend | None, ram: RamSpec) -> list[GpuSpec]:
    specs = []
    for spec in parse_gpus([str(gpu["name"])]) if gpu.get("name") else [GpuSpec()]:
        size_gib = _number(gpu, "vram_gib", "GiB") or spec.size_gib
        match = find_card(spec.name)
        if match and match.card.ram_share and size_gib:
            # Reporters give the whole RAM, or the firmware's carve-out, which is no limit.
            is_share = ram.size_gib and match.card.ram_share < size_gib / ram.size_gib < 1
            is_whole_ram = not ram.size_gib and match.card.maker != "amd"
            size_gib = size_gib if is_share or is_whole_ram else None
        slot = parse_slot(str(gpu["pcie"])) if gpu.get("pcie") else spec.slot
        specs.append(replace(spec, size_gib=size_gib, backend=backend or spec.backend, slot=slot))
    return specs


def _mapping(value: object, key: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"A report's '{key}' holds {value!r:.40}. Give an object with its keys.")
    return value


def _number(record: Mapping[str, Any], key: str, unit: str) -> float | None:
    value = record.get(key)
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InputError(f"A report's '{key}' is {value!r:.40}. Give a number, or null.")
    return float(within_limits(value, unit, f"{key}: {value}"))


def _whole(record: Mapping[str, Any], key: str, unit: str) -> int | None:
    value = _number(record, key, unit)
    return None if value is None else round(value)
