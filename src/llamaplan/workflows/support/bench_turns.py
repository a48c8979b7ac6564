"""A benchmark's runs, made in turns and joined into series."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from statistics import mean

from llamaplan.basics.progress import Progress, Update
from llamaplan.cost import Layout, Timing, memory_of
from llamaplan.domain import ModelInfo, Point, Probe, Run, Series
from llamaplan.engine import EngineRunner, tools_of
from llamaplan.engine.durations import load_seconds, most_seconds, run_seconds
from llamaplan.workflows.support.commands import server_command


@dataclass
class SeriesRuns:
    label: str
    layout: Layout
    timing: Timing
    runs: list[Run] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)  # of those that were stored

    @property
    def failure(self) -> Run | None:
        return next((run for run in self.runs if not run.ok), None)


def run_in_turns(
    runner: EngineRunner,
    entries: list[SeriesRuns],
    probes: list[Probe],
    repetitions: int,
    progress: Progress,
) -> Iterator[tuple[SeriesRuns, Run]]:
    """Rivals alternate, so that drift hits them alike. A lone entry repeats in one process."""
    rounds, each = (repetitions, 1) if len(entries) > 1 else (1, repetitions)
    depths = list(dict.fromkeys(probe.depth for probe in probes))
    groups = [[p for p in probes if p.depth == depth] for depth in depths]
    is_one_user = all(probe.sequences == 1 for probe in probes)
    if is_one_user and tools_of(entries[0].layout.setup.build).SWEEPS_DEPTHS:
        groups = [probes]
    turns = [
        (
            entry,
            group,
            load_seconds(entry.layout.setup.model.size_bytes)
            + run_seconds(entry.timing.seconds, group, each),
        )
        for number in range(rounds)
        for group in groups
        for entry in (entries[::-1] if number % 2 else entries)
    ]
    total_s, done_s, started = sum(turn[2] for turn in turns), 0.0, time.monotonic()
    for number, (entry, group, expected_s) in enumerate(turns, 1):
        pace = (time.monotonic() - started) / done_s if done_s else 1.0
        text = f"Run {number} of {len(turns)}: {entry.label}, depth {group[-1].depth}"
        progress(Update(text, done_s / total_s, (total_s - done_s) * pace))
        done_s += expected_s
        if entry.failure:
            continue
        overfull = [r for r in memory_of(entry.layout).gpus if r.weights_mib > r.capacity_mib]
        if overfull:
            entry.runs.append(
                Run("out_of_memory", message=f"the weights alone overfill {overfull[0].device}")
            )
            continue
        run = runner.measure(entry.layout, group, each, most_seconds(expected_s * max(pace, 1)))
        entry.runs.append(run)
        yield entry, run


def series_of(entry: SeriesRuns, probes: list[Probe], stand_in: bool) -> Series:
    points = []
    for probe in probes:
        own = [point for run in entry.runs for point in run.points if point.probe == probe]
        points += [_joined(own)] if own else []
    peaks = dict(sorted((peak for run in entry.runs for peak in run.peak_mib), key=lambda p: p[1]))
    last = entry.failure or Run("ok")
    return Series(
        entry.label,
        ModelInfo.of(entry.layout.setup.model),
        entry.layout.settings,
        server_command(entry.layout),
        last.outcome,
        tuple(points),
        last.message,
        tuple(peaks.items()),
        stand_in,
        in_server=any(run.in_server for run in entry.runs),
    )


def _joined(points: list[Point]) -> Point:
    def mean_of(values: Iterable[float | None]) -> float | None:
        known = [value for value in values if value is not None]
        return mean(known) if known else None

    samples = tuple(tps for point in points for tps in point.samples_tps)
    return Point(
        points[0].probe,
        mean(samples),
        samples,
        step_tokens=mean_of(point.step_tokens for point in points),
        acceptance=mean_of(point.acceptance for point in points),
    )
