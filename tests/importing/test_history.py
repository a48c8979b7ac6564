import csv
import io
import json
from dataclasses import replace
from pathlib import Path

import pytest

from llamaplan.calibration.cases import case_of
from llamaplan.calibration.corpus_format import read_reports
from llamaplan.cli.app import run
from llamaplan.cost import Setup, resolve
from llamaplan.domain import InputError, ModelInfo, Run, Settings
from llamaplan.machine import describe_machine, machine_key
from llamaplan.model import synthetic_model
from llamaplan.store import Store
from llamaplan.workflows.history import delete_measurements, export_measurements, list_measurements
from llamaplan.workflows.import_results import import_results

GLM_DEPTHS = Path(__file__).parents[1] / "data" / "pastes" / "glm-depths.txt"
XEON = describe_machine(cpu="Xeon w9-3495X", ram="512GB DDR5-6000 8ch", gpus=["RTX PRO 6000"])


@pytest.fixture
def sweep():
    return import_results(GLM_DEPTHS, model="glm-4.7", machine=XEON).added[0]


@pytest.fixture
def failed(sweep):
    model = replace(synthetic_model(), name="=[red]SUM(A1)\x1b[2J")
    measurement = replace(
        sweep,
        id="",
        model=ModelInfo.of(model),
        settings=Settings(threads=4, extra=("--api-key", "secret")),
        run=Run("out_of_memory", message="no room"),
    )
    return Store().add_measurement(measurement, model)


def test_jsonl_is_a_corpus_of_the_same_setups(sweep, failed, tmp_path):
    text, left_out = export_measurements()
    (tmp_path / "runs.jsonl").write_text(text)
    (report,) = read_reports(tmp_path / "runs.jsonl")
    case = case_of(report)
    model = Store().measurements()[-1][1]
    own = resolve(Setup(model, XEON, sweep.build), sweep.settings)
    assert (left_out, case.warnings) == ([failed.id], ())
    assert case.probes == tuple(point.probe for point in sweep.run.points)
    assert case.layout.placement.tensor_places == own.placement.tensor_places
    assert machine_key(case.layout.setup.machine) == machine_key(XEON)


def test_csv_holds_every_run_and_no_formula_or_key(failed):
    text, left_out = export_measurements(file_format="csv")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert (len(rows), left_out, rows[0]["tps"]) == (33, [], "587.57")
    assert rows[-1]["outcome"] == "out_of_memory"
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row.values())
    assert "secret" not in text and "\x1b" not in text


def test_deleting_is_all_or_none(sweep, failed):
    for ids in ([sweep.id, "nonesuch"], []):
        with pytest.raises(InputError, match="llamaplan history"):
            delete_measurements(ids)
    assert len(list_measurements()) == 2
    delete_measurements([sweep.id.upper()])
    assert list_measurements() == [failed]


def test_the_command_line(sweep, failed, capsys, tmp_path):
    def shown(*words):
        assert run(["history", *words]) == 0
        return capsys.readouterr().out

    listed = shown()
    assert listed == shown("list") and listed.startswith("2 measurements stored.")
    assert "=[red]SUM" in listed and "\x1b" not in listed
    assert max(map(len, listed.split("\n"))) <= 80
    assert shown("show", sweep.id).startswith("glm-4.7:IQ3_KS: pp 187-588 t/s, tg 5.7-20.4 t/s")
    assert "no room" in shown("show", failed.id)
    assert len(json.loads(shown("show", sweep.id, "--json"))["points"]) == 32
    assert json.loads(shown("export", sweep.id))["shape"] == "GLM-4.7"
    shown("export", "-o", str(tmp_path / "runs.csv"))
    assert (tmp_path / "runs.csv").read_text().startswith("id,created,")
    assert json.loads(shown("delete", failed.id, "--json")) == {"schema": 1, "deleted": [failed.id]}
    assert [m["id"] for m in json.loads(shown("--json"))["measurements"]] == [sweep.id]
