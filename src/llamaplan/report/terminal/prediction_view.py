"""A plan or a prediction in the terminal: the answer, the command, then the detail."""

from collections import defaultdict

from rich.console import Group, RenderableType
from rich.text import Text

from llamaplan.basics.sizes import GIB, short_tokens
from llamaplan.dialects import block_ranges
from llamaplan.domain import HOST, Prediction, Rate
from llamaplan.domain.verdict_warnings import blocks_loading
from llamaplan.machine import summary
from llamaplan.report.figures import gib, speed
from llamaplan.report.memory_rows import USES, memory_rows
from llamaplan.report.request_times import time_sentences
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

_BAR_CELLS = 12
_WORTH_PLANNING = 1.03


def prediction_view(result: Prediction) -> RenderableType:
    return Group(
        headline(result),
        *subject(result),
        *commands(result),
        _reasons(result),
        _speeds(result),
        memory_section(result),
        _placement(result),
        _time(result),
        *remarks(result),
    )


def headline(result: Prediction) -> RenderableType:
    row = result.speed[-1]
    users = result.request.users
    each = f" for each of {users} ({speed(row.tg.tps * users)} in all)" if users > 1 else ""
    speeds = (
        f"{speed(row.tg.tps)} t/s generation{each}, {speed(row.pp.tps)} t/s prompt, "
        f"{short_tokens(row.depth)} deep ({result.evidence})"
    )
    if result.fits and blocks_loading(result.warnings):
        verdict = line(f"Would not load. If it did: {speeds}", "bold red")
    elif result.fits:
        verdict = line(f"Fits: {speeds}", "bold green")
    else:
        short_mib = -sum(min(device.spare_mib, 0) for device in result.memory)
        verdict = line(f"Does not fit, by {gib(short_mib)} GiB. If it did: {speeds}", "bold red")
    return Group(verdict, _plan_gain(result), doubts(result.warnings))


def _plan_gain(result: Prediction) -> RenderableType:
    gain, is_plan = result.plan_gain, bool(result.reasons)
    if gain is None:
        return Group()
    rival = "Without --simple, the plan" if is_plan else "The plan"
    if gain < _WORTH_PLANNING:
        return line(f"{rival} is predicted to be no more than 3% faster.")
    why = "" if is_plan else " `llamaplan doctor` says why."
    return line(f"{rival} is predicted to be {gain:.2f}x as fast.{why}")


def subject(result: Prediction) -> list[RenderableType]:
    model = result.model
    guessed = ", guessed recipe" if model.type_source == "guessed" else ""
    size = f"{model.size_bytes / GIB:.1f} GiB, {model.bits_per_weight:.2f} bits a weight{guessed}"
    return [
        line(f"{model.label} ({size}) on {result.build.label}", "dim"),
        line(summary(result.machine), "dim"),
    ]


def commands(result: Prediction) -> list[RenderableType]:
    shell, remote = result.machine.command_shell, remote_commands(result)
    here = [section("Then, on this host")] if remote else [BLANK]
    return [*remote, *here, command(result.command, result.environment, shell)]


def remote_commands(result: Prediction) -> list[RenderableType]:
    return [
        section(f"First, on {host.address}", command(host.command))
        for host in result.remote_commands
    ]


def remarks(result: Prediction) -> list[RenderableType]:
    return [other_warnings(result.warnings), bullets("Notes", result.notes)]


def _reasons(result: Prediction) -> RenderableType:
    rows = [(line(reason.flags, "cyan"), reason.why) for reason in result.reasons]
    return section("Why", table(("", ""), rows, left=2)) if rows else Group()


def _interval(rate: Rate) -> str:
    return f"{speed(rate.low)}-{speed(rate.high)}"


def _speeds(result: Prediction) -> RenderableType:
    users = result.request.users
    rows = [
        (
            short_tokens(row.depth),
            *(speed(row.pp.tps), _interval(row.pp), speed(row.tg.tps), _interval(row.tg)),
            speed(row.tg.tps * users if users > 1 else row.tg.ceiling or 0),
            "/".join(dict.fromkeys((row.pp.evidence, row.tg.evidence))),
        )
        for row in result.speed
    ]
    tg, last = ("tg each", f"tg of {users}") if users > 1 else ("tg", "ceiling")
    headings = ("depth", "pp", "80% range", tg, "80% range", last, "evidence")
    times = (indented(line(sentence)) for sentence in time_sentences(result))
    return section("Speed, tokens a second", table(headings, rows), *times)


def memory_section(result: Prediction) -> RenderableType:
    rows: list[list[str | Text]] = []
    shown = memory_rows(result)
    cells = _BAR_CELLS if max(len(row.device) for row in shown) < 10 else _BAR_CELLS // 2
    for row in shown:
        filled = min(round(cells * row.total_mib / row.capacity_mib), cells)
        bar = "#" * filled + "." * (cells - filled)
        sizes = (*(size_of(row) for size_of in USES.values()), row.total_mib)
        colour = "red" if row.spare_mib < 0 else "green"
        rows.append([row.device, *map(gib, (*sizes, row.capacity_mib)), line(bar, colour)])
    headings = ("device", *USES, "total", "of", "")
    users = result.request.users
    context = (f"{users} x " if users > 1 else "") + short_tokens(result.request.context // users)
    return section(f"Memory at a context of {context}, GiB (predicted)", table(headings, rows))


def _placement(result: Prediction) -> RenderableType:
    layers: dict[str, list[int]] = defaultdict(list)
    experts: dict[str, list[int]] = defaultdict(list)
    for block in result.blocks:
        layers[block.device].append(block.block)
        for device in block.expert_devices:
            experts[device].append(block.block)
    if all(row.device == HOST for row in result.memory):
        return Group()
    rows = [
        (name, block_ranges(layers[name]) or "-", block_ranges(experts[name]) or "-")
        for name in (row.device for row in result.memory)
    ]
    return section("Blocks", table(("device", "attention and cache", "experts"), rows, left=3))


def _time(result: Prediction) -> RenderableType:
    rows = []
    for test, rate in (("tg", result.speed[-1].tg), ("pp", result.speed[-1].pp)):
        for share in (s for s in result.time_shares if s.test == test):
            part = share.ms_per_token * rate.tps / 1000
            if part >= 0.03:
                rows.append((test, share.part, speed(share.ms_per_token), f"{part:.0%}"))
    return section(
        "Where a token's time goes (predicted)",
        table(("", "", "ms", "share"), rows, left=2),
        indented(line(result.bottleneck)),
    )
