import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter
from rich.console import Group, RenderableType

from llamaplan.basics.files import write_atomically
from llamaplan.basics.sizes import GIB
from llamaplan.cli import options
from llamaplan.cli.output import print_json, print_view
from llamaplan.domain import Measurement, Test
from llamaplan.machine import machine_key, summary
from llamaplan.report.layout import BLANK, command, line, section, speed, table
from llamaplan.workflows.history import (
    ExportFormat,
    delete_measurements,
    export_measurements,
    flags_of,
    list_measurements,
)

history = App(
    name="history",
    help="""List, show, export and delete stored measurements.

For example:

    llamaplan history
    llamaplan history export --format csv -o runs.csv
""",
)
_Id = Annotated[str, Parameter(help="As `llamaplan history` lists them.")]


@history.default
@history.command(name="list")
def list_all(*, as_json: options.AsJson = False) -> None:
    """List the measurements, newest first."""
    measurements = list_measurements()
    if as_json:
        print_json({"measurements": [measurement_json(m) for m in measurements]})
    elif measurements:
        answer = line(f"{counted(len(measurements), 'measurement')} stored.", "bold")
        print_view(Group(answer, measurements_view(measurements)))
    else:
        print("No measurement is stored. `llamaplan import`, `bench` and `tune` add some.")


@history.command
def show(measurement_id: _Id, /, *, as_json: options.AsJson = False) -> None:
    """Show one measurement: its setup, flags and speeds."""
    (measurement,) = list_measurements([measurement_id])
    if as_json:
        print_json(measurement_json(measurement))
    else:
        print_view(_detail_view(measurement))


@history.command
def export(
    *ids: _Id,
    file_format: Annotated[
        ExportFormat, Parameter(name="--format", help="jsonl is what `llamaplan validate` reads.")
    ] = "jsonl",
    output: Annotated[
        Path | None, Parameter(name=("--output", "-o"), help="A file. Default: stdout.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Export these measurements, or all of them."""
    text, left_out = export_measurements(ids, file_format)
    if output:
        write_atomically(output, text)
    if as_json:
        place = {"file": str(output)} if output else {"text": text}
        print_json({"format": file_format, "left_out": left_out, **place})
        return
    if output:
        print_view(line(f"Wrote {output}."))
    else:
        print(text, end="")
    if left_out:
        print(
            f"Left out {counted(len(left_out), 'run')}: failed, or of a model that the catalogue "
            "lacks.\n--format csv holds every run.",
            file=sys.stderr,
        )


@history.command
def delete(*ids: _Id, as_json: options.AsJson = False) -> None:
    """Delete measurements, so that predictions stop using them."""
    deleted = [measurement.id for measurement in delete_measurements(ids)]
    if as_json:
        print_json({"deleted": deleted})
    else:
        print(f"Deleted {counted(len(deleted), 'measurement')}.")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def measurement_json(m: Measurement) -> dict[str, object]:
    return {
        "id": m.id,
        "created": m.created or None,
        "source": m.source,
        "outcome": m.run.outcome,
        "message": m.run.message,
        "stand_in": m.stand_in,
        "model": m.model.label,
        "machine": summary(m.machine),
        "engine": m.build.label,
        "flags": flags_of(m),
        "points": [
            {
                "test": point.probe.test,
                "n": point.probe.tokens,
                "depth": point.probe.depth,
                "tps": point.tps,
                "sd_tps": point.sd_tps,
            }
            for point in m.run.points
        ],
    }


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


def _detail_view(m: Measurement) -> RenderableType:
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
