"""Parts that can be bought for a machine, each as a change to it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from llamaplan.domain import InputError, Machine
from llamaplan.machine.catalogue.cpus import Platform
from llamaplan.machine.text.change import change_machine
from llamaplan.machine.text.cpus import platform_of
from llamaplan.machine.text.ram import stock_mts, takes_kind

_CARDS_GIB = {"RTX 3090": 24, "RTX 5090": 32}
_SLOT_LANES = 16  # a CPU with fewer is a laptop's or a mini PC's
_DESKTOP_CHANNELS = 2
_USUAL_KIT_MTS = {"DDR4": 3600, "DDR5": 6000}  # that a desktop which overclocks runs stably
_LARGEST_MODULE_GIB = {"DDR3": 8, "DDR4": 32, "DDR5": 64}
_REGISTERED_MODULE_GIB = 128
_WORTH_BUYING = 1.05


class Upgrade(NamedTuple):
    label: str
    change: str


def upgrades(machine: Machine) -> list[Upgrade]:
    """None for a machine whose RAM is soldered and that has no slot."""
    platform, possible = platform_of(machine.cpu), []
    is_laptop = any("Laptop" in gpu.name for gpu in machine.gpus)
    has_slots = platform.pcie.lanes >= _SLOT_LANES and not (is_laptop or platform.fixed_gib)
    cards = _cards(machine) if has_slots else ()
    for upgrade in (*cards, *_ram(machine, platform, is_board=has_slots)):
        with suppress(InputError):  # such as one past our limits
            change_machine(machine, upgrade.change)
            possible.append(upgrade)
    return possible


def _cards(machine: Machine) -> Iterator[Upgrade]:
    cards = [gpu for gpu in machine.gpus if gpu.is_card]
    if not cards:
        yield from (Upgrade(f"Add an {name}", f"gpu+={name}") for name in _CARDS_GIB)
        return
    last, gib = cards[-1], round(cards[-1].memory_mib / 1024)
    label = f"A second {last.name}" if len(cards) == 1 else f"One more {last.name}"
    yield Upgrade(label, f"gpu+={last.name} {gib}GB {last.backend}")
    larger = [name for name, own_gib in _CARDS_GIB.items() if own_gib > gib and not cards[1:]]
    yield from (Upgrade(f"An {name} instead", f"gpu={name}") for name in larger)


def _ram(machine: Machine, platform: Platform, *, is_board: bool) -> Iterator[Upgrade]:
    ram, channels = machine.ram, round(platform.channels * machine.cpu.sockets)
    if platform.fixed_gib or ram.kind.startswith("LP"):
        return
    is_server = platform.channels > _DESKTOP_CHANNELS
    module_gib = _REGISTERED_MODULE_GIB if is_server else _LARGEST_MODULE_GIB.get(ram.kind, 32)
    if 2 * ram.size_gib <= channels * module_gib * (2 if is_board else 1):
        yield Upgrade(f"{2 * ram.size_gib:.0f} GB of RAM", f"ram={2 * ram.size_gib:.0f}GB")
    if not (platform.is_known and ram.speed_mts and takes_kind(ram.kind, platform)):
        return
    if 0 < ram.channels < channels:
        size_gib = ram.size_gib * channels / ram.channels
        yield Upgrade(f"RAM in all {channels} channels", f"ram={size_gib:.0f}GB {channels}ch")
    overclocks = platform.top_mts is None and is_board and not is_server
    kit_mts = _USUAL_KIT_MTS.get(ram.kind, 0) if overclocks else platform.top_mts or 0
    speed_mts = max(kit_mts, stock_mts(ram.kind, platform))
    if speed_mts > ram.speed_mts * _WORTH_BUYING:
        yield Upgrade(f"{ram.kind}-{speed_mts}", f"ram={ram.kind}-{speed_mts}")
