"""The sections that several kinds of report share."""

from collections.abc import Iterable, Iterator, Sequence

from llamaplan.dialects import shell_line
from llamaplan.domain import Point, Prediction, Rate, Request
from llamaplan.domain.measurement import has_users
from llamaplan.domain.verdict_warnings import beside_verdict
from llamaplan.report.documents.blocks import Block, Code, Fact, Facts, Heading, Mark, Table
from llamaplan.report.figures import gib, speed
from llamaplan.report.json.results import command_line
from llamaplan.report.memory_rows import USES, memory_rows

TEST_NAMES = {"pp": "Prompt", "tg": "Generation"}
GOALS = {
    "request": "the shortest request",
    "pp": "the fastest prompt processing",
    "tg": "the fastest generation",
    "context": "the largest context",
}
RANDOM_TOKENS = "Real text, in a bench tool's runs: they feed random tokens, which route otherwise."
NO_QUALITY = "The quality of the answers."
STAND_IN = "The real weights: a stand-in with the same shapes and types ran in their place."


def measured(point: Point) -> str:
    digits = 2 if point.tps >= 1 else 4
    spread = "" if point.sd_tps is None else f" ± {point.sd_tps:.{digits}f}"
    return f"{point.tps:.{digits}f}{spread}"


def measured_table(points: Iterable[Point]) -> Table:
    """`import` reads it back, taking t/s for one user's."""
    listed = list(points)
    if not has_users(listed):
        return Table(("test", "t/s"), tuple((p.probe.label, measured(p)) for p in listed))
    rows = tuple((p.probe.label, measured(p), f"{p.total_tps:.2f}") for p in listed)
    return Table(("test", "t/s", "t/s in all"), rows)


def measured_mark(series: str, point: Point) -> Mark:
    sd_tps = point.sd_tps or 0.0
    return Mark(
        series, point.probe.depth, point.tps, max(point.tps - sd_tps, 0), point.tps + sd_tps
    )


def ranged(rate: Rate) -> str:
    return f"{speed(rate.tps)} ({speed(rate.low)} to {speed(rate.high)})"


def evidence_of(*rates: Rate) -> str:
    return "/".join(dict.fromkeys(rate.evidence for rate in rates))


def workload_fact(request: Request) -> Fact:
    users = f", for {request.users} users at once" if request.users > 1 else ""
    return Fact(
        "Workload",
        remark=f"a prompt of {request.prompt_tokens:,} tokens and an answer of "
        f"{request.output_tokens:,}, starting {request.depth:,} tokens into a context of "
        f"{request.context:,}{users}",
    )


def command_blocks(result: Prediction) -> Iterator[Block]:
    for remote in result.remote_commands:
        yield Facts((Fact(f"First, on {remote.address}", shell_line(remote.command)),))
    yield Code(command_line(result))


def doubt_blocks(warnings: Iterable[str]) -> Iterator[Block]:
    """Labelled, as in `closing`."""
    if doubts := beside_verdict(warnings)[0]:
        yield Facts(tuple(Fact("Warning", remark=text) for text in doubts))


def memory_table(result: Prediction, peak_mib: Sequence[tuple[str, float]] = ()) -> Table:
    headings = ("device", *USES, "total, predicted", "capacity")
    peaks = {device: gib(mib) for device, mib in peak_mib}
    rows = []
    for row in memory_rows(result):
        sizes = (*(size_of(row) for size_of in USES.values()), row.total_mib)
        peak = [peaks.get(row.device.split()[-1], "not observed")] if peaks else []
        rows.append((row.device, *map(gib, sizes), gib(row.capacity_mib), *peak))
    return Table((*headings, "peak, measured") if peaks else headings, tuple(rows))


def closing(
    not_measured: Iterable[str], warnings: Iterable[str], notes: Iterable[str]
) -> Iterator[Block]:
    """Each remark has a label, or `import` would take the note "RAM: assuming..." for a fact."""
    _, others = beside_verdict(warnings)
    labelled = (("Not measured", not_measured), ("Warning", others), ("Note", notes))
    yield Heading("Limits")
    yield Facts(
        tuple(
            Fact(label, remark=text) for label, texts in labelled for text in dict.fromkeys(texts)
        )
    )
