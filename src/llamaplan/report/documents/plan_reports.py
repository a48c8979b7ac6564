"""Reports for which no engine ran at full size: one prediction, or a comparison of plans."""

from collections.abc import Iterator

from llamaplan.basics.sizes import GIB, short_duration, short_tokens
from llamaplan.basics.text import counted
from llamaplan.dialects import shell_line
from llamaplan.domain import Comparison, ComparisonRow, Prediction, Rate
from llamaplan.machine.identity import short_name
from llamaplan.planning.findings import model_name
from llamaplan.report.documents import sections
from llamaplan.report.documents.blocks import (
    Block,
    Chart,
    Charts,
    Document,
    Fact,
    Facts,
    Heading,
    Mark,
    Paragraph,
    Table,
)
from llamaplan.report.documents.model_files import ModelFiles
from llamaplan.report.documents.sections import evidence_of, ranged
from llamaplan.report.documents.setup_facts import setup_facts
from llamaplan.report.figures import speed
from llamaplan.report.request_times import speed_unit, time_sentences

_MOST_NAMED = 3  # in a title
_EVIDENCE = {
    "predicted": "Speeds marked predicted: they come from the cost model alone.",
    "calibrated": "Speeds marked calibrated: they are predictions, corrected by other runs.",
    "rehearsed": "Speeds marked rehearsed: they are scaled from a slice with random weights.",
}


def prediction_report(result: Prediction, files: ModelFiles) -> Document:
    last = result.speed[-1]
    lead = (
        f"{'Fits' if result.fits else 'Does not fit. If it did'}: {speed(last.tg.tps)} t/s "
        f"generation, {speed(last.pp.tps)} t/s prompt, {short_tokens(last.depth)} deep "
        f"({result.evidence})."
    )
    rows = tuple(
        (short_tokens(row.depth), evidence_of(row.pp, row.tg), ranged(row.pp), ranged(row.tg))
        for row in result.speed
    )
    charts = tuple(
        Chart(
            "lines" if len(result.speed) > 1 else "bars",
            f"{name} ({result.evidence})",
            tuple(_mark(result.model.label, row.depth, getattr(row, test)) for row in result.speed),
        )
        for test, name in sections.TEST_NAMES.items()
    )
    facts = (
        *files.facts(result.model),
        *setup_facts(result.machine, result.build),
        sections.workload_fact(result.request),
    )
    blocks = (
        Paragraph(lead, is_lead=True),
        *sections.doubt_blocks(result.warnings),
        Table(("depth", "evidence", "prompt", "generation"), rows, word_columns=2),
        Paragraph(" ".join(time_sentences(result))),
        Paragraph(f"{_ranges([result])} {result.bottleneck}"),
        Charts(charts, "Spreads are 80% intervals."),
        Heading("Setup"),
        Facts(facts),
        Heading("Command"),
        *sections.command_blocks(result),
        Heading("Memory, GiB (predicted)"),
        sections.memory_table(result),
        *sections.closing(_not_measured([result]), result.warnings, result.notes),
    )
    return Document(f"Prediction for {result.model.label}", blocks)


def comparison_report(result: Comparison, files: ModelFiles) -> Document:
    named = [
        (f"{number}: {', '.join(filter(None, (row.model.label, row.machine, row.change)))}", row)
        for number, row in enumerate(result.rows, 1)
    ]
    plans = [row.plan for row in result.rows if row.plan]
    headings = ("setup", "evidence", "GiB", "context", "prompt", "generation", "request")
    blocks = (
        *(Paragraph(text, is_lead=not index) for index, text in enumerate(result.findings)),
        *sections.doubt_blocks([*result.warnings, *(w for plan in plans for w in plan.warnings)]),
        Table(headings, tuple(_table_row(*pair) for pair in named), word_columns=2),
        Paragraph(
            f"{_ranges(plans)} Each setup is planned anew for {sections.GOALS[result.goal]}."
        ),
        *_comparison_charts(named),
        Heading("Setups and commands"),
        *_setups(named, files),
        *sections.closing(
            _not_measured(plans),
            (text for plan in plans for text in plan.warnings),
            (text for plan in plans for text in plan.notes),
        ),
    )
    return Document(_comparison_title(result), blocks)


def _comparison_title(result: Comparison) -> str:
    labels = list(dict.fromkeys(row.model.label for row in result.rows))
    names = list(dict.fromkeys(model_name(row.model) for row in result.rows))
    models = labels[0] if len(labels) == 1 else _some(names)
    models = f"{len(labels)} quants of {models}" if labels[1:] and not names[1:] else models
    machines = (row.plan.machine for row in result.rows if row.plan and not row.change)
    parts = list(dict.fromkeys(map(short_name, machines)))
    changes = len({row.change for row in result.rows} - {""})
    return (
        f"Comparison of {models}"
        + (f" on {_some(parts)}" if parts else "")
        + (f", with {counted(changes, 'change')}" if changes else "")
    )


def _some(names: list[str]) -> str:
    if len(names) > _MOST_NAMED:
        return f"{', '.join(names[: _MOST_NAMED - 1])} and {len(names) - _MOST_NAMED + 1} more"
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def _ranges(plans: list[Prediction]) -> str:
    """The plans of a comparison share their users."""
    unit = speed_unit(plans[0].request.users if plans else 1)
    return f"{unit}, each with its 80% interval."


def _mark(series: str, depth: int, rate: Rate) -> Mark:
    return Mark(series, depth, rate.tps, rate.low, rate.high)


def _table_row(name: str, row: ComparisonRow) -> tuple[str, ...]:
    size = f"{row.model.size_bytes / GIB:,.1f}"
    if row.plan is None:
        return name, "no plan", size, "", "", "", ""
    last = row.plan.speed[-1]
    return (
        *(name, evidence_of(last.pp, last.tg), size, short_tokens(row.plan.request.context)),
        *(ranged(last.pp), ranged(last.tg), short_duration(row.plan.turn_s)),
    )


def _comparison_charts(named: list[tuple[str, ComparisonRow]]) -> Iterator[Block]:
    charts = []
    for test, title in sections.TEST_NAMES.items():
        rates = {name: getattr(row.plan.speed[-1], test) for name, row in named if row.plan}
        marks = tuple(_mark(name, 0, rate) for name, rate in rates.items())
        charts.append(Chart("bars", f"{title} ({evidence_of(*rates.values())})", marks))
    if charts[0].marks:
        yield Charts(tuple(charts), "Lines span the 80% intervals.")


def _setups(named: list[tuple[str, ComparisonRow]], files: ModelFiles) -> Iterator[Block]:
    """The model and the machine are each told where they differ from the setup above."""
    last_model, last_setup = None, None
    for name, row in named:
        facts = [] if row.model == last_model else files.facts(row.model)
        if facts and row.download_command:
            facts.append(Fact("Fetch", shell_line(row.download_command)))
        last_model = row.model
        if row.plan:
            setup = setup_facts(row.plan.machine, row.plan.build)
            setup.append(sections.workload_fact(row.plan.request))
            facts += [] if setup == last_setup else setup
            last_setup = setup
        yield Heading(name, 3)
        if facts:
            yield Facts(tuple(facts))
        yield from sections.command_blocks(row.plan) if row.plan else [Paragraph(row.problem)]


def _not_measured(plans: list[Prediction]) -> Iterator[str]:
    kinds = {rate.evidence for plan in plans for row in plan.speed for rate in (row.pp, row.tg)}
    yield from (text for kind, text in _EVIDENCE.items() if kind in kinds)
    yield "Memory, which is predicted."
    yield sections.NO_QUALITY
