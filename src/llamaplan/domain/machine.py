"""A machine: one host with its RAM, and the devices attached to it."""

from dataclasses import dataclass
from typing import Literal

Backend = Literal["CUDA", "ROCm", "Vulkan", "Metal", "SYCL", "RPC", "CPU"]
System = Literal["linux", "windows", "macos"]
Shell = Literal["sh", "powershell", "cmd"]
# The widest vector instructions that the engine's CPU kernels can use.
VectorIsa = Literal[
    "sse", "avx", "avx2", "avx_vnni", "avx512", "avx512_vnni", "amx", "neon", "i8mm"
]


@dataclass(frozen=True, slots=True)
class Cpu:
    name: str
    cores: int  # physical cores that a run may use, over all sockets
    efficiency_cores: int = 0  # how many of `cores` are slow ones
    threads_per_core: int = 2
    sockets: int = 1
    numa_nodes: int = 1
    clock_ghz: float = 3.5  # sustained, all cores busy
    isa: VectorIsa = "avx2"
    vector_bits_per_cycle: int = 512  # SIMD multiply pipes x their width, per fast core
    # What the cores can pull through the chip's fabric, over all sockets. On chiplet CPUs
    # with few dies it is well below the rate of the RAM. None: no such limit is known.
    fabric_gbs: float | None = None
    cache_mib: float = 32.0  # last level, over all sockets

    @property
    def performance_cores(self) -> int:
        return self.cores - self.efficiency_cores

    @property
    def hardware_threads(self) -> int:
        return self.performance_cores * self.threads_per_core + self.efficiency_cores


@dataclass(frozen=True, slots=True)
class Ram:
    size_gib: float  # with any GPU's carve-out
    bandwidth_gbs: float  # the nominal peak, over all sockets
    kind: str = ""  # "DDR5"
    speed_mts: int = 0
    channels: int = 0  # in 64-bit channels, over all sockets
    measured_gbs: float | None = None  # a read benchmark's result, if the user has one


@dataclass(frozen=True, slots=True)
class Disk:
    name: str  # "NVMe"
    read_gbs: float  # its rated sequential reads


@dataclass(frozen=True, slots=True)
class Device:
    """A GPU, the GPU half of a unified-memory chip, or an RPC server."""

    name: str
    backend: Backend
    memory_mib: float
    bandwidth_gbs: float
    matrix_tflops: float  # dense 16-bit peak: matrix units if it has them, else shaders
    link_gbs: float  # raw rate to the host, one direction
    link: str = ""  # "PCIe 4.0 x16"
    link_latency_us: float = 0.0  # round trip; only a remote device has one that counts
    clock_ghz: float | None = None  # under load; it sets the pace of small kernels
    has_matrix_units: bool = True
    unified: bool = False  # its memory is the host's RAM
    used_mib: float = 0.0  # held by other programs at detection
    engine_name: str = ""  # "CUDA0", when an engine listed it
    address: str = ""  # "host:port" of an RPC server
    remote_cpu: Cpu | None = None  # set when an RPC server computes on its CPU
    carved_mib: float = 0.0  # of a unified GPU's share: RAM that the firmware keeps for it alone
    link_varies: bool = False  # its lanes were read from the driver, and idle cards drop some
    used_unasked: bool | None = None  # whether the engine takes it without -dev, if it has said

    @property
    def shares_host_ram(self) -> bool:
        return self.unified and not self.address

    @property
    def is_card(self) -> bool:
        return not self.unified and not self.address


@dataclass(frozen=True, slots=True)
class Machine:
    cpu: Cpu
    ram: Ram
    gpus: tuple[Device, ...] = ()  # in the engine's order: RPC servers first
    name: str = ""
    # Fields that are defaults rather than facts, as paths: "ram.speed_mts", "gpus.0.link".
    # A bare "cpu", "ram" or "gpus.0" means that the whole part is a guess.
    assumed: tuple[str, ...] = ()
    is_local: bool = False  # detected and unchanged, so the engine can run on it
    notes: tuple[str, ...] = ()  # the stated defaults, a sentence each
    doubts: tuple[str, ...] = ()  # guesses that can change a verdict, so they are said beside it
    unused_gpus: tuple[str, ...] = ()  # each that is here and that plans cannot use, and why
    left_out: tuple[str, ...] = ()  # devices that the engine lists and `gpus` lacks: "Vulkan1"
    os: System | None = None  # None: not said, so see `system`
    shell: Shell | None = None  # that commands are written for. None: the usual one
    ram_margin_mib: float | None = None  # kept for the system. None: its usual need
    disk: Disk | None = None  # that weights may be paged from. None: they must fit in memory

    @property
    def system(self) -> System:
        return self.os or ("macos" if self.cpu.name.startswith("Apple M") else "linux")

    @property
    def command_shell(self) -> Shell:
        return self.shell or ("powershell" if self.system == "windows" else "sh")

    @property
    def has_local_gpus(self) -> bool:
        return any(not gpu.address for gpu in self.gpus)

    @property
    def carved_mib(self) -> float:
        return sum(gpu.carved_mib for gpu in self.gpus if gpu.shares_host_ram)
