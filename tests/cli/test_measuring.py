"""bench, rehearse and calibrate on real engines."""

import errno
import os
import shutil
from collections import namedtuple

import pytest

from llamaplan import Experiment, bench, list_measurements, load_model, rehearse
from llamaplan.basics.files import cache_folder
from llamaplan.cli.app import run
from llamaplan.domain import Probe
from llamaplan.importing import read_results
from llamaplan.model import synthetic_model, write_stand_in
from llamaplan.report.figures import speed
from llamaplan.workflows import rehearse as rehearsing

SHORT = ("--prompt", "32", "--output", "4")


def test_a_depth_sweep_has_sweep_benchs_columns(any_engine, tiny_gguf, capsys):
    assert (
        run(["bench", str(tiny_gguf), "--engine", str(any_engine), *SHORT, "--depth", "0,256"]) == 0
    )
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["PP", "TG", "N_KV", "T_PP", "s", "S_PP", "t/s", "T_TG", "s", "S_TG", "t/s"] in rows
    assert [row[2] for row in rows if row[:2] == ["32", "4"]] == ["0", "256"]


def test_users_are_shown_each_and_in_all_and_survive_a_report(any_engine, tiny_gguf, capsys):
    users = ("--users", "1,3", "--ctx", "1k", "--repetitions", "1", "--", "-t", "1")
    assert run(["bench", str(tiny_gguf), "--engine", str(any_engine), *SHORT, *users]) == 0
    text = capsys.readouterr().out
    assert text.startswith("Measured in llama-server")
    (stored,) = list_measurements()
    probes = [Probe("pp", 32), Probe("tg", 4), Probe("tg", 4, 0, 3)]
    assert [point.probe for point in stored.run.points] == probes
    assert (stored.settings.slots, stored.settings.context) == (3, 3072)
    tps = stored.run.points[-1].tps
    assert ["tg4,", "3", "users", speed(tps), speed(3 * tps)] in map(str.split, text.splitlines())

    assert run(["report", "--format", "markdown"]) == 0
    report = capsys.readouterr().out
    assert f"3 users at {speed(tps)} t/s each ({speed(3 * tps)} in all)" in report
    (series,) = read_results(report).series
    assert [point.probe for point in series.points] == probes
    assert series.points[-1].tps == pytest.approx(tps, abs=0.01)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        *((f"--users {bad}", "from 1 to 256") for bad in ("0", "257", "1.5", "two", ",")),
        ("--users 2 --output 0", "Give --output"),
        ("--users 4 -- -np 2", "too few slots for 4 users"),
        ("--users 256 --ctx 1m", "Give fewer users"),
    ],
)
def test_users_that_cannot_be_measured_are_refused(
    llamaplan, engine_folder, tiny_gguf, words, cause
):
    status, result = llamaplan("bench", tiny_gguf, "--engine", engine_folder, *words.split())
    assert (status, cause in result["error"]["message"]) == (2, True)


def test_a_grid_takes_turns_and_measures_what_it_says(llamaplan, engine_folder, tiny_gguf):
    grid = ("--grid", "fa=on,off", "--grid", "ub=4096", "--repetitions", 2)
    _, result = llamaplan("bench", tiny_gguf, "--engine", engine_folder, *SHORT, *grid)
    assert [series["label"] for series in result["series"]] == [
        "-fa on -ub 4096",
        "-fa off -ub 4096",
    ]
    assert all(len(p["samples"]) == 2 for series in result["series"] for p in series["points"])
    assert [m.settings.flash_attention for m in list_measurements()] == [True, False, False, True]
    assert "-ub 4096 is measured as -ub 32" in result["warnings"][0]


def test_quants_are_set_against_the_first_and_a_failure_is_a_row(
    engine_folder, tiny_gguf, tmp_path
):
    other = write_stand_in(synthetic_model(quant="Q4_0"), tmp_path / "q4.gguf", filled=True)
    experiment = Experiment((0,), (4,), grid={"-ctv": ["f16", "q8_0"]}, repetitions=1)
    result = bench([tiny_gguf, other], "-fa off", experiment=experiment, engine=engine_folder)
    assert [series.outcome for series in result.series] == ["ok", "rejected_flag"] * 2
    assert result.series[2].model.size_bytes < result.series[0].model.size_bytes


def test_a_grid_over_a_flag_that_the_bench_lacks_is_refused(llamaplan, engine_folder, tiny_gguf):
    status, result = llamaplan("bench", tiny_gguf, "--engine", engine_folder, "--grid", "temp=0,1")
    assert (status, "would measure nothing" in result["error"]["message"]) == (2, True)


@pytest.fixture
def header_only(tmp_path):
    model = synthetic_model(blocks=40)
    path = write_stand_in(model, tmp_path / "header.gguf", filled=False)
    os.truncate(path, path.stat().st_size - model.size_bytes)
    return path


def test_a_rehearsal_scales_a_slice_up_and_cleans_up(llamaplan, any_engine, header_only):
    status, result = llamaplan(
        "rehearse", header_only, "--engine", any_engine, *SHORT, "--depth", "0,64"
    )
    assert (status, result["evidence"], result["fits"]) == (0, "rehearsed", True)
    assert "12 of 40 blocks" in result["notes"][0]
    (measured,) = list_measurements()
    slice_tps = next(
        p.tps for p in measured.run.points if (p.probe.test, p.probe.depth) == ("tg", 0)
    )
    assert 0.15 < result["speed"][0]["tg"]["tps"] / slice_tps < 0.6
    assert not (cache_folder() / "scratch").exists()


def test_a_rehearsal_says_when_the_whole_would_not_fit(llamaplan, engine_folder, header_only):
    _, result = llamaplan(
        "rehearse", header_only, "--engine", engine_folder, *SHORT, "--depth", 0, "--ctx", "16m"
    )
    assert (result["fits"], result["evidence"]) == (False, "rehearsed")
    assert "CPU-only placement" in result["warnings"][0]


def test_ctrl_c_and_a_full_disk_leave_no_slice(llamaplan, engine_folder, header_only, monkeypatch):
    def failing(error):
        def measure(*arguments):
            assert list((cache_folder() / "scratch").glob("*.gguf"))
            raise error

        return measure

    monkeypatch.setattr(rehearsing, "_measure", failing(KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        rehearse(load_model(header_only), engine=engine_folder)
    monkeypatch.setattr(
        rehearsing, "_measure", failing(OSError(errno.ENOSPC, "No space left on device"))
    )
    assert (
        "No space left"
        in llamaplan("rehearse", header_only, "--engine", engine_folder)[1]["error"]["message"]
    )
    assert not (cache_folder() / "scratch").exists()
    monkeypatch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(1000))
    assert (
        "larger disk"
        in llamaplan("rehearse", header_only, "--engine", engine_folder)[1]["error"]["message"]
    )


def test_calibration_is_used_from_then_on(llamaplan, any_engine, tiny_gguf, monkeypatch):
    def small_model(machine, type_name):
        return synthetic_model(quant=type_name)

    monkeypatch.setattr("llamaplan.calibration.experiments._wide_model", small_model)
    status, result = llamaplan("calibrate", "--engine", any_engine, "--budget", "12s")
    assert (status, len(result["readings"]) >= 4) == (0, True)
    assert llamaplan("plan", tiny_gguf, "--engine", any_engine)[1]["evidence"] == "calibrated"
    assert llamaplan("plan", tiny_gguf, "--engine", "llama.cpp@8000")[1]["evidence"] == "predicted"
