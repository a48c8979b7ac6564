"""A machine in brief: a key for programs and a line for people."""

import hashlib
import json
from itertools import groupby

from llamaplan.basics.text import printable
from llamaplan.domain import Device, Machine, Ram


def machine_key(machine: Machine) -> str:
    """Equal for machines whose runs are comparable.

    Rates from the catalogue are left out, so that stored runs survive its corrections.
    """
    cpu, ram = machine.cpu, machine.ram
    facts = [
        [cpu.name.lower(), cpu.cores, cpu.sockets],
        [round(ram.size_gib), ram.speed_mts, ram.channels],
        # With no speed or channel count, the rate is the user's own figure.
        None if ram.speed_mts and ram.channels else round(ram.bandwidth_gbs),
        [
            [gpu.name.lower(), round(gpu.memory_mib / 1024), gpu.backend, gpu.link, gpu.address]
            for gpu in machine.gpus
        ],
    ]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:12]


def summary(machine: Machine) -> str:
    cpu = machine.cpu
    cores = f"{cpu.cores} core{'s' if cpu.cores > 1 else ''}"
    words = [f"{_counted(cpu.sockets, cpu.name)} ({cores})", _ram_words(machine.ram)]
    runs = groupby(_device_words(gpu) for gpu in machine.gpus)
    words.append(" + ".join(_counted(len(list(run)), text) for text, run in runs) or "no GPU")
    return printable(", ".join(words))


def _counted(count: int, name: str) -> str:
    return f"{count}x {name}" if count > 1 else name


def _ram_words(ram: Ram) -> str:
    kind = f"{ram.kind}-{ram.speed_mts}" if ram.kind and ram.speed_mts else ram.kind or "RAM"
    channels = f" {ram.channels}ch" if ram.channels else ""
    return f"{round(ram.size_gib, 1):g} GiB {kind}{channels} ({ram.bandwidth_gbs:.0f} GB/s)"


def _device_words(gpu: Device) -> str:
    place = f" at {gpu.address}" if gpu.address else ""
    return f"{gpu.name} {round(gpu.memory_mib / 1024)} GiB{place}"
