"""An engine is the same one, whether its folder or a text names it."""

from dataclasses import replace
from pathlib import Path

import pytest
from layouts import layout_of, machine_with

from llamaplan import import_results, list_measurements, predict, render_report, save_result
from llamaplan.cost import Timing, shipped
from llamaplan.dialects import named_build
from llamaplan.domain import ModelInfo, Point, Probe, Run, Series, Sweep
from llamaplan.workflows.support.measuring import record
from llamaplan.workflows.support.predictors import predictor_on

MODEL, MACHINE, PROBE = "gpt-oss-20b:MXFP4", machine_with(), Probe("tg", 128)
REAL = replace(named_build("llama.cpp@9222"), commit="3c585b3", folder=Path("bin"))
LAYOUT = layout_of(MODEL, "-c 4096 -t 8", MACHINE, "llama.cpp@9222")
TPS = 0.8 * PROBE.tokens / Timing(LAYOUT, shipped().rates).seconds(PROBE)
TABLE = f"| test | t/s |\n|---|---|\n| tg128 | {TPS:.2f} |\n\n"


@pytest.mark.parametrize(
    ("footer", "counts"),
    [
        ("build: 3c585b3aa (9222)", True),
        ("build: 3c585b3 (1)", True),
        ("", True),
        ("build: 0123abc (9518)", False),
    ],
)
def test_a_table_without_the_engine_option_counts_for_its_engine_once(footer, counts):
    import_results(TABLE + footer, model=MODEL, machine=MACHINE)
    assert predictor_on(MACHINE, REAL).runs == counts
    assert not import_results(TABLE + footer, model=MODEL, machine=MACHINE, engine=REAL).added
    assert predictor_on(MACHINE, replace(REAL, family="ik_llama.cpp", dialect="ik")).runs == 0


def test_our_own_report_adds_nothing_to_the_runs_behind_it():
    layout = replace(LAYOUT, setup=replace(LAYOUT.setup, build=REAL))
    rounds = (0.9 * TPS, 1.1 * TPS)
    for tps in rounds:
        record(layout, Run("ok", (Point(PROBE, tps, (tps,)),)), "bench", stand_in=False)
    command, mean = ("llama-server", "-m", "m.gguf", "-t", "8"), Point(PROBE, TPS, rounds)
    series = Series(
        "-t 8", ModelInfo.of(layout.setup.model), layout.settings, command, "ok", (mean,)
    )
    report = render_report(save_result(Sweep(MACHINE, REAL, (series,), 2)))
    assert import_results(report).already_stored
    assert len(list_measurements()) == 2
    named = predict(MODEL, machine=MACHINE, engine="llama.cpp@9222")
    assert named.speed[0].tg.evidence == "calibrated"
    assert predictor_on(MACHINE, replace(REAL, cpu_features=("SSE3",))).runs == 0
