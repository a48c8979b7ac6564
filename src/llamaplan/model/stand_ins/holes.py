"""Files whose unwritten parts take no disk."""

import ctypes
import os
import sys
from pathlib import Path
from typing import BinaryIO

from llamaplan.basics.sizes import MIB

_FSCTL_SET_SPARSE = 0x900C4


def keeps_holes(probe: Path) -> bool:
    """FAT, exFAT and some network disks store a hole as zeros."""
    with probe.open("wb") as file:
        is_allowed = extend_with_hole(file, MIB)
    return is_allowed if sys.platform == "win32" else probe.stat().st_blocks * 512 < MIB


def extend_with_hole(file: BinaryIO, size_bytes: int) -> bool:
    """False where Windows refuses, and so will fill the hole."""
    is_allowed = True
    if sys.platform == "win32":  # NTFS keeps holes only in a file that is marked for them
        import msvcrt

        handle = ctypes.c_void_p(msvcrt.get_osfhandle(file.fileno()))
        returned = ctypes.byref(ctypes.c_ulong())
        control = ctypes.windll.kernel32.DeviceIoControl
        is_allowed = bool(control(handle, _FSCTL_SET_SPARSE, None, 0, None, 0, returned, None))
    if file.seek(0, os.SEEK_END) < size_bytes:
        file.seek(size_bytes - 1)  # not truncate, for which Windows writes the zeros out
        file.write(b"\0")
    return is_allowed
