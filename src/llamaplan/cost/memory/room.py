"""What a system and its drivers leave of the RAM and of each GPU: see docs/machines.md."""

from llamaplan.domain import Device, Machine, System

PROCESS_MIB = 200  # the engine's code, vocabulary and HTTP server
# Estimates of an idle desktop: its usual need, and the most of a small machine that it takes.
_SYSTEM_MIB_AND_SHARE: dict[System, tuple[float, float]] = {
    "linux": (2048, 1 / 24),
    "windows": (4096, 1 / 6),
    "macos": (2560, 1 / 6),
}
_KERNEL_SHARE = 0.02  # page tables and the like grow with the RAM
# What an idle card lacks in the engine's list: the firmware's part, and the engine's context.
_FIRMWARE_MIB, _FIRMWARE_SHARE = 300, 0.0065
# A context has stacks for every multiprocessor. Most of those give 1 TFLOPS for each GHz.
_CONTEXT_MIB_A_UNIT, _MOST_UNITS, _USUAL_GHZ = 3.3, 190, 1.8
_WINDOWS_IDLE_MIB = 680  # the desktop, and what the system holds back
SCRATCH_MIB = 96  # kernels and pools that a backend loads once it runs, for each context


def usable_ram_mib(machine: Machine) -> float:
    """Outside any carve-out, and less what is kept for the system and other programs."""
    seen_mib = machine.ram.size_gib * 1024 - machine.carved_mib
    if machine.ram_margin_mib is not None:
        return seen_mib - machine.ram_margin_mib
    usual_mib, most_share = _SYSTEM_MIB_AND_SHARE[machine.system]
    return seen_mib - min(usual_mib, seen_mib * most_share) - seen_mib * _KERNEL_SHARE


def pool_mib(machine: Machine) -> float:
    """What the CPU and a GPU that shares the RAM can use between them."""
    return usable_ram_mib(machine) + machine.carved_mib


def capacity_mib(device: Device, machine: Machine) -> float:
    if not device.shares_host_ram:
        return device.memory_mib
    return max(min(device.memory_mib - device.used_mib, pool_mib(machine) - PROCESS_MIB), 1.0)


def overhead_mib(device: Device, machine: Machine) -> float:
    if device.remote_cpu is not None:
        return PROCESS_MIB
    if device.shares_host_ram:  # other programs' use of it is in the system's margin
        return SCRATCH_MIB
    if device.engine_name or device.unified:
        return device.used_mib + SCRATCH_MIB
    units = min(device.matrix_tflops / (device.clock_ghz or _USUAL_GHZ), _MOST_UNITS)
    is_desktop = machine.system == "windows" and not device.address
    others_mib = max(firmware_mib(device) + is_desktop * _WINDOWS_IDLE_MIB, device.used_mib)
    return others_mib + _CONTEXT_MIB_A_UNIT * units + SCRATCH_MIB


def firmware_mib(card: Device) -> float:
    """nvidia-smi counts it as neither used nor free."""
    return _FIRMWARE_MIB + _FIRMWARE_SHARE * card.memory_mib
