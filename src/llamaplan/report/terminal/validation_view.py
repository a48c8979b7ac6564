"""The predictor's errors in the terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType

from llamaplan.basics.text import counted
from llamaplan.calibration.validation import ClassErrors, Validation
from llamaplan.report.terminal.layout import BLANK, bullets, indented, line, section, table

_WORST_SHOWN = 5


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def validation_view(result: Validation) -> RenderableType:
    overall = result.classes[-1]
    method = "each held out" if result.cross_validated else "with the shipped constants"
    misses = sorted(
        (
            (error, test, s.id)
            for s in result.setups
            for test in ("pp", "tg")
            if (error := s.error(test)) and not s.caveat
        ),
        reverse=True,
    )
    worst = [(name, test, percent(error)) for error, test, name in misses[:_WORST_SHOWN]]
    return Group(
        line(
            f"Median machine, {method}: tg {percent(overall.tg)}, pp {percent(overall.pp)}", "bold"
        ),
        BLANK,
        _errors_table("class", result.classes),
        BLANK,
        _errors_table("backend", result.backends),
        BLANK,
        *(indented(line(text, "dim")) for text in _remarks(result)),
        section("Worst misses", table(("", "", ""), worst, left=2)) if worst else Group(),
        bullets("Warnings", result.warnings, "yellow"),
    )


def _errors_table(title: str, groups: list[ClassErrors]) -> RenderableType:
    rows = [
        (c.machine_class, str(c.machines), *map(percent, (c.tg, c.ceiling, c.pp, c.coverage)))
        for c in groups
    ]
    return table((title, "machines", "tg", "tg by bandwidth", "pp", "in 80% range"), rows)


def _remarks(result: Validation) -> Iterator[str]:
    yield "A machine's error is the mean of |predicted / measured - 1| over its setups."
    if flagged := sum(bool(setup.caveat) for setup in result.setups):
        yield f"Left out for a caveat: {counted(flagged, 'setup')}."
    if rankings := result.rankings:
        close = sum(ranking.is_close for ranking in rankings)
        yield (
            f"The setting that is predicted best is within 5% of the measured best in {close} "
            f"of {counted(len(rankings), 'comparison')}."
        )
