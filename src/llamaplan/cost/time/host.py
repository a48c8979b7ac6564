"""The pace of one of the host's threads: it queues a GPU's kernels, copies, and samples."""

from llamaplan.cost.constants import Rates
from llamaplan.domain import Cpu, Machine, Ram
from llamaplan.machine.catalogue.cpus import find_chip

_USUAL_GHZ, _USUAL_YEAR = 4.0, 2021
_YEAR_BY_RAM = {"DDR3": 2013, "DDR4": 2019}  # of a CPU that the catalogue lacks


def core_age_years(cpu: Cpu, ram: Ram) -> int:
    """Of its design, before 2021."""
    chip = find_chip(cpu.name)
    year = _YEAR_BY_RAM.get(ram.kind, chip.year) if chip.match == "unknown" else chip.year
    return _USUAL_YEAR - year


def core_slowness(cpu: Cpu, ram: Ram, rates: Rates) -> float:
    """On ordinary code, against a core of 2021 at 4 GHz."""
    cycles: float = rates["cpu_core_age"] ** core_age_years(cpu, ram)
    return cycles * _USUAL_GHZ / cpu.clock_ghz


def host_slowness(machine: Machine, rates: Rates) -> float:
    return core_slowness(machine.cpu, machine.ram, rates)


def has_cores_withheld(cpu: Cpu) -> bool:
    """By a container's quota, or by --cores. Only a listed chip's own count is known."""
    chip = find_chip(cpu.name, cpu.cores // cpu.sockets)
    return chip.match == "listed" and cpu.cores < chip.cpu.cores * cpu.sockets
