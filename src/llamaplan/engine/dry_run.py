"""The engine's own account of memory, without loading any weights."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from llamaplan.domain import HOST, Build, EngineError, Settings
from llamaplan.engine.locate import has_tool, tool
from llamaplan.engine.outcomes import failure
from llamaplan.engine.process import Child, run
from llamaplan.engine.server import private_server_flags
from llamaplan.flags import dry_run_flags, environment, parse_flags

_LIMIT_S = 120
_IK_BUFFER = re.compile(r"(\S+) +(KV |compute |)buffer size += +([\d.]+) MiB")


@dataclass(frozen=True, slots=True)
class Allocation:
    device: str
    weights_mib: float
    context_mib: float
    compute_mib: float

    @property
    def total_mib(self) -> float:
        return self.weights_mib + self.context_mib + self.compute_mib


def can_dry_run(build: Build) -> bool:
    return has_tool(build, "llama-server" if build.is_ik else "llama-fit-params")


def dry_run(build: Build, path: Path, settings: Settings) -> list[Allocation]:
    """GPUs in order, then the host. The file may be a sparse stand-in."""
    if build.is_ik:
        return _ik_dry_run(build, path, settings)
    command: list[str | Path] = [
        tool(build, "llama-fit-params"),
        "-m",
        path,
        *dry_run_flags(settings, build),
    ]
    done = run([*command, "--fit-print", "on"], limit_s=_LIMIT_S, variables=settings.environment)
    rows = re.findall(r"^(\S+) (\d+) (\d+) (\d+) *$", done.stdout, re.MULTILINE)
    if done.returncode or not rows:
        raise EngineError(f"The engine's dry run failed: {failure(done).message}.")
    return [Allocation(name, *map(float, sizes)) for name, *sizes in rows]


def fitted_settings(build: Build, path: Path, settings: Settings) -> Settings | None:
    """The placement that llama.cpp's --fit chooses here and now. None if it gives up."""
    # The server's default slots share one cache, which llama-fit-params cannot be told.
    command: list[str | Path] = [
        tool(build, "llama-fit-params"),
        "-m",
        path,
        *dry_run_flags(settings, build),
    ]
    done = run(command, limit_s=_LIMIT_S, variables=settings.environment)
    line = re.search(r"^-c \d+ -ngl .*", done.stdout, re.MULTILINE)
    if done.returncode or not line:
        return None
    chosen = parse_flags(line[0].replace('"', "").split()).settings
    return replace(
        settings,
        context=chosen.context or settings.context,
        gpu_layers=chosen.gpu_layers,
        tensor_split=chosen.tensor_split or settings.tensor_split,
        overrides=chosen.overrides,
        fit=False,
    )


def _ik_dry_run(build: Build, path: Path, settings: Settings) -> list[Allocation]:
    """ik really allocates, and then serves: the log is read once the buffers are in it."""

    def is_allocated(child: Child) -> bool:
        return "graph splits" in child.result().stderr

    flags = private_server_flags(replace(settings, mmproj=None, draft_model=None), build, port=0)
    done = run(
        [tool(build, "llama-server"), "-m", path, *flags, "--dry-run", "--no-warmup"],
        limit_s=_LIMIT_S,
        variables=environment(settings, build),
        done=is_allocated,
    )
    if "graph splits" not in done.stderr:
        raise EngineError(f"The engine's dry run failed: {failure(done).message}.")
    sizes: dict[str, dict[str, float]] = {}
    for buffer, kind, mib in _IK_BUFFER.findall(done.stderr):
        if buffer != "output":
            device = HOST if buffer.startswith("CPU") or buffer.endswith("_Host") else buffer
            own = sizes.setdefault(device, {"": 0.0, "KV ": 0.0, "compute ": 0.0})
            own[kind] += float(mib)
    names = sorted(sizes, key=lambda name: name == HOST)
    return [Allocation(name, *sizes[name].values()) for name in names]
