"""An import in the terminal."""

from collections.abc import Sequence

from rich.console import Group, RenderableType

from llamaplan.basics.text import counted
from llamaplan.domain import Measurement
from llamaplan.importing import Skipped
from llamaplan.importing.results import Imported
from llamaplan.report.terminal.history_view import measurements_view
from llamaplan.report.terminal.layout import bullets, line

_MOST_LINES_NAMED = 12


def import_view(imported: Imported) -> RenderableType:
    answer = "Nothing new."
    if imported.added:
        measurements = counted(len(imported.added), "measurement")
        answer = f"Imported {_speeds(imported.added)} as {measurements}."
    if imported.already_stored:
        answer += f" Stored before: {_speeds(imported.already_stored)}."
    if imported.skipped:
        answer += f" Skipped {counted(len(imported.skipped), 'row')}."
    if imported.set_aside:
        answer += f" Set aside: {counted(len(imported.set_aside), 'measurement')}."
    return Group(
        line(answer, "bold"),
        measurements_view(imported.added + imported.already_stored),
        bullets("Set aside", imported.warnings, "yellow"),
        bullets("Skipped", _by_cause(imported.skipped), "yellow"),
        bullets("Missing", [f"{fact.option}: {fact.what}." for fact in imported.missing]),
        bullets("Notes", imported.notes),
    )


def _speeds(measurements: Sequence[Measurement]) -> str:
    return counted(sum(len(m.run.points) for m in measurements), "speed")


def _by_cause(skipped: Sequence[Skipped]) -> list[str]:
    lines: dict[str, list[str]] = {}
    for row in skipped:
        lines.setdefault(row.cause, []).append(str(row.line))
    return [f"{_named(numbers)}: {cause}." for cause, numbers in lines.items()]


def _named(numbers: list[str]) -> str:
    noun = "Lines" if len(numbers) > 1 else "Line"
    more = " and more (see --json)" if len(numbers) > _MOST_LINES_NAMED else ""
    return f"{noun} {', '.join(numbers[:_MOST_LINES_NAMED])}{more}"
