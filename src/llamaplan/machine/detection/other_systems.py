"""macOS and Windows hosts. Written from those systems' documentation; run under Wine alone."""

import ctypes
import platform
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

from llamaplan.basics.sizes import GIB
from llamaplan.domain import Shell
from llamaplan.machine.detection.facts import HostFacts
from llamaplan.machine.detection.firmware import smbios_modules

_SHELLS: dict[str, Shell] = {
    "cmd.exe": "cmd",
    "powershell.exe": "powershell",
    "pwsh.exe": "powershell",
    "bash.exe": "sh",
}
_SMBIOS = int.from_bytes(b"RSMB")
_SMBIOS_HEADER_BYTES = 8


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
        name = _sysctl("machdep.cpu.brand_string") or facts.cpu_name
        facts = replace(facts, cpu_name=name, system="macos")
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
        facts = _with_firmware(replace(facts, system="windows", shell=windows_shell()))
    return facts


def windows_shell() -> Shell | None:
    """The one that started us. None on other systems, where all common shells quote alike."""
    if sys.platform != "win32":
        return None
    import psutil

    with suppress(psutil.Error, OSError):
        process = psutil.Process()
        while process := process.parent():
            if shell := _SHELLS.get(process.name().lower()):
                return shell
    return "powershell"


def _with_firmware(facts: HostFacts) -> HostFacts:
    if sys.platform != "win32":
        return facts
    kernel, installed_kib = ctypes.windll.kernel32, ctypes.c_ulonglong()
    table = ctypes.create_string_buffer(kernel.GetSystemFirmwareTable(_SMBIOS, 0, None, 0))
    kernel.GetSystemFirmwareTable(_SMBIOS, 0, table, len(table))
    facts = replace(facts, modules=smbios_modules(table.raw[_SMBIOS_HEADER_BYTES:]))
    if not kernel.GetPhysicallyInstalledSystemMemory(ctypes.byref(installed_kib)):
        return facts
    return replace(facts, hidden_mib=max(installed_kib.value / 1024 - facts.ram_gib * 1024, 0.0))


def _sysctl(key: str) -> str:
    command = ["/usr/sbin/sysctl", "-n", key]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=5).stdout.strip()
    except (OSError, subprocess.TimeoutExpired):
        return ""
