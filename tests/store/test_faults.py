"""A store that is full, read-only or partly damaged hides no answer."""

import sqlite3
from contextlib import closing
from functools import partial

import pytest
from layouts import PASTES

from llamaplan.cli.app import run
from llamaplan.store import Store

SERVER = ("--cpu", "EPYC 9554", "--ram", "384GB DDR5-4800 12ch", "--gpu", "none")
PLAN = ("plan", "qwen3-coder-30b-a3b:Q4_K_M", *SERVER)


@pytest.fixture
def imported(llamaplan):
    """The ids of its runs, newest first."""
    llamaplan("import", PASTES / "epyc-quants.txt", "--model", "qwen3-coder-30b-a3b", *SERVER)
    return [row["id"] for row in llamaplan("history")[1]["measurements"]]


@pytest.fixture(params=["query_only = 1", "max_page_count = 1"], ids=["read-only", "full"])
def unwritable(request, imported, home, monkeypatch):
    """By SQLite's own limits, since root may write anywhere."""

    def limited(connect, *arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute(f"PRAGMA {request.param}")
        return connection

    with closing(sqlite3.connect(home / "store.sqlite")) as db:
        db.execute("CREATE TABLE ballast (body)")  # so that no row fits in a page's spare room
        for table in ("results", "measurements", "searches"):
            db.execute(
                f"CREATE TRIGGER fill_{table} AFTER INSERT ON {table}"
                " BEGIN INSERT INTO ballast VALUES (zeroblob(100000)); END"
            )
    monkeypatch.setattr(sqlite3, "connect", partial(limited, sqlite3.connect))


def test_plans_and_comparisons_are_shown_unsaved(unwritable, llamaplan, capsys):
    for words in (PLAN, ("compare", *PLAN[1:])):
        status, answer = llamaplan(*words)
        assert (status, answer["id"], answer["warning_codes"][-1]) == (0, "", "not_saved")
        assert run(words) == 0
        printed = capsys.readouterr().out
        assert "This is not saved." in printed
        assert "Saved as" not in printed


def test_measurements_are_shown_unsaved(unwritable, llamaplan, engine_folder, tiny_gguf):
    tiny = (tiny_gguf, "--engine", engine_folder, "--prompt", "32", "--output", "8", "--depth", "0")
    status, sweep = llamaplan("bench", *tiny)
    assert (status, len(sweep["series"][0]["points"])) == (0, 2)
    status, tuning = llamaplan("tune", *tiny, "--ctx", "256", "--runs", "1", "--budget", "20s")
    assert (status, tuning["verified"]) == (0, True)
    assert [answer["warning_codes"].count("not_saved") for answer in (sweep, tuning)] == [1, 1]


@pytest.mark.parametrize(
    "damage",
    [
        "body = substr(body, 1, 99)",
        "body = '{}'",
        "body = '[]'",
        "body = CAST(x'7bff' AS TEXT)",
        "body = json_set(body, '$.run.points[0].tps', 0)",
        "model = 'gone'",
    ],
)
def test_a_damaged_run_is_named_left_out_and_can_be_deleted(damage, imported, llamaplan, home):
    broken, *whole = imported
    with closing(sqlite3.connect(home / "store.sqlite")) as db, db:
        db.execute(f"UPDATE measurements SET {damage} WHERE id = ?", (broken,))
    (_, history), (_, plan) = llamaplan("history"), llamaplan(*PLAN)
    assert [row["id"] for row in history["measurements"]] == whole
    assert plan["speed"][0]["tg"]["evidence"] == "calibrated"
    for answer in (history, plan):
        assert f"llamaplan history delete {broken}" in " ".join(answer["warnings"])
    assert llamaplan("history", "export")[1]["left_out"] == [broken]
    assert "damaged" in llamaplan("history", "show", broken)[1]["error"]["message"]
    assert llamaplan("history", "delete", broken)[1]["deleted"] == [broken]
    assert llamaplan("history")[1]["warnings"] == []


def test_a_damaged_result_is_named_and_spoils_no_other(llamaplan, home):
    first, second = (llamaplan(*PLAN)[1]["id"] for _ in range(2))
    with closing(sqlite3.connect(home / "store.sqlite")) as db, db:
        db.execute("UPDATE results SET body = '{' WHERE id = ?", (second,))
    assert f"{second} is damaged" in llamaplan("export")[1]["error"]["message"]
    assert [result.id for _, result in Store().results()] == [first]


def test_history_lists_the_newest_and_counts_the_rest(imported, llamaplan, capsys):
    history = llamaplan("history", "--limit", "2")[1]
    assert [row["id"] for row in history["measurements"]] == imported[:2]
    assert history["total"] == len(imported) > 2
    assert run(["history", "--limit", "2"]) == 0
    assert "the newest 2" in capsys.readouterr().out
