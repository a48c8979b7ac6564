"""llama.cpp's tools: llama-bench measures, and llama-fit-params sizes and fits."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from llamaplan.dialects import parse_flags, server_flags
from llamaplan.dialects.render import without_server_settings
from llamaplan.domain import Build, EngineError, Probe, Run, Settings
from llamaplan.engine.bench import BenchProcess, length_flags, listed, run_bench
from llamaplan.engine.jobs import DRY_RUN_LIMIT_S, Allocation, EngineJob
from llamaplan.engine.locate import has_tool, tool
from llamaplan.engine.outcomes import failure
from llamaplan.engine.process import Finished, run

DRY_RUN_PROGRAM = "llama-fit-params"
DRY_RUN_ALLOCATES = False
SWEEPS_DEPTHS = False


def measure(job: EngineJob, probes: Sequence[Probe], repetitions: int) -> Run:
    processes = [
        BenchProcess(own, group, [*length_flags(group), "-d", listed(p.depth for p in group)])
        for own, group in _groups(job.settings, probes)
    ]
    return run_bench(job, processes, probes, repetitions)


def _groups(settings: Settings, probes: Sequence[Probe]) -> Iterator[tuple[Settings, list[Probe]]]:
    """llama-bench runs every length at every depth, and has no -tb."""
    by_threads: dict[int | None, list[Probe]] = {}
    for probe in probes:
        threads = settings.batch_threads if probe.test == "pp" else None
        by_threads.setdefault(threads or settings.threads, []).append(probe)
    for threads, group in by_threads.items():
        own = replace(settings, threads=threads)
        lengths, depths = {(p.test, p.tokens) for p in group}, {p.depth for p in group}
        if len(lengths) * len(depths) == len(set(group)):
            yield own, group
        else:
            for _, same in groupby(sorted(group, key=lambda p: p.depth), key=lambda p: p.depth):
                yield own, list(same)


def dry_run(build: Build, path: Path, settings: Settings) -> list[Allocation]:
    done = _fit_params(build, path, settings, "--fit-print", "on")
    rows = re.findall(r"^(\S+) (\d+) (\d+) (\d+) *$", done.stdout, re.MULTILINE)
    if done.returncode or not rows:
        raise EngineError(f"The engine's dry run failed: {failure(done).message}.")
    return [Allocation(name, *map(float, sizes)) for name, *sizes in rows]


def fitted_settings(build: Build, path: Path, settings: Settings) -> Settings | None:
    if not has_tool(build, DRY_RUN_PROGRAM):
        return None
    done = _fit_params(build, path, settings)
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


def _fit_params(build: Build, path: Path, settings: Settings, *more: str) -> Finished:
    bare = replace(
        without_server_settings(settings),
        slots=None if settings.unified_kv else settings.slots,  # it cannot be told that they share
        extra=(),
        repack=False,  # repacked bytes would land in no row
    )
    return run(
        [*tool(build, DRY_RUN_PROGRAM), "-m", path, *server_flags(bare, build), *more],
        limit_s=DRY_RUN_LIMIT_S,
        variables=settings.environment,
    )
