"""The predictor's cross-validated error on the corpus, with its chart and worst misses.

python benchmarks/accuracy.py [--refit]

--refit also fits the shipped constants anew, on the whole corpus.
"""

import json
import sys
from pathlib import Path

import altair as alt

from llamaplan.calibration.cases import case_of
from llamaplan.calibration.corpus_fit import cross_validate, fit_rates
from llamaplan.calibration.corpus_format import SHIPPED_CORPUS, SHIPPED_GAINS, read_reports
from llamaplan.calibration.gain_fit import (
    called_rightly,
    fit_draft_rates,
    held_out_gains,
    median_error,
)
from llamaplan.cost.constants import FITTED_FILE
from llamaplan.report.terminal.validation_view import percent

CHART = Path(__file__).parent.parent / "docs" / "images" / "accuracy.png"


def panel(validation, test, domain):
    values = [
        {"measured": point.tps, "predicted": point.predicted, "machine": setup.machine_class}
        for setup in validation.setups
        for point in setup.points
        if point.test == test
    ]
    scale, axis = alt.Scale(type="log", domain=domain), alt.Axis(tickCount=4)
    x = alt.X("measured:Q", scale=scale, axis=axis, title="measured, t/s")
    y = alt.Y("predicted:Q", scale=scale, axis=axis, title="predicted, t/s")
    dots = (
        alt.Chart(alt.Data(values=values))
        .mark_circle(opacity=0.7)
        .encode(x, y, alt.Color("machine:N"))
    )
    exact = alt.Data(values=[{"measured": tps, "predicted": tps} for tps in domain])
    diagonal = alt.Chart(exact).mark_line(color="gray", strokeWidth=1).encode(x, y)
    return (diagonal + dots).properties(
        title=f"{test}, each machine held out", width=300, height=300
    )


def print_gains(gains):
    print("\n| Speculation | Reported gain | Predicted |\n|---|---|---|")
    for gain in gains:
        print(f"| `{gain.id}` | {gain.reported:.2f} | {gain.predicted:.2f} |")
    right = called_rightly(gains)
    print(f"Median error {median_error(gains):.0%}; {sum(right)} of {len(right)} called rightly.")


def main():
    rows = [(report, case_of(report)) for report in read_reports(SHIPPED_CORPUS)]
    validation, spread = cross_validate(rows)
    gain_rows = [(report, case_of(report)) for report in read_reports(SHIPPED_GAINS)]
    rates = fit_draft_rates(gain_rows, fit_rates(rows))
    if "--refit" in sys.argv:
        fitted = {
            "version": 1,
            "rates": {name: float(f"{value:.4g}") for name, value in rates.items()},
            "spread": {test: round(width, 3) for test, width in spread.items()},
        }
        FITTED_FILE.write_text(json.dumps(fitted, indent=1) + "\n")
    print(
        "| Machines | Setups | tg | tg by the bandwidth equation | pp | Inside the 80% interval |"
    )
    print("|---|---|---|---|---|---|")
    for c in validation.classes:
        figures = " | ".join(map(percent, (c.tg, c.ceiling, c.pp, c.coverage)))
        print(f"| {c.machine_class} | {c.setups} | {figures} |")
    misses = [(s.error(test) or 0, test, s.id) for s in validation.setups for test in ("pp", "tg")]
    print("\n| Setup | Test | Error |\n|---|---|---|")
    for error, test, name in sorted(misses, reverse=True)[:8]:
        print(f"| `{name}` | {test} | {error:.0%} |")
    print_gains(held_out_gains(gain_rows, rates))
    chart = panel(validation, "tg", [1, 400]) | panel(validation, "pp", [3, 10000])
    chart.save(CHART, scale_factor=1.5)


if __name__ == "__main__":
    main()
