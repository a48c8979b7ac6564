"""A Linux host, from the files that anyone may read."""

import re
from collections import Counter
from pathlib import Path

from llamaplan.basics.sizes import MIB
from llamaplan.domain import InputError, VectorIsa
from llamaplan.machine.detection import cgroups
from llamaplan.machine.detection.facts import AmdMemory, HostFacts, read_system_file
from llamaplan.machine.detection.firmware import firmware_modules
from llamaplan.machine.text.ram import RamSpec

_ISA_BY_FLAG: dict[str, VectorIsa] = {  # the widest first
    "amx_int8": "amx",
    "avx512_vnni": "avx512_vnni",
    "avx512f": "avx512",
    "avx_vnni": "avx_vnni",
    "avx2": "avx2",
    "avx": "avx",
    "sse2": "sse",
    "i8mm": "i8mm",
    "asimd": "neon",
}
# By CPUID family and range of models. Intel's servers are family 6.
_CODENAMES = (
    (23, 0x00, 0x02, "Naples"),
    (23, 0x30, 0x3F, "Rome"),
    (25, 0x00, 0x07, "Milan"),
    (25, 0x10, 0x17, "Genoa"),
    (25, 0xA0, 0xAF, "Bergamo"),
    (26, 0x00, 0x1F, "Turin"),
    (6, 45, 45, "Sandy Bridge"),
    (6, 62, 62, "Ivy Bridge"),
    (6, 63, 63, "Haswell"),
    (6, 79, 79, "Broadwell"),
    (6, 85, 85, "Skylake"),
    (6, 106, 108, "Ice Lake"),
    (6, 143, 143, "Sapphire Rapids"),
    (6, 173, 174, "Granite Rapids"),
    (6, 175, 175, "Sierra Forest"),
    (6, 207, 207, "Emerald Rapids"),
)
_ARM_CORES = {
    "0xd85": "NVIDIA GB10",
    "0xd0c": "Neoverse N1",
    "0xd49": "Neoverse N2",
    "0xd40": "Neoverse V1",
    "0xd4f": "Neoverse V2",
    "0xac3": "AmpereOne",
    "0xac4": "AmpereOne",
}
_SLOW_CAPACITY_SHARE = 0.8


def read_linux(root: Path) -> HostFacts:
    cpuinfo = read_system_file(root / "proc/cpuinfo")
    cpus = root / "sys/devices/system/cpu"
    listed = {int(n) for n in re.findall(r"^processor\s*: (\d+)", cpuinfo, re.MULTILINE)}
    online = _cpu_set(read_system_file(cpus / "online")) or listed or {0}
    status = read_system_file(root / "proc/self/status")
    allowed = _cpu_set(_field(status, "Cpus_allowed_list")) & online or online
    core_of = {cpu: _core(cpus / f"cpu{cpu}/topology", cpu) for cpu in online}
    usable = {core_of[cpu] for cpu in allowed}
    per_socket = Counter(socket for socket, _ in set(core_of.values()))
    # Some hypervisors show each virtual CPU as a socket.
    has_real_sockets = max(per_socket.values()) > 1
    flags = set((_field(cpuinfo, "flags") or _field(cpuinfo, "Features")).split())
    is_virtual = "hypervisor" in flags
    nodes = (root / "sys/devices/system/node").glob("node*/cpulist")
    total_kib = _field(read_system_file(root / "proc/meminfo"), "MemTotal").removesuffix(" kB")
    if not total_kib.isdigit():
        raise InputError("Cannot read /proc/meminfo. Describe the machine with --cpu and --ram.")
    return HostFacts(
        cpu_name=_cpu_name(root, cpuinfo),
        codename=_codename(cpuinfo, flags),
        cores=len(usable),
        cores_per_socket=max(per_socket.values()) if has_real_sockets else len(per_socket),
        efficiency_cores=len({core_of[cpu] for cpu in _slow_cpus(root, online, flags) & allowed}),
        threads_per_core=max(Counter(core_of[cpu] for cpu in allowed).values()),
        sockets=len({socket for socket, _ in usable}) if has_real_sockets else 1,
        numa_nodes=sum(bool(_cpu_set(read_system_file(node)) & allowed) for node in nodes) or 1,
        isa=next((isa for flag, isa in _ISA_BY_FLAG.items() if flag in flags), None),
        cache_mib=_cache_mib(cpus, allowed),
        ram_gib=int(total_kib) / 2**20,
        # A hypervisor makes its modules up.
        modules=RamSpec() if is_virtual else _modules(root),
        quota_cores=cgroups.quota_cores(root),
        ram_limit_gib=cgroups.memory_limit_gib(root),
        amd_memories=_amd_memories(root),
        is_virtual=is_virtual,
    )


