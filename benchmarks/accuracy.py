"""The predictor's cross-validated error on the corpus, with its chart and worst misses.

python benchmarks/accuracy.py [--refit]

--refit also fits the shipped constants anew, on the whole corpus.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import json
import sys
from pathlib import Path

import altair as alt

from llamaplan.calibration.cases import case_of
from llamaplan.calibration.corpus_fit import fit_rates, machines_by_kind
from llamaplan.calibration.corpus_format import CORPUS_2026, read_reports, shipped_reports
from llamaplan.calibration.cross_validation import cross_validate
from llamaplan.calibration.gain_fit import (
    called_rightly,
    held_out_gains,
    median_error,
    with_baselines,
)
from llamaplan.calibration.one_run import after_one_run
from llamaplan.calibration.validation import errors_of
from llamaplan.cost.constants import FITTED_FILE
from llamaplan.report.terminal.validation_view import percent

CHART = Path(__file__).parent.parent / "docs" / "images" / "accuracy.png"


def panel(validation, test, domain):
    values = [
        {"measured": point.tps, "predicted": point.predicted, "machine": setup.machine_class}
        for setup in validation.setups
        for point in setup.points
        if point.test == test and not setup.caveat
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


def print_errors(validation):
    newer = {report.id for report in read_reports(CORPUS_2026)}
    *classes, overall = validation.classes
    of_2026 = errors_of("2026 alone", [s for s in validation.setups if s.id in newer])
    print("\n| | Machines | tg | tg by the bandwidth equation | pp | Inside the 80% interval |")
    print("|---|---|---|---|---|---|")
    for c in (overall, of_2026, *classes, *validation.backends):
        figures = " | ".join(map(percent, (c.tg, c.ceiling, c.pp, c.coverage)))
        print(f"| {c.machine_class} | {c.machines} | {figures} |")
    print(f"To a decimal: tg {overall.tg:.1%}, pp {overall.pp:.1%}.")


def print_misses(validation):
    worst = {}
    for setup in (setup for setup in validation.setups if not setup.caveat):
        for test in ("pp", "tg"):
            miss = (setup.error(test) or 0, test, setup.id)
            worst[setup.machine_id] = max(worst.get(setup.machine_id, miss), miss)
    print("\n| Setup | Test | Error |\n|---|---|---|")
    for error, test, name in sorted(worst.values(), reverse=True)[:8]:
        print(f"| `{name}` | {test} | {error:.0%} |")
    rankings = validation.rankings
    far = [f"{r.grid} {r.test} {r.loss:.0%}" for r in rankings if not r.is_close]
    print(f"\nThe predicted best is within 5% in {len(rankings) - len(far)} of {len(rankings)}.")
    print(f"It is not in: {', '.join(far)}.")


def print_one_run(folds):
    print("\n| | Machines | Before | Scaled by the run's ratio | Calibrated |")
    print("|---|---|---|---|---|")
    for test, (machines, errors) in after_one_run(folds).items():
        print(f"| {test} | {machines} | {' | '.join(f'{error:.1%}' for error in errors)} |")


def main():
    rows = [(report, case_of(report)) for report in shipped_reports()]
    folds, rates = cross_validate(rows), fit_rates(rows)
    if "--refit" in sys.argv:
        fitted = {
            "version": 1,
            "rates": {name: float(f"{value:.4g}") for name, value in rates.items()},
            "spread": {test: round(width, 3) for test, width in folds.spread.items()},
            "machines": machines_by_kind(rows, rates),
        }
        FITTED_FILE.write_text(json.dumps(fitted, indent=1) + "\n")
    validation = folds.validation()
    print_errors(validation)
    print_misses(validation)
    print_gains(held_out_gains(with_baselines(rows), rates))
    print_one_run(folds)
    chart = panel(validation, "tg", [0.2, 500]) | panel(validation, "pp", [3, 15000])
    chart.save(CHART, scale_factor=1.5)


if __name__ == "__main__":
    main()
