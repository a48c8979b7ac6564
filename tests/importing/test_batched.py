"""llama-batched-bench: real output, whose speeds are totals over B sequences."""

import csv
import io
import json
from pathlib import Path

import pytest

from llamaplan import export_measurements, import_results
from llamaplan.cli.app import run
from llamaplan.domain import InputError, Probe
from llamaplan.importing import read_results
from llamaplan.machine import describe_machine

PASTES = Path(__file__).parents[1] / "data" / "pastes"
TABLE = (PASTES / "new-batched.md").read_text("utf-8")
# The table is of a tiny model, so its speeds are possible only for a small one on a fast machine.
FAST = describe_machine(cpu="EPYC 9554", ram="192GB DDR5-4800 12ch", gpus=["none"])
SMALL_MOE = "granite-3.1-1b-a400m:Q8_0"
PROBES = [probe for n in (1, 2, 4) for probe in (Probe("pp", 64, 0, n), Probe("tg", 16, 64, n))]


def paste(name):
    return (PASTES / name).read_text("utf-8")


def only_rows(text):
    return "\n".join(line for line in text.splitlines() if line.startswith("|"))


@pytest.mark.parametrize("name", ["new-batched.md", "new-batched.jsonl"])
def test_a_row_is_so_many_sequences_that_generate_after_their_prompts(name):
    reading = read_results(paste(name))
    (series,) = reading.series
    assert [point.probe for point in series.points] == PROBES
    assert all(f"{point.total_tps:.2f}"[:-1] in paste(name) for point in series.points)
    settings = series.settings
    assert (settings.context, settings.slots, settings.ubatch, settings.threads) == (1024, 4, 64, 1)
    assert (settings.extra, settings.fit, series.build.family) == ((), False, None)
    assert (reading.skipped, reading.notes) == ((), ())


def test_iks_log_tells_its_engine():
    reading = read_results(paste("ik-batched.log"))
    (series,) = reading.series
    assert [point.probe for point in series.points] == PROBES
    assert (series.build.family, series.settings.slots) == ("ik_llama.cpp", 4)


def test_a_bare_table_gets_the_context_that_its_rows_need():
    (series,) = read_results(only_rows(TABLE)).series
    assert series.points[-1].tps == pytest.approx(1882.35 / 4)
    assert (series.settings.context, series.settings.slots) == (320, 4)


def test_a_sequence_longer_than_its_share_shows_a_shared_cache():
    text = TABLE.replace("|    64 |     16 |    1 |     80", "|   512 |     16 |    1 |    528")
    assert [read_results(t).series[0].settings.unified_kv for t in (TABLE, text)] == [None, True]


@pytest.mark.parametrize(
    ("text", "flag"),
    [
        (paste("new-batched-shared.md"), "-pps"),
        (only_rows(paste("new-batched-shared.md")), "-pps"),
        (paste("new-batched.jsonl").replace('shared": 0', 'shared": 1'), "-pps"),
        (paste("new-batched-separate.md").partition("\n")[2], "-tgs"),
        (paste("new-batched.jsonl").replace("-npp", "-tgs -npp"), "-tgs"),
    ],
    ids=["shared", "shared, bare", "shared, jsonl", "in turn, by header", "in turn, by command"],
)
def test_sequences_that_are_not_like_users_are_left_out(text, flag):
    reading = read_results(text)
    assert [point.probe for point in reading.series[0].points] == PROBES[:2]
    assert [flag in row.cause for row in reading.skipped] == [True, True]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("|    B |", "|    X |", "lacks batched-bench's column B"), ("|    4 |", "|  999 |", "999")],
)
def test_totals_of_an_unknown_or_impossible_number_are_left_out(old, new, cause):
    reading = read_results(TABLE.replace(old, new))
    assert cause in reading.skipped[-1].cause
    assert all(p.probe in PROBES[:4] for series in reading.series for p in series.points)


def test_a_table_takes_the_model_of_llama_benchs_under_its_heading():
    def section(model):
        bench = f"| model | test | t/s |\n|---|---|---|\n| {model} | tg32 | 20.00 |"
        return f"## Results\n{only_rows(TABLE)}\n\n{bench}\n"

    models = ["qwen2 7B Q8_0", "gemma3 4B Q4_0"]
    text = "".join(map(section, models))
    batched = [s for s in read_results(text).series if s.tool == "batched-bench"]
    assert [series.model.description for series in batched] == models
    unsure = read_results(text.replace("## ", ""))
    assert {series.tool for series in unsure.series} == {"bench"}
    assert "several models" in unsure.skipped[0].cause


def test_the_history_keeps_the_users_each_ones_speed_and_the_total(capsys):
    (stored,) = import_results(TABLE, model=SMALL_MOE, machine=FAST).added
    assert stored.build.family == "llama.cpp"
    fewer = TABLE[: TABLE.rindex("|    64 |")]
    assert not import_results(fewer, model=SMALL_MOE, machine=FAST).added

    last = {"test": "tg", "n": 16, "depth": 64, "tps": 1882.35, "parallel": 4}
    assert json.loads(export_measurements()[0])["points"][-1] == last
    *_, row = csv.DictReader(io.StringIO(export_measurements(file_format="csv")[0]))
    assert (row["users"], row["tps"], row["total_tps"]) == ("4", "470.5875", "1882.35")
    assert (run(["history"]), run(["history", "show", stored.id])) == (0, 0)
    text = capsys.readouterr().out
    rows = [line.split() for line in text.splitlines()]
    assert ["4", "718", "471", "1,882"] in rows
    assert ["tg", "16", "64", "470.59", "4", "1882.35"] in rows
    assert "pp 2,386 t/s, tg 662 t/s" in text


def test_iks_one_token_tells_nothing_of_experts_read_together():
    def imported(model, text=TABLE):
        return import_results(text, model=model, machine=FAST, engine="ik_llama.cpp")

    moe, dense = imported(SMALL_MOE), imported("qwen3.5-0.8b:Q8_0")
    assert [point.probe for point in moe.added[0].run.points] == [Probe("tg", 16, 64)]
    assert "repeats one token" in moe.skipped[0].cause
    assert {point.probe for point in dense.added[0].run.points} == set(PROBES)
    with pytest.raises(InputError, match="repeats one token"):
        imported(SMALL_MOE, TABLE.replace("|    1 |", "|    8 |"))
