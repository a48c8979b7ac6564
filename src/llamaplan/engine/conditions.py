"""What would spoil a measurement, and the remedy. No system setting is ever changed."""

from contextlib import suppress
from pathlib import Path

from llamaplan.basics.sizes import GIB, MIB
from llamaplan.domain import Machine

_BUSY_CORE_SHARE = 0.15


def spoilers(machine: Machine, host_mib: float, proc: Path = Path("/proc")) -> list[str]:
    import psutil

    warnings = []
    busy_cores = psutil.cpu_percent(interval=0.3) / 100 * (psutil.cpu_count() or 1)
    if busy_cores > max(0.5, _BUSY_CORE_SHARE * machine.cpu.cores):
        warnings.append(
            f"Other programs keep {busy_cores:.1f} cores busy, which slows and scatters the "
            "results. Close them first."
        )
    available = min(psutil.virtual_memory().available, machine.ram.size_gib * GIB)
    if host_mib * MIB > available:
        warnings.append(
            f"The run needs {host_mib / 1024:.1f} GiB of RAM and {available / GIB:.1f} GiB is "
            "free, so it would measure the disk. Free some RAM, or take a smaller quant."
        )
    if machine.cpu.numa_nodes > 1:
        with suppress(OSError):
            if (proc / "sys/kernel/numa_balancing").read_text().strip() != "0":
                warnings.append(
                    "NUMA balancing moves pages during a run. Turn it off with: "
                    "sudo sysctl kernel.numa_balancing=0"
                )
        warnings.append(
            "On NUMA, a file stays on the nodes that first read it, from one run to the next. "
            "To start afresh: sudo sysctl vm.drop_caches=3"
        )
    return warnings
