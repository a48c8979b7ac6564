"""A machine in brief: a key for programs and a line for people."""

import hashlib
import json
import re
from collections.abc import Sequence
from itertools import groupby

from llamaplan.basics.text import printable
from llamaplan.domain import Device, Machine, Ram


def machine_key(machine: Machine) -> str:
    """Equal for machines whose runs are comparable.

    Rates from the catalogue are left out, so that stored runs survive its corrections. So are a
    link's lanes where they vary, and an integrated GPU beside a card, which only some engines list.
    """
    return machine_keys(machine)[0]


def machine_keys(machine: Machine) -> list[str]:
    """Its key, then those under which the first release stored it."""
    return list(
        dict.fromkeys(
            _key(machine, gpus, is_steady=is_steady)
            for gpus in (keyed_gpus(machine), machine.gpus)
            for is_steady in (True, False)
        )
    )


def keyed_gpus(machine: Machine) -> tuple[Device, ...]:
    has_card = any(gpu.is_card for gpu in machine.gpus)
    return tuple(gpu for gpu in machine.gpus if not (has_card and gpu.shares_host_ram))


def _key(machine: Machine, gpus: Sequence[Device], *, is_steady: bool) -> str:
    def link(gpu: Device) -> str:
        return re.sub(r"x\d+$", "x16", gpu.link) if is_steady and gpu.link_varies else gpu.link

    cpu, ram = machine.cpu, machine.ram
    facts = [
        [cpu.name.lower(), cpu.cores, cpu.sockets],
        [round(ram.size_gib - machine.carved_mib / 1024), ram.speed_mts, ram.channels],
        # With no speed or channel count, the rate is the user's own figure.
        None if ram.speed_mts and ram.channels else round(ram.bandwidth_gbs),
        [
            [gpu.name.lower(), round(gpu.memory_mib / 1024), gpu.backend, link(gpu), gpu.address]
            for gpu in gpus
        ],
    ]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:12]


def summary(machine: Machine) -> str:
    cpu = machine.cpu
    cores = f"{cpu.cores} core{'s' if cpu.cores > 1 else ''}"
    words = [f"{_counted(cpu.sockets, cpu.name)} ({cores})", _ram_words(machine.ram)]
    runs = groupby(_device_words(gpu) for gpu in machine.gpus)
    words.append(" + ".join(_counted(len(list(run)), text) for text, run in runs) or "no GPU")
    words += [f"{machine.disk.name} {machine.disk.read_gbs:g} GB/s"] if machine.disk else []
    words += ["Windows"] if machine.os == "windows" else []
    return printable(", ".join(words))


def summary_with_links(machine: Machine) -> str:
    """To tell machines apart, which may differ in nothing else."""
    links = " + ".join(
        dict.fromkeys(gpu.link for gpu in machine.gpus if gpu.link and not gpu.unified)
    )
    return summary(machine) + (printable(f", on {links}") if links else "")


def short_name(machine: Machine) -> str:
    """`2x RTX 3090 with 256 GiB`: as an owner would call it."""
    runs = groupby(gpu.name for gpu in machine.gpus if not gpu.shares_host_ram)
    cards = " + ".join(_counted(len(list(run)), name) for name, run in runs)
    chip = cards or _counted(machine.cpu.sockets, machine.cpu.name)
    return printable(f"{chip} with {machine.ram.size_gib:.0f} GiB")


def _counted(count: int, name: str) -> str:
    return f"{count}x {name}" if count > 1 else name


def _ram_words(ram: Ram) -> str:
    kind = f"{ram.kind}-{ram.speed_mts}" if ram.kind and ram.speed_mts else ram.kind or "RAM"
    channels = f" {ram.channels}ch" if ram.channels else ""
    return f"{round(ram.size_gib, 1):g} GiB {kind}{channels} ({ram.bandwidth_gbs:.0f} GB/s)"


def _device_words(gpu: Device) -> str:
    place = f" at {gpu.address}" if gpu.address else ""
    size = f"{round(gpu.memory_mib / 1024)} GiB"
    return f"{gpu.name} (up to {size} of the RAM)" if gpu.unified else f"{gpu.name} {size}{place}"
