"""What a text says. None and "" are "it does not say"."""

from dataclasses import dataclass

from llamaplan.dialects import Tool
from llamaplan.domain import Family, Point, Settings


@dataclass(frozen=True, slots=True)
class Skipped:
    line: int
    cause: str


@dataclass(frozen=True, slots=True)
class StatedModel:
    spec: str = ""  # from a `- Model:` line
    file: str = ""
    description: str = ""  # llama-bench's own: "qwen3moe 30B.A3B Q4_K - Medium"
    quant: str | None = None
    size_gib: float | None = None
    parameters: float | None = None


@dataclass(frozen=True, slots=True)
class StatedBuild:
    family: Family | None = None
    number: int | None = None
    commit: str = ""
    date: str | None = None  # "2026-05"


@dataclass(frozen=True, slots=True)
class Hardware:
    # From `- CPU:` lines and their like, in the words of the machine options
    cpu: str | None = None
    ram: str | None = None
    gpus: tuple[str, ...] = ()
    cores: int | None = None
    remotes: tuple[str, ...] = ()
    # As the engine printed them
    cpu_info: str = ""
    gpu_info: tuple[str, ...] = ()
    backends: tuple[str, ...] = ()  # lower case
    logged_backends: tuple[str, ...] = ()  # of the devices that a start-up log shows in use

    @property
    def is_described(self) -> bool:
        return bool(self.cpu or self.ram or self.gpus)


@dataclass(frozen=True, slots=True)
class StatedSeries:
    """The rows of one table, or the requests of one server, that share their settings."""

    tool: Tool  # whose defaults apply to the flags that were left out
    model: StatedModel
    build: StatedBuild
    hardware: Hardware
    settings: Settings
    has_flags: bool  # a command, the user or a full record gave them
    points: tuple[Point, ...]
    lines: tuple[int, ...]  # of each point
    may_overlap: bool = False  # a server's requests, of which the text does not show the starts
    loaded_a_draft: bool = False  # by its log


@dataclass(frozen=True, slots=True)
class Reading:
    series: tuple[StatedSeries, ...]
    skipped: tuple[Skipped, ...]
    notes: tuple[str, ...]
