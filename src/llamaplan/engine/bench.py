"""llama-bench, made to measure what it is asked."""

import json
import math
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from llamaplan.basics.text import printable
from llamaplan.dialects import bench_flags, environment
from llamaplan.dialects.binding import binding_words
from llamaplan.dialects.echo import misread_setting
from llamaplan.domain import Point, Probe, Run, Settings
from llamaplan.engine.jobs import EngineJob
from llamaplan.engine.locate import tool
from llamaplan.engine.outcomes import failure
from llamaplan.engine.peaks import PeakWatch
from llamaplan.engine.process import run


class BenchProcess(NamedTuple):
    """One start of llama-bench."""

    settings: Settings
    probes: Sequence[Probe]
    test_flags: list[str]  # that ask for the probes


def listed(numbers: Iterable[int]) -> str:
    return ",".join(map(str, dict.fromkeys(numbers))) or "0"


def length_flags(probes: Sequence[Probe]) -> list[str]:
    return [
        *("-p", listed(probe.tokens for probe in probes if probe.test == "pp")),
        *("-n", listed(probe.tokens for probe in probes if probe.test == "tg")),
    ]


def run_bench(
    job: EngineJob, processes: Sequence[BenchProcess], probes: Sequence[Probe], repetitions: int
) -> Run:
    build, watch, seconds = job.build, PeakWatch(job.sites), 0.0
    points: dict[Probe, Point] = {}
    with ExitStack() as stack:
        try:
            model, folder = stack.enter_context(_comma_free(job.path))
        except OSError as error:
            cause = f"llama-bench reads no path with a comma, and no link can be made ({error})"
            return Run("bad_model", message=printable(f"{cause}. Rename the file"))
        for own, group, test_flags in processes:
            command: list[str | Path] = [
                *binding_words(own),
                *tool(build, "llama-bench"),
                *("-m", str(model), *bench_flags(own, build), *test_flags),
                *("-r", str(repetitions), "-o", "json", "-v"),  # without -v, failures have no cause
            ]
            left_s = job.limit_s - seconds
            variables = environment(own, build)
            done = run(command, limit_s=left_s, variables=variables, folder=folder, done=watch)
            seconds += done.seconds
            rows = json_objects(done.stdout)
            found = {point.probe: point for row in rows if (point := _point(row))}
            if done.timed_out or done.returncode or not found.keys() >= set(group):
                return replace(failure(done), seconds=seconds, peak_mib=watch.peak_mib)
            if wrong := next(filter(None, (misread_setting(row, own) for row in rows)), None):
                return replace(failure(done, Run("rejected_flag", message=wrong)), seconds=seconds)
            points |= found
    return Run("ok", tuple(points[probe] for probe in probes), seconds, "", watch.peak_mib)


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


@contextmanager
def _comma_free(path: Path) -> Iterator[tuple[Path, Path | None]]:
    """In llama-bench a comma starts another test. Gives a path without, and where to run."""
    if "," not in str(path):
        yield path, None
        return
    is_windows = sys.platform == "win32"  # where users may make hard links, but no symbolic ones
    if is_windows and "," not in path.name:
        yield Path(path.name), path.parent
        return
    stem = re.sub(r"-\d{5}-of-\d{5}\.gguf$", "", path.name)
    beside = path.parent if is_windows else None
    with tempfile.TemporaryDirectory("", "llamaplan-", beside, ignore_cleanup_errors=True) as links:
        for shard in path.parent.iterdir():
            if shard.name.startswith(stem):
                link = Path(links) / shard.name.replace(",", "_")
                (link.hardlink_to if is_windows else link.symlink_to)(shard)
        yield Path(path.name.replace(",", "_")), Path(links)
