"""A comparison in the terminal."""

from rich.console import Group, RenderableType

from llamaplan.basics.sizes import GIB, short_duration, short_tokens
from llamaplan.domain import Build, Comparison, ComparisonRow, Family, LeverSide
from llamaplan.domain.verdict_warnings import beside_verdict
from llamaplan.planning.findings import best_quant_row, model_name
from llamaplan.planning.goals import goal_score
from llamaplan.report.figures import speed
from llamaplan.report.terminal.layout import (
    BLANK,
    bullets,
    command,
    doubts,
    indented,
    line,
    other_warnings,
    section,
    table,
)


def comparison_view(result: Comparison) -> RenderableType:
    plans = [row.plan for row in result.rows if row.plan]
    one_name = len({row.model.label.partition(":")[0] for row in result.rows}) == 1
    last = "context" if result.goal == "context" else "turn"
    rows = [_cells(row, one_name, last) for row in result.rows]
    footnotes = []
    if plans:
        request = plans[0].request
        users = f", for each of {request.users} users" if request.users > 1 else ""
        evidence = " and ".join(sorted({plan.evidence for plan in plans}))
        footnotes = [
            f"Speeds are {evidence}, for {request.prompt_tokens:,} tokens in and "
            f"{request.output_tokens:,} out, {short_tokens(request.depth)} deep{users}."
        ]
        if result.goal == "request" and any(row.change or row.machine for row in result.rows):
            footnotes.append("Gains overall also count each turn's share of the opening prompt.")
        if any(row.model.type_source == "guessed" for row in result.rows):
            footnotes.append("* Tensor types are guessed.")
        footnotes += [
            f"+ Needs {family}." for family in set(map(_unusual_family, result.rows)) if family
        ]
    title = result.rows[0].model.label.partition(":")[0] if one_name else ""
    return Group(
        *(line(finding, "bold") for finding in result.findings),
        doubts(result.warnings),
        *([BLANK] if result.findings or beside_verdict(result.warnings)[0] else []),
        table((title, "GiB", "bits", "pp t/s", "tg t/s", last), rows),
        *(indented(line(text, "dim")) for text in footnotes),
        _hardware(result),
        _levers(result, one_name),
        bullets("Did not fit", [row.problem for row in result.rows if row.problem][:1]),
        _download(result),
        other_warnings(result.warnings),
    )


def _hardware(result: Comparison) -> RenderableType:
    """What each machine and each change comes to."""
    described = {(row.machine, row.change): row.hardware for row in result.rows if row.hardware}
    if len(described) < 2:
        return Group(*(indented(line(text, "dim")) for text in described.values()))
    rows = [(", ".join(filter(None, key)) or "as it is", text) for key, text in described.items()]
    return section("The machines", table(("", ""), rows, left=2))


def _levers(result: Comparison, one_name: bool) -> RenderableType:
    rows = []
    for row in result.rows:
        label = f"  {row.change}" if row.change else _name(row, one_name)
        for lever in row.plan.levers if row.plan else ():
            if lever.on:
                state = "on" if lever.is_on else "off"
                rows.append((label, lever.name, state, *_side(lever.off), *_side(lever.on)))
                label = ""
    headings = ("", "lever", "plan", "off: pp", "tg", "on: pp", "tg")
    title = "Levers, each on top of those above (predicted t/s)"
    why = line("`llamaplan plan` says why one is off, such as an engine that may lack it.", "dim")
    return section(title, table(headings, rows, left=3), indented(why)) if rows else Group()


def _side(side: LeverSide | None) -> tuple[str, str]:
    return (speed(side.pp_tps), speed(side.tg_tps)) if side else ("-", "-")


def _name(row: ComparisonRow, one_name: bool) -> str:
    name = row.model.label.rpartition(":")[2] if one_name else row.model.label
    return f"{name} on {row.machine}" if row.machine else name


def _unusual_family(row: ComparisonRow) -> Family | None:
    return row.plan.build.family if row.plan and row.plan.build.family != Build().family else None


def _cells(row: ComparisonRow, one_name: bool, last: str) -> tuple[str, ...]:
    model, plan = row.model, row.plan
    marks = ("*" if model.type_source == "guessed" else "") + ("+" if _unusual_family(row) else "")
    head: tuple[str, ...] = (
        _name(row, one_name) + marks,
        f"{model.size_bytes / GIB:.1f}",
        f"{model.bits_per_weight:.2f}",
    )
    if row.change:
        head = (f"  {row.change}", "", "")
    if plan is None:
        return (*head, "-", "-", "no fit")
    figure = (
        short_tokens(plan.request.context) if last == "context" else short_duration(plan.turn_s)
    )
    return (*head, speed(plan.speed[-1].pp.tps), speed(plan.speed[-1].tg.tps), figure)


def _download(result: Comparison) -> RenderableType:
    """Of the largest that fits and of the best: the two that people choose between."""
    rows = [row for row in result.rows if row.plan and row.download_command]
    if not rows:
        return Group()
    largest = max(rows, key=lambda row: (not row.change, row.model.size_bytes))
    best = max(
        rows, key=lambda row: (not row.change, goal_score(row.plan, result.goal) if row.plan else 0)
    )
    if len({model_name(row.model) for row in rows}) == 1 and result.goal != "context":
        best = best_quant_row([row for row in rows if not row.change]) or best
    commands = dict.fromkeys((best.download_command, largest.download_command))
    shell = best.plan.machine.command_shell if best.plan else "sh"
    return section("To download", *(command(words, shell=shell) for words in commands))
