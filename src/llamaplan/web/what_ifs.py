"""The upgrades that people most often ask about, as changes to this very machine."""

from collections.abc import Iterator
from contextlib import suppress

from llamaplan.domain import InputError, Machine
from llamaplan.machine import change_machine, machine_key
from llamaplan.report.json.results import Json

_FIRST_CARD, _FAST_CARD = "RTX 3090", "RTX 5090"


def what_ifs(machine: Machine) -> list[Json]:
    """Only those that this machine can take, and that change it."""
    offered = []
    for label, change in _candidates(machine):
        with suppress(InputError):
            if machine_key(change_machine(machine, change)) != machine_key(machine):
                offered.append({"label": label, "change": change})
    return offered


def _candidates(machine: Machine) -> Iterator[tuple[str, str]]:
    ram = machine.ram
    cards = [gpu for gpu in machine.gpus if gpu.is_card]
    if cards:
        last = cards[-1]
        label = f"A second {last.name}" if len(cards) == 1 else f"One more {last.name}"
        yield label, f"gpu+={last.name} {round(last.memory_mib / 1024)}GB {last.backend}"
    elif not machine.gpus:
        yield f"Add an {_FIRST_CARD}", f"gpu+={_FIRST_CARD}"
    yield "RAM twice as fast", f"ram={2 * ram.bandwidth_gbs:.0f}GB/s"
    yield "Twice the RAM", f"ram={2 * ram.size_gib:.0f}GB"
    if cards:
        yield f"One {_FAST_CARD} instead", f"gpu={_FAST_CARD}"
