"""A diagnosis in the terminal: the verdict, the findings, then the better command."""

from rich.console import Group, RenderableType

from llamaplan.basics.sizes import short_tokens
from llamaplan.domain import Diagnosis, Finding, SpeedCheck
from llamaplan.report.figures import speed
from llamaplan.report.terminal.layout import (
    BLANK,
    bullets,
    command,
    doubts,
    indented,
    line,
    marked,
    other_warnings,
    section,
    table,
)
from llamaplan.report.terminal.prediction_view import remote_commands, subject

_TEST_NAMES = {"tg": "generation", "pp": "prompt"}


def diagnosis_view(result: Diagnosis) -> RenderableType:
    return Group(
        line(result.verdict, "bold yellow" if result.findings else "bold green"),
        doubts(result.warnings),
        _speeds(result),
        BLANK,
        *subject(result.best or result.current),
        line(f"Read from {result.source}", "dim"),
        _findings(result),
        *_better_command(result),
        other_warnings(result.warnings),
        bullets("Notes", result.notes),
    )


def _speeds(result: Diagnosis) -> RenderableType:
    def cells(row: SpeedCheck) -> tuple[str, ...]:
        probe, expected = row.probe, row.expected
        tokens, depth = short_tokens(probe.tokens), short_tokens(probe.depth)
        return (
            f"{_TEST_NAMES[probe.test]} of {tokens}, {depth} deep",
            f"{speed(expected.tps)} ({speed(expected.low)}-{speed(expected.high)})",
            "-" if row.seen_tps is None else speed(row.seen_tps),
            speed(row.best.tps) if row.best else "-",
        )

    evidence = result.speeds[0].expected.evidence
    which = f"Seen: {result.seen_in}. The others are" if result.seen_in else "These are"
    fit = "" if result.current.fits else ", and hold only if it all fits"
    return Group(
        BLANK,
        table(
            ("tokens a second", "should give", "seen", "best command"), map(cells, result.speeds)
        ),
        indented(line(f"{which} {evidence}{fit}.", "dim")),
    )


def _findings(result: Diagnosis) -> RenderableType:
    def lines(number: int, finding: Finding) -> RenderableType:
        size = f"Up to {finding.gain:.1f}x" if finding.is_suspected else f"{finding.gain:.2f}x"
        return Group(
            marked(f"{number}.", [f"{size}: {finding.message}"], ""),
            marked(" " * len(f"{number}."), [finding.fix], "cyan"),
        )

    rows = (lines(number, finding) for number, finding in enumerate(result.findings, 1))
    title = "Findings, with the predicted gain of each on a turn"
    return section(title, *rows) if result.findings else Group()


def _better_command(result: Diagnosis) -> list[RenderableType]:
    best = result.best
    if best is None:
        return []
    saved = f"Saved as {best.id}: `llamaplan export {best.id} -o FILE` writes it as a launcher."
    return [
        *remote_commands(best),
        section(
            "The better command",
            command(result.command, result.environment, best.machine.command_shell),
        ),
        line(saved, "dim") if best.id else Group(),
    ]
