"""The part of a machine that a run has, where it keeps to some of the sockets."""

from dataclasses import replace
from typing import NamedTuple

from llamaplan.dialects.binding import node_count
from llamaplan.domain import Cpu, Machine, Ram, Settings


class Host(NamedTuple):
    cpu: Cpu
    ram: Ram
    memory_share: float = 1.0  # of the machine's RAM that the run may fill


def host_of(machine: Machine, settings: Settings) -> Host:
    """--numa isolate keeps the threads to a socket. Only numactl keeps the memory there too."""
    cpu, ram = machine.cpu, machine.ram
    if settings.bound_nodes:
        share = min(node_count(settings.bound_nodes) / max(cpu.numa_nodes, cpu.sockets), 1)
    else:
        share = 1 / cpu.sockets if settings.numa == "isolate" else 1
    if share == 1:
        return Host(cpu, ram)
    own_cpu = replace(
        cpu,
        cores=max(round(cpu.cores * share), 1),
        efficiency_cores=int(cpu.efficiency_cores * share),
        sockets=max(round(cpu.sockets * share), 1),
        numa_nodes=max(round(cpu.numa_nodes * share), 1),
        fabric_gbs=cpu.fabric_gbs and cpu.fabric_gbs * share,
    )
    own_ram = replace(
        ram,
        bandwidth_gbs=ram.bandwidth_gbs * share,
        channels=round(ram.channels * share),
        measured_gbs=ram.measured_gbs and ram.measured_gbs * share,
    )
    return Host(own_cpu, own_ram, share if settings.bound_nodes else 1.0)


def first_socket_nodes(cpu: Cpu) -> str:
    count = max(cpu.numa_nodes // cpu.sockets, 1)
    return "0" if count == 1 else f"0-{count - 1}"
