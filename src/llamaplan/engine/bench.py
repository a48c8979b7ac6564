"""llama-bench, made to measure what it is asked."""

import json
import math
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from llamaplan.domain import Build, Point, Probe, Run, Settings, Site
from llamaplan.engine.locate import tool
from llamaplan.engine.outcomes import failure
from llamaplan.engine.peaks import PeakWatch
from llamaplan.engine.process import run
from llamaplan.flags import bench_flags, environment


def run_bench(
    build: Build,
    path: Path,
    settings: Settings,
    sites: tuple[Site, ...],
    probes: Sequence[Probe],
    repetitions: int,
    limit_s: float,
) -> Run:
    """`settings` must hold an explicit placement."""
    watch, seconds = PeakWatch(sites), 0.0
    points: dict[Probe, Point] = {}
    with _comma_free(path) as model:
        for own, group in _processes(build, settings, probes):
            command: list[str | Path] = [
                tool(build, "llama-bench"),
                *("-m", str(model), *bench_flags(own, build)),
                *_test_flags(build, group),
                *("-r", str(repetitions), "-o", "json", "-v"),  # without -v, failures have no cause
            ]
            done = run(
                command, limit_s=limit_s - seconds, variables=environment(own, build), done=watch
            )
            seconds += done.seconds
            rows = json_objects(done.stdout)
            found = {point.probe: point for row in rows if (point := _point(row))}
            if done.timed_out or done.returncode or not found.keys() >= set(group):
                return replace(failure(done), seconds=seconds, peak_mib=watch.peak_mib)
            if wrong := next(filter(None, (_misread(row, own) for row in rows)), None):
                return Run("rejected_flag", (), seconds, wrong)
            points |= found
    return Run("ok", tuple(points[probe] for probe in probes), seconds, "", watch.peak_mib)


def _processes(
    build: Build, settings: Settings, probes: Sequence[Probe]
) -> Iterator[tuple[Settings, list[Probe]]]:
    """llama-bench runs every length at every depth, and llama.cpp's has no -tb."""
    if build.is_ik:
        yield settings, list(probes)
        return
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


def _test_flags(build: Build, probes: list[Probe]) -> list[str]:
    def listed(numbers: list[int]) -> str:
        return ",".join(map(str, dict.fromkeys(numbers))) or "0"

    prompts = ["-p", listed([p.tokens for p in probes if p.test == "pp"])]
    generated = [p for p in probes if p.test == "tg"]
    if not build.is_ik:
        depths = listed([p.depth for p in probes])
        return [*prompts, "-n", listed([p.tokens for p in generated]), "-d", depths]
    deep = [word for p in generated if p.depth for word in ("-gp", f"{p.depth},{p.tokens}")]
    return [*prompts, "-n", listed([p.tokens for p in generated if not p.depth]), *deep]


def json_objects(text: str) -> list[dict[str, Any]]:
    """The flat objects in the text, whatever else is printed between them."""
    objects = []
    # An object that is not closed before the next opens is passed over, in linear time.
    for candidate in re.split(r"^[ \t]*(?=\{)", text, flags=re.MULTILINE):
        try:
            found = json.JSONDecoder(strict=False).raw_decode(candidate)[0]
        except (ValueError, RecursionError):
            continue
        objects += [found] if isinstance(found, dict) else []
    return objects


def _point(row: dict[str, Any]) -> Point | None:
    try:
        prompt, generated = int(row["n_prompt"]), int(row["n_gen"])
        samples = tuple(float(sample) for sample in row["samples_ts"])
        depth = int(row.get("n_depth", 0))
    except (KeyError, TypeError, ValueError, OverflowError):
        return None
    if not samples or not all(0 < sample < math.inf for sample in samples):
        return None
    probe = Probe("tg", generated, depth + prompt) if generated else Probe("pp", prompt, depth)
    return Point(probe, sum(samples) / len(samples), samples)


def _misread(row: dict[str, Any], settings: Settings) -> str | None:
    """llama-bench takes some wrong values without complaint; its echo shows them."""
    asked = {
        "n_batch": settings.batch,
        "n_ubatch": settings.ubatch,
        "type_k": settings.cache_type_k,
        "type_v": settings.cache_type_v,
        "flash_attn": settings.flash_attention is not False,
        "no_kv_offload": not settings.kv_offload,
    }
    for key, value in asked.items():
        if row.get(key, value) != value:
            return f"llama-bench ran with {key} = {row[key]}, not {value}"
    return None


@contextmanager
def _comma_free(path: Path) -> Iterator[Path]:
    """In llama-bench a comma starts another test, even inside a path."""
    if "," not in str(path):
        yield path
        return
    stem = re.sub(r"-\d{5}-of-\d{5}\.gguf$", "", path.name)
    with tempfile.TemporaryDirectory(prefix="llamaplan-") as scratch:
        for shard in path.parent.iterdir():
            if shard.name.startswith(stem):
                (Path(scratch) / shard.name.replace(",", "_")).symlink_to(shard)
        yield Path(scratch) / path.name.replace(",", "_")
