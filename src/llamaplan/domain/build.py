"""One build of an engine."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Family = Literal["llama.cpp", "ik_llama.cpp"]
# "mmap" builds take --no-mmap and --mlock; "load-mode" builds take -lm instead.
Dialect = Literal["mmap", "load-mode", "ik"]
NO_COMMIT = "local-"  # starts what stands for the commit of a build made outside a checkout


@dataclass(frozen=True, slots=True)
class Build:
    family: Family = "llama.cpp"
    dialect: Dialect = "load-mode"
    number: int | None = None
    commit: str = ""
    date: str | None = None  # "2026-05"; None is the newest
    # From the engine's system_info line. None: built for the CPU that it runs on.
    cpu_features: tuple[str, ...] | None = None
    folder: Path | None = None  # None: only described, so it cannot run
    # The options in each tool's --help. Empty: not known, so the dialect's are assumed.
    server_options: frozenset[str] = field(default=frozenset(), repr=False)
    bench_options: frozenset[str] = field(default=frozenset(), repr=False)

    @property
    def is_ik(self) -> bool:
        return self.family == "ik_llama.cpp"

    @property
    def has_version(self) -> bool:
        return bool(self.number or self.commit or self.date or self.folder)

    def is_version(self, number: int | None, commit: str) -> bool | None:
        """None when they have nothing to compare."""
        are_alike = commit.startswith(NO_COMMIT) == self.commit.startswith(NO_COMMIT)
        if commit and self.commit and are_alike:  # abbreviated to any length
            return commit.startswith(self.commit) or self.commit.startswith(commit)
        return number == self.number if number and self.number else None

    @property
    def label(self) -> str:
        version = f"b{self.number}" if self.number else self.commit or self.date or ""
        return f"{self.family} {version}".strip()
