"""The predictor's errors in the terminal."""

from rich.console import Group, RenderableType

from llamaplan.calibration.validation import Validation
from llamaplan.report.terminal.layout import BLANK, bullets, indented, line, section, table

_WORST_SHOWN = 5


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def validation_view(result: Validation) -> RenderableType:
    overall = result.classes[-1]
    method = (
        "cross-validated by machine" if result.cross_validated else "with the shipped constants"
    )
    rows = [
        (c.machine_class, str(c.setups), *map(percent, (c.tg, c.ceiling, c.pp, c.coverage)))
        for c in result.classes
    ]
    misses = sorted(
        (
            (error, test, s.id)
            for s in result.setups
            for test in ("pp", "tg")
            if (error := s.error(test))
        ),
        reverse=True,
    )
    worst = [(name, test, percent(error)) for error, test, name in misses[:_WORST_SHOWN]]
    return Group(
        line(f"Median error, {method}: tg {percent(overall.tg)}, pp {percent(overall.pp)}", "bold"),
        BLANK,
        table(("machines", "setups", "tg", "tg by bandwidth", "pp", "in 80% range"), rows),
        indented(line("A setup's error is the mean of |predicted / measured - 1|.", "dim")),
        section("Worst misses", table(("", "", ""), worst, left=2)) if worst else Group(),
        bullets("Warnings", result.warnings, "yellow"),
    )
