"""Warnings' codes, secrets, the log and the progress bar."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest
from layouts import layout_of, machine_with
from marks import needs_posix

import llamaplan as library
from llamaplan.cli.app import run
from llamaplan.domain import Point, Probe, Run
from llamaplan.report.json.results import point_json
from llamaplan.workflows.support.measuring import record

OVERFULL = ("predict", "gpt-oss-120b", "--gpu", "RTX 3060", "--ram", "96GB")


def test_warnings_have_codes_which_the_store_keeps(llamaplan):
    _, answer = llamaplan(*OVERFULL, "--", "-ngl", "99", "-c", "4096", "-ot", "nothing=CPU")
    coded = dict(zip(answer["warning_codes"], answer["warnings"], strict=True))
    assert coded["gpu_overfull"].startswith("CUDA0 is overfull by")
    assert "-ot 'nothing' matches no tensor" in coded["rule_matches_nothing"]
    stored = library.to_json(library.load_result(answer["id"]))
    assert stored["warning_codes"] == answer["warning_codes"]


def test_a_points_deviation_has_both_its_names(llamaplan):
    point = Point(Probe("tg", 8), 10.0, (9.0, 10.0, 11.0))
    record(
        layout_of("gpt-oss-20b", "", machine_with()), Run("ok", (point,)), "bench", stand_in=False
    )
    for shown in (llamaplan("history")[1]["measurements"][0]["points"][0], point_json(point)):
        assert (shown["sd"], shown["sd_tps"]) == (1.0, 1.0)


@pytest.mark.parametrize(
    "secret",
    [
        {"extra": ("--api_key", "hush-hush")},
        {"extra": ("--api-key=hush-hush",)},
        {"extra": ("--hf_token", "hush-hush")},
        {"extra": ("-mu", "https://me:hush-hush@example.org/m.gguf")},
        {"environment": (("MY_AUTH", "hush-hush"),)},
        {"environment": (("db_pass", "hush-hush"),)},
    ],
)
def test_the_history_and_reports_hide_the_same_secrets(secret, llamaplan):
    layout = layout_of("gpt-oss-20b", "-t 7", machine_with())
    layout = replace(layout, settings=replace(layout.settings, **secret))
    record(layout, Run("ok", (Point(Probe("tg", 8), 10.0),)), "bench", stand_in=False)
    variables = " ".join("=".join(pair) for pair in secret.get("environment", ()))
    command = f"{variables} llama-server -t 7 {' '.join(secret.get('extra', ()))}"
    predicted = library.predict("gpt-oss-20b", command=command, machine=machine_with())
    assert "hush-hush" in repr(predicted)
    for text in (
        library.render_report(predicted),
        library.export_measurements()[0],
        library.export_measurements(file_format="csv")[0],
        " ".join(llamaplan("history")[1]["measurements"][0]["flags"]),
    ):
        assert "-t 7" in text
        assert "hush" not in text


def test_verbose_logs_each_engine_command_to_stderr_alone(engine_folder, tiny_gguf, capsys):
    words = ["bench", str(tiny_gguf), "--engine", str(engine_folder), "--prompt", "16"]
    assert run(["--verbose", *words]) == 0
    out, err = capsys.readouterr()
    assert "llama-bench -m" in err
    assert "llama-bench -m" not in out
    assert run(words) == 0
    assert "llama-bench -m" not in capsys.readouterr().err


def test_verbose_as_another_options_value_stays_that(llamaplan):
    assert llamaplan(*OVERFULL, "--command", "--verbose")[1]["command"][-1] == "--verbose"


@needs_posix
def test_a_terminal_gets_a_bar_whose_text_is_never_markup():
    code = """
from llamaplan.basics.progress import Update
from llamaplan.cli.output import progress_on_stderr
with progress_on_stderr() as progress:
    progress(Update("Hashing [red]a[/b]", 0.5, 90))
    progress(Update("A [/] line that stays", lasting=True))
"""
    ours, theirs = os.openpty()
    with os.fdopen(ours, "rb", buffering=0) as terminal, os.fdopen(theirs, "wb") as stderr:
        variables = os.environ | {"TERM": "xterm", "PYTHONUTF8": "1"}
        subprocess.run([sys.executable, "-c", code], stderr=stderr, env=variables, check=True)
        shown = terminal.read(2**16).decode()
    assert all(
        text in shown for text in ("━", "Hashing [red]a[/b] (90 s left)", "A [/] line that stays")
    )
