"""ik's sweep-bench: the one tool of that engine that measures a prompt at depth."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from llamaplan.basics.sizes import round_up
from llamaplan.dialects import environment, server_flags
from llamaplan.dialects.binding import binding_words
from llamaplan.dialects.render import without_server_settings
from llamaplan.domain import Point, Probe, Run
from llamaplan.engine.bench import json_objects
from llamaplan.engine.jobs import EngineJob
from llamaplan.engine.locate import tool
from llamaplan.engine.outcomes import failure
from llamaplan.engine.peaks import PeakWatch
from llamaplan.engine.process import run

_MOST_TOKENS_A_ROW = 32  # every row generates, so many tokens would multiply the run's length


def run_sweep_bench(job: EngineJob, probes: Sequence[Probe], repetitions: int) -> Run:
    """It steps through the context by micro-batches. Each probe is read off those rows."""
    build, settings = job.build, job.settings
    prompts = [probe.tokens for probe in probes if probe.test == "pp"]
    step = min(settings.micro_batch, max(prompts, default=settings.micro_batch))
    generated = min(
        max((p.tokens for p in probes if p.test == "tg"), default=1), _MOST_TOKENS_A_ROW, step
    )
    own = replace(
        without_server_settings(settings),
        context=round_up(max(probe.depth + probe.tokens for probe in probes), math.lcm(step, 256)),
        ubatch=step,
        slots=None,
    )
    command: list[str | Path] = [
        *binding_words(own),
        *tool(build, "llama-sweep-bench"),
        *("-m", str(job.path), *server_flags(own, build)),
        *("-n", str(generated), "-wb", "--output-format", "jsonl"),
    ]
    watch, seconds = PeakWatch(job.sites), 0.0
    samples: list[list[float]] = []
    for _ in range(repetitions):  # its own -nrep repeats the first row alone
        done = run(
            command, limit_s=job.limit_s - seconds, variables=environment(own, build), done=watch
        )
        seconds += done.seconds
        rows = _rows(done.stdout + "\n" + done.stderr)
        if done.timed_out or done.returncode or len(rows) < (own.context or 0) // step:
            return replace(failure(done), seconds=seconds, peak_mib=watch.peak_mib)
        samples.append([_speed(probe, rows, step, generated) for probe in probes])
    points = tuple(
        Point(probe, sum(own_samples) / repetitions, own_samples)
        for probe, own_samples in zip(probes, zip(*samples, strict=True), strict=True)
    )
    return Run("ok", points, seconds, "", watch.peak_mib)


def _rows(text: str) -> list[tuple[float, float, float]]:
    """Depth, pp and tg."""
    rows = {}
    for row in json_objects("\n".join(line for line in text.splitlines() if "speed_pp" in line)):
        try:
            depth, pp, tg = (float(row[key]) for key in ("n_kv", "speed_pp", "speed_tg"))
        except (KeyError, TypeError, ValueError):
            continue
        if 0 < pp < math.inf and 0 < tg < math.inf:
            rows[depth] = (depth, pp, tg)
    return sorted(rows.values())


def _speed(
    probe: Probe, rows: list[tuple[float, float, float]], step: int, generated: int
) -> float:
    depths, pp, tg = np.array(rows).T
    middles, speeds = (
        (depths + step / 2, pp) if probe.test == "pp" else (depths + generated / 2, tg)
    )
    along = probe.depth + (np.arange(16) + 0.5) / 16 * probe.tokens
    return float(1 / np.interp(along, middles, 1 / speeds).mean())
