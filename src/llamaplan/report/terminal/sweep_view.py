"""A benchmark in the terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType

from llamaplan.basics.sizes import GIB
from llamaplan.basics.text import counted
from llamaplan.domain import Series, Sweep
from llamaplan.domain.measurement import has_users
from llamaplan.machine import summary
from llamaplan.planning.advice import machine_warnings
from llamaplan.report.figures import speed
from llamaplan.report.terminal.layout import BLANK, bullets, doubts, line, section, table
from llamaplan.report.terminal.tuning_view import with_spread


def sweep_view(result: Sweep) -> RenderableType:
    stand_in = " on random weights" if any(series.stand_in for series in result.series) else ""
    failures = [
        f"{series.label} failed ({series.outcome.replace('_', ' ')}: {series.message})."
        for series in result.series
        if series.outcome != "ok"
    ]
    where = " in llama-server" if all(series.in_server for series in result.series) else ""
    first = result.series[0]
    is_depth_sweep = len(result.series) == 1 and _is_depth_sweep(first)
    return Group(
        line(
            f"Measured{where}{stand_in}: mean ± sd of {counted(result.repetitions, 'repetition')}",
            "bold",
        ),
        doubts(machine_warnings(result.machine)),
        line(f"{result.build.label} on {summary(result.machine)}", "dim"),
        _by_depth(first) if is_depth_sweep else Group(BLANK, _by_series(result)),
        bullets("Drafts", list(_yields(result))),
        bullets("Warnings", [*failures, *result.warnings], "yellow"),
    )


def _yields(result: Sweep) -> Iterator[str]:
    for series in result.series:
        for point in (point for point in series.points if point.step_tokens):
            basis = (
                "predicted" if point.is_yield_predicted else f"acceptance {point.acceptance:.2f}"
            )
            test = f"{series.label}, {point.probe.label}"
            yield f"{test}: {point.step_tokens:.2f} tokens a step ({basis})."


def _is_depth_sweep(series: Series) -> bool:
    lengths = {(point.probe.test, point.probe.tokens) for point in series.points}
    if has_users(series.points):
        return False
    return len(series.points) > 2 and sorted(test for test, _ in lengths) == ["pp", "tg"]


def _by_depth(series: Series) -> RenderableType:
    """In the columns of ik's sweep-bench."""
    rows = [
        (
            *(str(n) for n in (pp.probe.tokens, tg.probe.tokens, pp.probe.depth)),
            *(f"{pp.probe.tokens / pp.tps:.3f}", with_spread(pp)),
            *(f"{tg.probe.tokens / tg.tps:.3f}", with_spread(tg)),
        )
        for pp, tg in zip(series.points[::2], series.points[1::2], strict=False)
    ]
    headings = ("PP", "TG", "N_KV", "T_PP s", "S_PP t/s", "T_TG s", "S_TG t/s")
    return section(series.label, table(headings, rows, left=0))


def _by_series(result: Sweep) -> RenderableType:
    firsts = {point.probe: point.tps for point in result.series[0].points}
    shows_total = any(has_users(series.points) for series in result.series)
    rows = []
    for series in result.series:
        for index, point in enumerate(series.points):
            is_compared = series is not result.series[0] and point.probe in firsts
            difference = f"{point.tps / firsts[point.probe] - 1:+.1%}" if is_compared else ""
            head = ("", "") if index else (series.label, f"{series.model.size_bytes / GIB:.2f}")
            total = [speed(point.total_tps)] if shows_total else []
            rows.append((*head, point.probe.label, with_spread(point), *total, difference))
    speeds = ("t/s each", "t/s in all") if shows_total else ("t/s",)
    return table(("", "GiB", "test", *speeds, "vs first" if len(result.series) > 1 else ""), rows)
