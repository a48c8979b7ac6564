"""What-if changes to a machine, such as `gpu+=RTX 3060; ram=12ch`."""

import re
from dataclasses import replace

from llamaplan.domain import InputError, Machine
from llamaplan.machine.assembly import swaps
from llamaplan.machine.assembly.parts import Parts, assemble, take_apart
from llamaplan.machine.links import parse_slot
from llamaplan.machine.text.cpus import parse_cpu
from llamaplan.machine.text.disk import parse_disk
from llamaplan.machine.text.gpus import parse_gpus
from llamaplan.machine.text.phrase import Phrase, within_limits
from llamaplan.machine.text.ram import parse_ram
from llamaplan.machine.text.remote import parse_remotes
from llamaplan.machine.text.system import parse_system

_KEY = r"gpus? ?\+|rpc ?\+|gpus?|ram|cpu|cores|pcie|rpc|os|disk"
_CHANGE = re.compile(rf"({_KEY}) ?= ?([^\s=][^=]*)", re.IGNORECASE)
_BETWEEN = re.compile(
    rf";|(?<![;,\s]),? *(?:and |with )?(?=\b(?:{_KEY}) ?=)(?<=[ ,])", re.IGNORECASE
)


def change_machine(machine: Machine, change: str) -> Machine:
    """Apply the changes in order. What they do not name stays."""
    start = parts = take_apart(machine)
    said: dict[str, str] = {}
    for step in _BETWEEN.split(Phrase(change).typed.strip("; ").replace("=+", "+=")):
        found = _CHANGE.fullmatch(step.strip())
        if not found:
            raise InputError(
                f"'{step.strip()}' is not a change. Write gpu=, gpu+=, ram=, cpu=, cores=, pcie=, "
                "os=, disk=, rpc= or rpc+= and a value, as in 'gpu+=RTX 3060; ram=DDR5-6000'."
            )
        key = found[1].lower().replace(" ", "").replace("gpus", "gpu")
        parts, said[key] = _changed(parts, key, found[2]), found[2]
    ram = parse_ram(said["ram"]) if "ram" in said else None
    return assemble(swaps.saying_what_stayed(start, parts, ram=ram, gpus_said="gpu" in said))


def _changed(parts: Parts, key: str, value: str) -> Parts:
    if key.startswith("gpu"):
        return swaps.swap_gpus(parts, parse_gpus([value]), keep=key.endswith("+"))
    if key.startswith("rpc"):
        kept = parts.remotes if key.endswith("+") else ()
        return replace(parts, remotes=parse_remotes([value], beside=kept))
    if key == "ram":
        return swaps.swap_ram(parts, parse_ram(value), what_if=True)
    if key == "cpu":
        return swaps.swap_cpu(parts, parse_cpu(value))
    if key == "os":
        return swaps.swap_system(parts, parse_system(value))
    if key == "disk":
        return replace(parts, disk=parse_disk(value))
    if key == "pcie":
        return swaps.swap_slots(parts, parse_slot(value))
    if not re.fullmatch(r"-?\d+", value):
        raise InputError(f"'{value}' is not a number of cores. Write it as cores=16.")
    return swaps.swap_cores(parts, int(within_limits(int(value), "cores", f"cores={value}")))
