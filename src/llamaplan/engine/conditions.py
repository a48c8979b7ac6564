"""What would spoil a measurement, and the remedy. No system setting is ever changed."""

from contextlib import suppress
from pathlib import Path

from llamaplan.basics.sizes import GIB, MIB
from llamaplan.domain import CodedWarning, Machine, Warn

_BUSY_CORE_SHARE = 0.15


def busy_warnings(machine: Machine) -> list[CodedWarning]:
    import psutil

    busy_cores = psutil.cpu_percent(interval=0.3) / 100 * (psutil.cpu_count() or 1)
    is_busy = busy_cores > max(0.5, _BUSY_CORE_SHARE * machine.cpu.cores)
    return [Warn.BUSY_MACHINE(cores=busy_cores)] if is_busy else []


def condition_warnings(
    machine: Machine, host_mib: float, proc: Path = Path("/proc")
) -> list[CodedWarning]:
    import psutil

    warnings = busy_warnings(machine)
    available = min(psutil.virtual_memory().available, machine.ram.size_gib * GIB)
    if host_mib * MIB > available:
        warnings.append(Warn.RAM_IN_USE(gib=host_mib / 1024, free_gib=available / GIB))
    if machine.cpu.numa_nodes > 1:
        with suppress(OSError):
            if (proc / "sys/kernel/numa_balancing").read_text().strip() != "0":
                warnings.append(Warn.NUMA_BALANCING())
        warnings.append(Warn.NUMA_PAGE_CACHE())
    return warnings
