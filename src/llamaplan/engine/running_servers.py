"""The llama-servers that already run on this machine, and what they hold."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from llamaplan.basics.sizes import GIB
from llamaplan.basics.text import last_name, printable
from llamaplan.dialects.tool_flags import MODEL_FLAGS
from llamaplan.dialects.unified import SUBCOMMANDS, UNIFIED
from llamaplan.domain import CodedWarning, Machine, Warn

_SERVER = "llama-server"
_ASKED = ["cmdline", "memory_info", "environ", "cwd", "exe", "username"]


@dataclass(frozen=True, slots=True)
class RunningServer:
    """What the system does not tell of another user's process is empty."""

    pid: int
    words: tuple[str, ...] = field(repr=False)  # they may hold a key
    environment: dict[str, str] | None = field(repr=False)
    folder: str
    own_program: Path | None  # only of the same user: another's is not ours to run
    ports: tuple[int, ...]
    logs: tuple[Path, ...]  # the files that its output goes to
    ram_bytes: int
    vram_bytes: int


def running_servers() -> list[RunningServer]:
    import psutil

    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):  # a system may refuse any question about a process
            names = process.as_dict(["name", "cmdline"])
            is_server = _is_server(names["name"] or "", names["cmdline"] or [])
            if is_server and process.status() != psutil.STATUS_ZOMBIE:
                found.append((process, process.as_dict(_ASKED)))
    vram_bytes = _vram_bytes_by_process() if found else Counter()
    return [
        RunningServer(
            process.pid,
            tuple(facts["cmdline"] or ()),
            facts["environ"],
            facts["cwd"] or "",
            Path(facts["exe"]) if facts["exe"] and facts["username"] == _own_user() else None,
            _ports(process),
            _logs(process),
            facts["memory_info"].rss if facts["memory_info"] else 0,
            vram_bytes[process.pid],
        )
        for process, facts in found
    ]


def running_server_warnings(machine: Machine) -> Iterator[CodedWarning]:
    """Only the model is named of its command, which may hold a key."""
    for server in running_servers():
        if server.vram_bytes:
            holds = f"{server.vram_bytes / GIB:.1f} GiB of the GPU"
        else:
            holds = f"{server.ram_bytes / GIB:.1f} GiB of RAM" if server.ram_bytes else "memory"
            holds += ", and probably the GPU" if machine.has_local_gpus else ""
        models = (last_name(value) for flag, value in pairwise(server.words) if flag in MODEL_FLAGS)
        name = ", with ".join(filter(None, (f"process {server.pid}", next(models, ""))))
        yield Warn.SERVER_RUNNING(server=printable(name[:200]), holds=holds)


def _is_server(name: str, words: list[str]) -> bool:
    names = {last_name(each).lower().removesuffix(".exe") for each in (name, *words[:1])}
    return _SERVER in names or (UNIFIED in names and words[1:2] == [SUBCOMMANDS[_SERVER]])


def _own_user() -> str | None:
    import psutil

    name: str | None = psutil.Process().as_dict(["username"])["username"]
    return name


def _ports(process: Any) -> tuple[int, ...]:
    import psutil

    with suppress(psutil.Error, OSError):
        sockets = process.net_connections("tcp")
        return tuple(own.laddr.port for own in sockets if own.status == psutil.CONN_LISTEN)
    return ()


def _logs(process: Any) -> tuple[Path, ...]:
    import psutil

    with suppress(psutil.Error, OSError):
        files = process.open_files()
        return tuple(Path(f.path) for f in files if f.fd in (1, 2) or f.path.endswith(".log"))
    return ()


def _vram_bytes_by_process() -> Counter[int]:
    """Where NVML tells: not for other makers' cards, nor on Windows."""
    import pynvml

    used: Counter[int] = Counter()
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        for index in range(pynvml.nvmlDeviceGetCount()):
            card = pynvml.nvmlDeviceGetHandleByIndex(index)
            for process in pynvml.nvmlDeviceGetComputeRunningProcesses(card):
                used[process.pid] += process.usedGpuMemory or 0
    return used
