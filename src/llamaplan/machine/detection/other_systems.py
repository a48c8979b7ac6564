"""macOS and Windows hosts. Written from those systems' documentation, and not run on them."""

import platform
import subprocess
import sys
from dataclasses import replace

from llamaplan.basics.sizes import GIB
from llamaplan.machine.detection.facts import HostFacts


def read_other_system() -> HostFacts:
    import psutil

    threads = psutil.cpu_count() or 1
    cores = psutil.cpu_count(logical=False) or threads
    facts = HostFacts(
        cpu_name=platform.processor(),
        cores=cores,
        cores_per_socket=cores,
        threads_per_core=2 if threads > cores else 1,
        ram_gib=psutil.virtual_memory().total / GIB,
    )
    if sys.platform == "darwin":
        facts = replace(facts, cpu_name=_sysctl("machdep.cpu.brand_string") or facts.cpu_name)
        if _sysctl("hw.perflevel1.name") == "Efficiency":
            facts = replace(facts, efficiency_cores=int(_sysctl("hw.perflevel1.physicalcpu") or 0))
    if sys.platform == "win32":
        import winreg

        key_path = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, key_path) as key:
            name = str(winreg.QueryValueEx(key, "ProcessorNameString")[0])
        usable = max(1, cores * len(psutil.Process().cpu_affinity()) // threads)
        # Of Intel's hybrid cores only the fast ones have two threads.
        slow = 2 * cores - threads if cores < threads < 2 * cores and usable == cores else None
        facts = replace(facts, cpu_name=name, cores=usable, efficiency_cores=slow)
    return facts


def _sysctl(key: str) -> str:
    command = ["/usr/sbin/sysctl", "-n", key]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=5).stdout.strip()
    except (OSError, subprocess.TimeoutExpired):
        return ""
