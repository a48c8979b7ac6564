"""Stored measurements in the terminal."""

from collections.abc import Sequence

from rich.console import Group, RenderableType

from llamaplan.basics.sizes import GIB
from llamaplan.basics.text import counted
from llamaplan.domain import Measurement, Test
from llamaplan.machine import machine_key, summary
from llamaplan.report.history_files import flags_of
from llamaplan.report.terminal.layout import BLANK, bullets, command, line, section, speed, table


def history_view(
    shown: Sequence[Measurement], total: int, warnings: Sequence[str]
) -> RenderableType:
    answer = f"{counted(total, 'measurement')} stored."
    if not total:
        answer = "No measurement is stored. `llamaplan import`, `bench` and `tune` add some."
    elif len(shown) < total:
        answer += f" Here are the newest {len(shown)}; --limit shows more."
    return Group(
        line(answer, "bold"), measurements_view(shown), bullets("Warnings", warnings, "yellow")
    )


def measurements_view(measurements: Sequence[Measurement]) -> RenderableType:
    """A table for each machine and engine."""
    groups: dict[tuple[str, str], list[Measurement]] = {}
    for m in measurements:
        groups.setdefault((machine_key(m.machine), m.build.label), []).append(m)
    headings = ("id", "model", "from", "pp t/s", "tg t/s")
    return Group(
        *(
            section(
                f"{engine} on {summary(group[0].machine)}",
                table(headings, map(_row, group), left=3),
            )
            for (_, engine), group in groups.items()
        )
    )


def _row(m: Measurement) -> tuple[str, ...]:
    speeds = (_range(m, "pp"), _range(m, "tg")) if m.run.ok else ("failed", "")
    return m.id, m.model.label, m.source, *speeds


def _range(m: Measurement, test: Test) -> str:
    speeds = sorted(point.tps for point in m.run.points if point.probe.test == test)
    return "-".join(dict.fromkeys(speed(tps) for tps in speeds[:1] + speeds[-1:]))


def measurement_view(m: Measurement) -> RenderableType:
    ranges = [f"{test} {text} t/s" for test in ("pp", "tg") if (text := _range(m, test))]
    answer = ", ".join(ranges) or f"{m.run.outcome.replace('_', ' ')}. {m.run.message}"
    weights = "random weights" if m.stand_in else "real weights"
    facts = [
        ("Machine", summary(m.machine)),
        ("Engine", m.build.label),
        ("File", f"{m.model.size_bytes / GIB:.2f} GiB, {weights}"),
        ("Stored", f"{m.created}, by {m.source}"),
    ]
    points = [
        (
            *(point.probe.test, str(point.probe.tokens), str(point.probe.depth)),
            *(f"{point.tps:.2f}", "" if point.sd_tps is None else f"{point.sd_tps:.2f}"),
        )
        for point in m.run.points
    ]
    return Group(
        line(f"{m.model.label}: {answer}", "bold"),
        BLANK,
        table(("", ""), facts, left=2),
        section("Flags", command(flags_of(m))),
        *([BLANK, table(("test", "tokens", "depth", "t/s", "sd"), points)] if points else []),
    )
