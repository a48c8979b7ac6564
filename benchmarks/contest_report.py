"""A contest's table and chart: how far from the optimum each player is, run by run."""

from pathlib import Path

import altair as alt
import numpy as np
from contest_players import RIVAL_RUNS

IMAGES = Path(__file__).parent.parent / "docs" / "images"
_SHOWN_RUNS = (5, 15, 30, 100)


def regrets(rankings, true_cost, optimum):
    """After each run, for the best-ranked setting that would load at the full context: the
    server check passes over the others. A search that has stopped keeps its last answer."""
    costs = [
        next((c for c in map(true_cost, ranking) if c < np.inf), np.inf) for ranking in rankings
    ]
    return (np.array(costs + costs[-1:] * RIVAL_RUNS)[:RIVAL_RUNS] / optimum - 1).tolist()


def publish(curves, title, image_name):
    print(f"\n{title}: median distance from the optimum (share of searches within 3%)\n")
    print("| Search | " + " | ".join(f"Run {n}" for n in _SHOWN_RUNS) + " |")
    print("|---" * (len(_SHOWN_RUNS) + 1) + "|")
    rows = []
    for name, searches in curves.items():
        table = np.array(searches)
        medians = np.median(table, axis=0)
        cells = (
            f"{medians[n - 1]:.1%} ({(table[:, n - 1] <= 0.03).mean():.0%})" for n in _SHOWN_RUNS
        )
        print(f"| {name} | " + " | ".join(cells) + " |")
        rows += [
            {"search": name, "run": n + 1, "percent": 100 * m}
            for n, m in enumerate(medians)
            if m < np.inf
        ]
    chart = (
        alt.Chart(alt.Data(values=rows), title=title, width=520, height=280)
        .mark_line(interpolate="step-after", clip=True)
        .encode(
            alt.X("run:Q", title="runs", scale=alt.Scale(type="log")),
            alt.Y("percent:Q", title="best so far, % slower than the optimum (median)"),
            alt.Color("search:N", sort=list(curves), title=None),
        )
    )
    chart.save(IMAGES / image_name, scale_factor=1.5)
