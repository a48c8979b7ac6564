"""ik_llama.cpp's tools: llama-bench or sweep-bench measures, and the server's --dry-run sizes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from llamaplan.dialects import environment, flags_where
from llamaplan.dialects.draft_spelling import without_drafts
from llamaplan.dialects.ik import OWN_EXTRAS
from llamaplan.domain import HOST, Build, EngineError, Probe, Run, Settings
from llamaplan.engine.bench import BenchProcess, length_flags, run_bench
from llamaplan.engine.jobs import DRY_RUN_LIMIT_S, Allocation, EngineJob
from llamaplan.engine.locate import tool
from llamaplan.engine.outcomes import failure
from llamaplan.engine.process import Child, run
from llamaplan.engine.server import private_server_flags
from llamaplan.engine.sweep_bench import run_sweep_bench

DRY_RUN_PROGRAM = "llama-server"
DRY_RUN_ALLOCATES = True
SWEEPS_DEPTHS = True
_BUFFER = re.compile(r"(\S+) +(KV |compute |)buffer size += +([\d.]+) MiB")


def measure(job: EngineJob, probes: Sequence[Probe], repetitions: int) -> Run:
    """Its llama-bench has no -dev, and no depth for prompts."""
    deep = [probe for probe in probes if probe.depth]
    if job.settings.devices or any(probe.test == "pp" for probe in deep):
        extra = flags_where(job.settings.extra, lambda flag: flag in OWN_EXTRAS)
        own = replace(job, settings=replace(job.settings, extra=extra))
        return run_sweep_bench(own, probes, repetitions)
    tests = length_flags([probe for probe in probes if not probe.depth])
    tests += [word for probe in deep for word in ("-gp", f"{probe.depth},{probe.tokens}")]
    return run_bench(job, [BenchProcess(job.settings, probes, tests)], probes, repetitions)


def fitted_settings(build: Build, path: Path, settings: Settings) -> Settings | None:
    return None


def dry_run(build: Build, path: Path, settings: Settings) -> list[Allocation]:
    """ik really allocates, and then serves: the log is read once the buffers are in it."""

    def is_allocated(child: Child) -> bool:
        return "graph splits" in child.result().stderr

    flags = private_server_flags(
        replace(without_drafts(settings), mmproj=None, mtp=settings.mtp), build, port=0
    )
    done = run(
        [*tool(build, DRY_RUN_PROGRAM), "-m", path, *flags, "--dry-run", "--no-warmup"],
        limit_s=DRY_RUN_LIMIT_S,
        variables=environment(settings, build),
        done=is_allocated,
    )
    if "graph splits" not in done.stderr:
        raise EngineError(f"The engine's dry run failed: {failure(done).message}.")
    sizes: dict[str, dict[str, float]] = {}
    for buffer, kind, mib in _BUFFER.findall(done.stderr):
        if buffer != "output":
            device = HOST if buffer.startswith("CPU") or buffer.endswith("_Host") else buffer
            own = sizes.setdefault(device, {"": 0.0, "KV ": 0.0, "compute ": 0.0})
            own[kind] += float(mib)
    names = sorted(sizes, key=lambda name: name == HOST)
    return [Allocation(name, *sizes[name].values()) for name in names]