def _amd_memories(root: Path) -> tuple[AmdMemory, ...]:
    paths = sorted(root.glob("sys/class/drm/renderD*/device/mem_info_vram_total"))
    pairs = (map(read_system_file, (path, path.with_name("mem_info_gtt_total"))) for path in paths)
    return tuple(
        AmdMemory(int(own) / MIB, int(borrowed) / MIB)
        for own, borrowed in pairs
        if own.isdecimal() and borrowed.isdecimal()
    )


def _field(text: str, key: str) -> str:
    found = re.search(rf"^{key}[ \t]*:[ \t]*(.*)", text, re.MULTILINE)
    return found[1].strip() if found else ""


def _cpu_set(text: str) -> set[int]:
    """`0-3,8`."""
    spans = re.findall(r"(\d+)(?:-(\d+))?", text)
    return {cpu for first, last in spans for cpu in range(int(first), int(last or first) + 1)}


def _core(topology: Path, cpu: int) -> tuple[str, int]:
    """A thread's socket, and the first thread of its core: core ids repeat between dies."""
    siblings = _cpu_set(read_system_file(topology / "thread_siblings_list"))
    return read_system_file(topology / "physical_package_id"), min(siblings, default=cpu)


def _slow_cpus(root: Path, online: set[int], flags: set[str]) -> set[int]:
    if "asimd" not in flags:
        slow = _cpu_set(read_system_file(root / "sys/devices/cpu_atom/cpus"))
        return slow | _cpu_set(read_system_file(root / "sys/devices/cpu_lowpower/cpus"))
    cpus = root / "sys/devices/system/cpu"
    capacity = {n: int(read_system_file(cpus / f"cpu{n}/cpu_capacity") or 1024) for n in online}
    return {n for n in online if capacity[n] < _SLOW_CAPACITY_SHARE * max(capacity.values())}


def _cache_mib(cpus: Path, allowed: set[int]) -> float | None:
    caches = (cpus / f"cpu{cpu}/cache/index3" for cpu in allowed)
    size_by_sharers = {
        read_system_file(cache / "shared_cpu_list"): read_system_file(cache / "size")
        for cache in caches
    }
    sizes_kib = re.findall(r"(\d+)K", " ".join(size_by_sharers.values()))
    return sum(map(int, sizes_kib)) / 1024 or None


def _cpu_name(root: Path, cpuinfo: str) -> str:
    parts = set(re.findall(r"^CPU part\s*: (\S+)", cpuinfo, re.MULTILINE))
    board = read_system_file(root / "sys/firmware/devicetree/base/model")
    if re.search("Raspberry|Jetson|Apple", board):
        return board
    arm_core = next((name for part, name in _ARM_CORES.items() if part in parts), "")
    return arm_core or _field(cpuinfo, "model name") or board


def _codename(cpuinfo: str, flags: set[str]) -> str:
    family, model = _field(cpuinfo, "cpu family"), _field(cpuinfo, "model")
    for own_family, first, last, codename in _CODENAMES:
        if family == str(own_family) and model.isdigit() and first <= int(model) <= last:
            return "Cascade Lake" if codename == "Skylake" and "avx512_vnni" in flags else codename
    return ""


def _modules(root: Path) -> RamSpec:
    """From udev's copy of the firmware's tables, which themselves need root."""
    slots: dict[str, dict[str, str]] = {}
    record = read_system_file(root / "run/udev/data/+dmi:id")
    for slot, key, value in re.findall(r"^E:MEMORY_DEVICE_(\d+)_(\w+)=(.*)", record, re.MULTILINE):
        slots.setdefault(slot, {})[key] = value
    filled = [slot for slot in slots.values() if slot.get("SIZE", "").strip("0")]
    if not filled:
        return RamSpec()
    speed = filled[0].get("CONFIGURED_SPEED_MTS") or filled[0].get("SPEED_MTS", "")
    return firmware_modules(len(filled), filled[0].get("TYPE", ""), speed)
