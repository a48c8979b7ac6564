"""A tuning run in the terminal."""

from rich.console import Group, RenderableType

from llamaplan.basics.sizes import short_duration, short_tokens
from llamaplan.basics.text import counted
from llamaplan.domain import Point, Tuning
from llamaplan.report.figures import gib, speed
from llamaplan.report.request_times import speed_unit
from llamaplan.report.terminal.layout import doubts, indented, line, section, table
from llamaplan.report.terminal.prediction_view import commands, memory_section, remarks, subject


def tuning_view(result: Tuning) -> RenderableType:
    winner = result.winner
    state = "Verified in llama-server." if result.verified else "Not verified in llama-server."
    opening = "Interrupted. " if result.interrupted else ""
    return Group(
        line(opening + result.verdict, "bold green" if result.gain.is_real else "bold"),
        line(state, "" if result.verified else "yellow"),
        doubts(winner.warnings),
        *subject(winner),
        *commands(winner),
        _verdict(result),
        _front(result),
        memory_section(winner),
        _peaks(result),
        *remarks(winner),
    )


def with_spread(point: Point) -> str:
    return speed(point.tps) + ("" if point.sd_tps is None else f" ± {speed(point.sd_tps)}")


def _verdict(result: Tuning) -> RenderableType:
    effort = (
        f"{result.runs} search runs and {result.confirmation_runs} to confirm, in "
        f"{short_duration(result.seconds)}; seed {result.seed}."
    )
    rows = [
        (
            f"{row.probe.test}{row.probe.tokens}",
            short_tokens(row.probe.depth),
            with_spread(row.baseline),
            with_spread(row.tuned),
            f"{row.gain.ratio:.2f}x",
            f"{row.gain.low:.2f}-{row.gain.high:.2f}",
        )
        for row in result.rows
    ]
    if not rows:
        return section("Runs", indented(line(effort)))
    evidence = "rehearsed on a stand-in" if result.stand_in else "measured"
    # A baseline that was kept would only be compared with itself.
    columns = 3 if result.keeps_baseline else None
    heads = ("test", "depth", "baseline", "tuned", "ratio", "95% range")
    rounds = counted(result.rounds, "interleaved round")
    return section(
        f"{speed_unit(result.winner.request.users)}, {evidence} in {rounds}",
        table(heads[:columns], [row[:columns] for row in rows]),
        indented(line(f"The baseline is {result.baseline_name}. {effort}")),
    )


def _front(result: Tuning) -> RenderableType:
    front = sorted((t for t in result.trials if t.on_front), key=lambda t: -(t.pp_tps or 0))
    rows = [(t.label, speed(t.pp_tps or 0), speed(t.tg_tps or 0)) for t in front]
    title = "Trade-off between pp and tg (single search runs)"
    return section(title, table(("settings", "pp", "tg"), rows)) if rows[1:] else Group()


def _peaks(result: Tuning) -> RenderableType:
    peaks = ", ".join(f"{device} {gib(mib)} GiB" for device, mib in result.peak_mib)
    return indented(line(f"Measured peak in llama-server: {peaks}.")) if peaks else Group()
