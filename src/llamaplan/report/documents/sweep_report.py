"""A sweep: each series with its command and its measurements."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from llamaplan.basics.text import counted
from llamaplan.dialects import environment, shell_line
from llamaplan.domain import Point, Series, Sweep
from llamaplan.domain.measurement import has_users
from llamaplan.report.documents import sections
from llamaplan.report.documents.blocks import (
    Block,
    Chart,
    Charts,
    Code,
    Document,
    Facts,
    Heading,
    Mark,
    Paragraph,
)
from llamaplan.report.documents.model_files import ModelFiles
from llamaplan.report.documents.setup_facts import setup_facts
from llamaplan.report.figures import gib, speed


def sweep_report(result: Sweep, files: ModelFiles) -> Document:
    labels = list(dict.fromkeys(series.model.label for series in result.series))
    spread = f"the mean ± the standard deviation of {counted(result.repetitions, 'repetition')}"
    blocks = (
        Paragraph(_lead(result), is_lead=True),
        *sections.doubt_blocks(result.warnings),
        *_charts(result),
        Heading("Setup"),
        Facts(tuple(setup_facts(result.machine, result.build))),
        Heading("Commands and measurements"),
        Paragraph(
            f"Tokens a second, measured: {spread if result.repetitions > 1 else 'one run each'}."
        ),
        *_all_series(result, files),
        *sections.closing(_not_measured(result), result.warnings, result.machine.notes),
    )
    subject = labels[0] if len(labels) == 1 else f"{len(labels)} models"
    return Document(f"Benchmark of {subject}", blocks)


def _named(result: Sweep) -> list[tuple[str, Series]]:
    """Numbered where there are several, since a chart cuts long labels short."""
    many = len(result.series) > 1
    return [
        ((f"{number}: " if many else "") + (series.label or series.model.label), series)
        for number, series in enumerate(result.series, 1)
    ]


def _lead(result: Sweep) -> str:
    points = [point for point in _points(result) if point.probe.sequences == 1]
    ranges = [
        f"{name.lower()} at {_span(of_test)} t/s"
        for test, name in sections.TEST_NAMES.items()
        if (of_test := [point.tps for point in points if point.probe.test == test])
    ]
    for users in sorted({point.probe.sequences for point in _points(result)} - {1}):
        own = [point for point in _points(result) if point.probe.sequences == users]
        each, total = _span([p.tps for p in own]), _span([p.total_tps for p in own])
        ranges.append(f"{users} users at {each} t/s each ({total} in all)")
    return f"Measured: {', '.join(ranges)}." if ranges else "No run finished."


def _points(result: Sweep) -> list[Point]:
    return [point for series in result.series for point in series.points]


def _span(speeds: list[float]) -> str:
    return " to ".join(dict.fromkeys((speed(min(speeds)), speed(max(speeds)))))


def _charts(result: Sweep) -> Iterator[Block]:
    marks: dict[tuple[tuple[str, int], str], list[Mark]] = defaultdict(list)
    for name, series in _named(result):
        for point in series.points:
            probe, mark = point.probe, sections.measured_mark(name, point)
            title = f"{sections.TEST_NAMES[probe.test]}, {probe.test}{probe.tokens}"
            order = probe.test, probe.tokens
            if probe.test == "pp" or not has_users(_points(result)):
                marks[order, title].append(mark)
                continue
            users = probe.sequences
            each = replace(mark, series=f"{counted(users, 'user')}, {name}")
            total = replace(each, y=each.y * users, low=each.low * users, high=each.high * users)
            marks[order, f"{title}, each user"].append(each)
            marks[order, f"{title}, in all"].append(total)
    charts = tuple(
        Chart(
            "lines" if len({mark.x for mark in members}) > 1 else "bars",
            f"{title} (measured)",
            tuple(members),
        )
        for (_, title), members in sorted(marks.items())
    )
    if charts:
        yield Charts(charts, "Spreads are one standard deviation either way.")


def _all_series(result: Sweep, files: ModelFiles) -> Iterator[Block]:
    last_model = None
    for name, series in _named(result):
        yield Heading(name, 3)
        if (series.model, series.stand_in) != last_model:
            last_model = series.model, series.stand_in
            yield Facts(tuple(files.facts(series.model, stand_in=series.stand_in)))
        variables = environment(series.settings, result.build)
        yield Code(shell_line(series.command, variables, result.machine.command_shell))
        if series.points:
            yield sections.measured_table(series.points)
        if series.in_server:
            each = " t/s is one user's speed." if has_users(series.points) else ""
            yield Paragraph(f"Measured in llama-server, on real text.{each}")
        if series.outcome != "ok":
            yield Paragraph(f"Failed ({series.outcome.replace('_', ' ')}). {series.message}")
        if series.peak_mib:
            peaks = ", ".join(f"{device} {gib(mib)} GiB" for device, mib in series.peak_mib)
            yield Paragraph(f"Peak memory, measured: {peaks}.")


def _not_measured(result: Sweep) -> Iterator[str]:
    if any(series.stand_in for series in result.series):
        yield sections.STAND_IN
    if result.repetitions < 2:
        yield "The spread: each test ran once."
    if not all(series.peak_mib for series in result.series):
        yield "Peak memory, where none is given."
    yield "Whether these commands fit in the server at their full context."
    if not all(series.in_server for series in result.series):
        yield sections.RANDOM_TOKENS
    yield sections.NO_QUALITY
