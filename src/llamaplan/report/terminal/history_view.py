"""Stored measurements in the terminal."""

from collections.abc import Sequence

from rich.console import Group, RenderableType

from llamaplan.basics.sizes import GIB
from llamaplan.basics.text import counted
from llamaplan.domain import Measurement, Test
from llamaplan.domain.measurement import has_users
from llamaplan.machine import machine_key, summary
from llamaplan.report.figures import speed
from llamaplan.report.history_files import flags_of
from llamaplan.report.terminal.layout import BLANK, bullets, command, line, section, table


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
    return Group(
        *(
            section(f"{engine} on {summary(group[0].machine)}", _table(group))
            for (_, engine), group in groups.items()
        )
    )


def _table(measurements: list[Measurement]) -> RenderableType:
    """With several users, a row for each number of them."""
    headings = ("id", "model", "from")
    if not any(has_users(m.run.points) for m in measurements):
        rows = [(m.id, m.model.label, m.source, *_speeds(m, 1)) for m in measurements]
        return table((*headings, "pp t/s", "tg t/s"), rows, left=3)
    by_users = [
        (
            *(("", "", "") if index else (m.id, m.model.label, m.source)),
            *(str(users), *_speeds(m, users), _range(m, "tg", users, in_all=True)),
        )
        for m in measurements
        for index, users in enumerate(_user_counts(m))
    ]
    return table((*headings, "users", "pp each", "tg each", "tg in all"), by_users, left=3)


def _user_counts(m: Measurement) -> list[int]:
    return sorted({point.probe.sequences for point in m.run.points}) or [1]


def _speeds(m: Measurement, users: int) -> tuple[str, str]:
    return (_range(m, "pp", users), _range(m, "tg", users)) if m.run.ok else ("failed", "")


def _range(m: Measurement, test: Test, users: int, *, in_all: bool = False) -> str:
    own = [p for p in m.run.points if (p.probe.test, p.probe.sequences) == (test, users)]
    speeds = sorted(point.total_tps if in_all else point.tps for point in own)
    return "-".join(dict.fromkeys(speed(tps) for tps in speeds[:1] + speeds[-1:]))


def measurement_view(m: Measurement) -> RenderableType:
    fewest, *_ = _user_counts(m)
    each = f" for each of {fewest} users" if fewest > 1 else ""
    ranges = [
        f"{test} {text} t/s{each}" for test in ("pp", "tg") if (text := _range(m, test, fewest))
    ]
    answer = ", ".join(ranges) or f"{m.run.outcome.replace('_', ' ')}. {m.run.message}"
    weights = "random weights" if m.stand_in else "real weights"
    facts = [
        ("Machine", summary(m.machine)),
        ("Engine", m.build.label),
        ("File", f"{m.model.size_bytes / GIB:.2f} GiB, {weights}"),
        (
            "Stored",
            f"{m.created}, by {m.source}" + (", from llama-server" if m.run.in_server else ""),
        ),
    ]
    shows_users = has_users(m.run.points)
    speeds = ("t/s each", "sd", "users", "t/s in all") if shows_users else ("t/s", "sd")
    points = [
        (
            *(point.probe.test, str(point.probe.tokens), str(point.probe.depth)),
            *(f"{point.tps:.2f}", "" if point.sd_tps is None else f"{point.sd_tps:.2f}"),
            *((str(point.probe.sequences), f"{point.total_tps:.2f}") if shows_users else ()),
        )
        for point in m.run.points
    ]
    return Group(
        line(f"{m.model.label}: {answer}", "bold"),
        BLANK,
        table(("", ""), facts, left=2),
        section("Flags", command(flags_of(m))),
        *([BLANK, table(("test", "tokens", "depth", *speeds), points)] if points else []),
    )
