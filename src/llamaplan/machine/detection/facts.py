"""What a system says of its host, before the catalogue fills the gaps."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from llamaplan.domain import Shell, System, VectorIsa
from llamaplan.machine.text.ram import RamSpec


class AmdMemory(NamedTuple):
    own_mib: float  # a card's VRAM, or an integrated GPU's carve-out
    borrowed_mib: float  # GTT: the most that it may take of the system's RAM


@dataclass(frozen=True, slots=True)
class HostFacts:
    cpu_name: str
    cores: int  # physical ones that this process may use
    cores_per_socket: int  # of the whole chip
    ram_gib: float
    codename: str = ""  # tells the family where the name does not
    efficiency_cores: int | None = None
    threads_per_core: int = 1
    sockets: int = 1
    numa_nodes: int | None = None
    isa: VectorIsa | None = None
    cache_mib: float | None = None
    modules: RamSpec = field(default_factory=RamSpec)
    quota_cores: float | None = None
    ram_limit_gib: float | None = None
    system: System = "linux"
    shell: Shell | None = None
    amd_memories: tuple[AmdMemory, ...] = ()  # on Linux
    hidden_mib: float | None = None  # on Windows: installed, and kept by the firmware
    is_virtual: bool = False


def read_system_file(path: Path) -> str:
    """Empty if it is missing or forbidden, as any such file may be."""
    try:
        return path.read_text("utf-8", errors="replace").strip("\0 \n")
    except OSError:
        return ""
