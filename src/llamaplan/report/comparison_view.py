"""A comparison in the terminal."""

from rich.console import Group, RenderableType

from llamaplan.basics.sizes import GIB, short_duration, short_tokens
from llamaplan.domain import Comparison, ComparisonRow
from llamaplan.machine import summary
from llamaplan.planning.findings import score
from llamaplan.report.layout import BLANK, bullets, command, indented, line, section, speed, table


def comparison_view(result: Comparison) -> RenderableType:
    plans = [row.plan for row in result.rows if row.plan]
    one_name = len({row.model.label.partition(":")[0] for row in result.rows}) == 1
    last = "context" if result.goal == "context" else "request"
    rows = [_cells(row, one_name, last) for row in result.rows]
    footnotes = []
    if plans:
        request = plans[0].request
        evidence = " and ".join(sorted({plan.evidence for plan in plans}))
        footnotes = [
            f"Speeds are {evidence}, for {request.prompt_tokens:,} tokens in and "
            f"{request.output_tokens:,} out, {short_tokens(request.depth)} deep.",
            summary(plans[0].machine) * (not result.rows[0].change and bool(result.rows[0].plan)),
            "* Tensor types are guessed."
            * any(r.model.type_source == "guessed" for r in result.rows),
            "+ Needs ik_llama.cpp." * any(_needs_ik(row) for row in result.rows),
        ]
    title = result.rows[0].model.label.partition(":")[0] * one_name
    return Group(
        *(line(finding, "bold") for finding in result.findings),
        *[BLANK] * bool(result.findings),
        table((title, "GiB", "bits", "pp t/s", "tg t/s", last), rows),
        *(indented(line(text, "dim")) for text in footnotes if text),
        bullets("Did not fit", [row.problem for row in result.rows if row.problem][:1]),
        _download(result),
    )


def _needs_ik(row: ComparisonRow) -> bool:
    return row.plan is not None and row.plan.build.is_ik


def _cells(row: ComparisonRow, one_name: bool, last: str) -> tuple[str, ...]:
    model, plan = row.model, row.plan
    name = model.label.rpartition(":")[2] if one_name else model.label
    marks = "*" * (model.type_source == "guessed") + "+" * _needs_ik(row)
    head: tuple[str, ...] = (
        name + marks,
        f"{model.size_bytes / GIB:.1f}",
        f"{model.bits_per_weight:.2f}",
    )
    if row.change:
        head = (f"  {row.change}", "", "")
    if plan is None:
        return (*head, "-", "-", "no fit")
    figure = (
        short_tokens(plan.request.context) if last == "context" else short_duration(plan.request_s)
    )
    return (*head, speed(plan.speed[-1].pp.tps), speed(plan.speed[-1].tg.tps), figure)


def _download(result: Comparison) -> RenderableType:
    """Of the largest that fits and of the best by the goal: the two that people choose between."""
    rows = [row for row in result.rows if row.plan and row.download_command]
    if not rows:
        return Group()
    largest = max(rows, key=lambda row: (not row.change, row.model.size_bytes))
    best = max(
        rows, key=lambda row: (not row.change, score(row.plan, result.goal) if row.plan else 0)
    )
    commands = dict.fromkeys((best.download_command, largest.download_command))
    return section("To download", *map(command, commands))
