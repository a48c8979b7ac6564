"""RAM modules as the firmware tells of them. The table's layout is DMTF's SMBIOS 3, type 17."""

import struct
from collections.abc import Iterator

from llamaplan.domain import InputError
from llamaplan.machine.text.ram import RamSpec, parse_ram

_MEMORY_DEVICE = 17
_KINDS = {0x18: "DDR3", 0x1A: "DDR4", 0x1E: "LPDDR4", 0x22: "DDR5", 0x23: "LPDDR5"}
_SIZE_KIND_SPEEDS = struct.Struct("<12xH4xB2xH9xH")  # the rated speed, then the configured one


def firmware_modules(count: int, kind: str, speed_mts: str) -> RamSpec:
    # Soldered chips are listed one by one, and their number says nothing of the channels.
    modules = "" if kind.startswith("LP") else f"{count} modules"
    try:
        return parse_ram(f"{modules} {kind} {speed_mts}")
    except InputError:  # firmware often says "Unknown", or gives the clock for the speed
        return RamSpec(modules=count if modules else None)


def smbios_modules(table: bytes) -> RamSpec:
    slots = (
        _SIZE_KIND_SPEEDS.unpack_from(entry.ljust(_SIZE_KIND_SPEEDS.size, b"\0"))
        for entry in _entries(table)
        if entry[0] == _MEMORY_DEVICE
    )
    filled = [slot for slot in slots if slot[0] and slot[1] in _KINDS]
    if not filled:
        return RamSpec()
    _, kind, rated_mts, configured_mts = filled[0]
    return firmware_modules(len(filled), _KINDS[kind], str(configured_mts or rated_mts or ""))


def _entries(table: bytes) -> Iterator[bytes]:
    """Each has its length in its second byte, and is followed by texts that end in two zeros."""
    start = 0
    while start + 4 <= len(table) and (length := table[start + 1]) >= 4:
        yield table[start : start + length]
        end = table.find(b"\0\0", start + length)
        start = len(table) if end < 0 else end + 2
