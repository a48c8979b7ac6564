"""A tuning: the verdict, how to repeat it, and the search behind it."""

from collections import Counter
from collections.abc import Iterator

from llamaplan.basics.sizes import short_duration, short_tokens
from llamaplan.basics.text import counted
from llamaplan.dialects import shell_line
from llamaplan.domain import Gain, Probe, Tuning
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
    Table,
)
from llamaplan.report.documents.model_files import ModelFiles
from llamaplan.report.documents.sections import measured, measured_mark, measured_table
from llamaplan.report.documents.setup_facts import setup_facts
from llamaplan.report.figures import speed
from llamaplan.report.request_times import speed_unit


def tuning_report(result: Tuning, files: ModelFiles) -> Document:
    winner = result.winner
    facts = (
        *files.facts(winner.model, stand_in=result.stand_in),
        *setup_facts(winner.machine, winner.build),
        sections.workload_fact(winner.request),
    )
    blocks = (
        Paragraph(result.verdict, is_lead=True),
        *sections.doubt_blocks(winner.warnings),
        *_verdict(result),
        Heading("Setup"),
        Facts(facts),
        *_commands(result),
        Heading("Memory of the winner, GiB"),
        sections.memory_table(winner, result.peak_mib),
        Paragraph("The parts and their total are predicted."),
        *_search(result),
        *sections.closing(_not_measured(result), winner.warnings, winner.notes),
    )
    return Document(f"Tuning of {winner.model.label}", blocks)


def _gain(gain: Gain) -> str:
    return f"{gain.ratio:.2f}x ({gain.low:.2f} to {gain.high:.2f})"


def _in_words(probe: Probe) -> str:
    name = sections.TEST_NAMES[probe.test]
    return f"{name} of {short_tokens(probe.tokens)}, {short_tokens(probe.depth)} deep"


def _verdict(result: Tuning) -> Iterator[Block]:
    if not result.rows:
        return
    evidence, unit = result.evidence, speed_unit(result.winner.request.users)
    # A baseline that was kept would only be compared with itself.
    columns = 2 if result.keeps_baseline else None
    rows = tuple(
        (_in_words(row.probe), measured(row.baseline), measured(row.tuned), _gain(row.gain))
        for row in result.rows
    )
    headings = (evidence, "baseline", "winner", "gain (95% interval)")
    yield Table(headings[:columns], tuple(row[:columns] for row in rows))
    gain = (
        "" if result.keeps_baseline else f", and the {evidence} gain on it is {_gain(result.gain)}"
    )
    yield Paragraph(
        f"{unit}, {evidence}{' on random weights' if result.stand_in else ''}: the mean ± the "
        f"standard deviation of {counted(result.rounds, 'interleaved repetition')}. The goal was "
        f"{sections.GOALS[result.goal]}{gain}."
    )
    if result.keeps_baseline:
        return
    charts = tuple(
        Chart(
            "bars",
            f"{_in_words(row.probe)} ({evidence})",
            (measured_mark("baseline", row.baseline), measured_mark("winner", row.tuned)),
        )
        for row in result.rows
    )
    yield Charts(charts, "Lines span one standard deviation either way.")


def _commands(result: Tuning) -> Iterator[Block]:
    winner = result.winner
    # A baseline that won is told once, or `import` would count its runs twice.
    is_same = result.has_baseline_command
    yield Heading("Commands and measurements")
    if not is_same:
        yield Heading(f"Baseline: {result.baseline_name}", 3)
        yield Code(
            shell_line(
                result.baseline_command, result.baseline_variables, winner.machine.command_shell
            )
        )
        if result.rows:
            yield measured_table(row.baseline for row in result.rows)
    yield Heading(f"Winner and baseline: {result.baseline_name}" if is_same else "Winner", 3)
    yield from sections.command_blocks(winner)
    if result.rows:
        yield measured_table(row.tuned for row in result.rows)
    if result.verified:
        yield Paragraph("Verified: the server answered a long prompt at the full context.")


def _search(result: Tuning) -> Iterator[Block]:
    outcomes = Counter(trial.outcome.replace("_", " ") for trial in result.trials)
    tally = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
    yield Heading("Search")
    yield Paragraph(
        f"{result.runs} runs to search ({tally or 'none finished'}) and "
        f"{result.confirmation_runs} to confirm, in {short_duration(result.seconds)}, with the "
        f"seed {result.seed}."
    )
    timed = [(t, t.pp_tps, t.tg_tps) for t in result.trials if t.pp_tps and t.tg_tps]
    timed.sort(key=lambda run: (run[0].on_front, -run[1]))
    if not any(trial.on_front for trial, _, _ in timed):
        return
    yield Paragraph(
        "The front: no other run beat these on both prompt and generation speed. They are "
        "single search runs, so they are noisier than the figures above."
    )
    rows = tuple((t.label, speed(pp), speed(tg)) for t, pp, tg in timed if t.on_front)
    yield Table(("settings", f"prompt, {result.evidence}", f"generation, {result.evidence}"), rows)
    marks = tuple(
        Mark("on the front" if trial.on_front else "other runs", pp, tg, tg, tg)
        for trial, pp, tg in timed
    )
    yield Charts(
        (Chart("front", f"Search runs ({result.evidence})", marks),), "Up and right is faster."
    )


def _not_measured(result: Tuning) -> Iterator[str]:
    if result.stand_in:
        yield sections.STAND_IN
    if not result.verified:
        yield "Whether the winner answers a long prompt in the server at the full context."
    if result.interrupted:
        yield "The rest of the search, which was interrupted."
    if not result.rows:
        yield "The gain: the winner and the baseline were not run side by side."
    yield "The baseline's peak memory." if result.peak_mib else "Peak memory."
    yield "Other depths and prompt lengths than those above."
    if result.rows and not result.in_server:
        yield sections.RANDOM_TOKENS
    yield sections.NO_QUALITY
