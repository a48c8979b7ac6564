"""Windows has no process group to kill. A job ends its processes when its last handle closes."""

import ctypes
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

CREATE_SUSPENDED = 0x4  # so that the child is in the job before it can start another
_EXTENDED_LIMITS = 9
_KILL_ON_CLOSE = 0x2000
_ASSIGN_AND_RESUME = 0x0100 | 0x0001 | 0x0800  # rights: set quota, terminate, suspend and resume

assert sys.platform == "win32"
_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = ctypes.c_void_p


@contextmanager
def job() -> Iterator[Callable[[int], None]]:
    """Gives a function that takes a suspended process in, by its id, and lets it run."""
    with _closing(_kernel.CreateJobObjectW(None, None)) as handle:
        # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, with nothing set but its flags.
        limits = struct.pack("16xI124x", _KILL_ON_CLOSE)
        _check(_kernel.SetInformationJobObject(handle, _EXTENDED_LIMITS, limits, len(limits)))

        def adopt(pid: int) -> None:
            with _closing(_kernel.OpenProcess(_ASSIGN_AND_RESUME, False, pid)) as process:
                _check(_kernel.AssignProcessToJobObject(handle, process))
                ctypes.WinDLL("ntdll").NtResumeProcess(process)

        yield adopt


@contextmanager
def _closing(value: int | None) -> Iterator[ctypes.c_void_p]:
    _check(value)
    try:
        yield ctypes.c_void_p(value)
    finally:
        _kernel.CloseHandle(ctypes.c_void_p(value))


def _check(result: int | None) -> None:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
