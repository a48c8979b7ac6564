import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from layouts import machine_with

import llamaplan
from llamaplan.store import Store

VERSION_1 = Path(__file__).parent.parent / "data" / "store-version-1.sql"


def test_a_store_of_version_1_opens_whole(home):
    home.mkdir()
    with closing(sqlite3.connect(home / "store.sqlite")) as db:
        db.executescript(VERSION_1.read_text("utf-8"))
    results = {type(result).__name__: result for _, result in Store().results()}
    assert results.keys() == {"Prediction", "Tuning", "Sweep", "Comparison"}
    assert results["Prediction"].model.label == "gpt-oss-20b:MXFP4"
    assert results["Tuning"].verified
    assert len(Store().search_runs(results["Tuning"].id)) > results["Tuning"].runs
    assert all(llamaplan.render_report(result, hashing=False) for result in results.values())
    stored = Store().measurements()
    assert {measurement.source for measurement, _ in stored} == {"tune", "bench", "import"}
    measurement, model = next(pair for pair in stored if pair[0].source == "import")
    assert measurement.run.points[0].tps == 43.44
    assert (
        llamaplan.predict(model, machine=measurement.machine).speed[0].tg.evidence == "calibrated"
    )


def test_a_newer_store_is_refused_untouched(home):
    home.mkdir()
    with closing(sqlite3.connect(home / "store.sqlite")) as db:
        db.execute("PRAGMA user_version = 2")
    before = (home / "store.sqlite").read_bytes()
    with pytest.raises(llamaplan.InputError, match=r"version 2.*Upgrade llamaplan"):
        llamaplan.plan("gpt-oss-20b", machine=machine_with())
    assert (home / "store.sqlite").read_bytes() == before


def test_a_damaged_store_is_named_and_kept(home):
    home.mkdir()
    (home / "store.sqlite").write_text("not a database" * 100)
    with pytest.raises(llamaplan.InputError, match="move the file aside"):
        llamaplan.load_result()
    assert (home / "store.sqlite").read_text().startswith("not a database")


def test_writers_at_once_lose_nothing_and_results_come_back_equal():
    result = llamaplan.plan("gpt-oss-120b", machine=machine_with("RTX 3090"))
    with ThreadPoolExecutor(4) as pool:
        saved = list(pool.map(llamaplan.save_result, [result] * 12))
    assert [llamaplan.load_result(one.id) for one in saved] == saved
    assert len(Store().results()) == 12
