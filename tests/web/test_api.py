import json
import shlex
from dataclasses import replace

import pytest
from web.browsing import THREADRIPPER

from llamaplan.domain import Workload
from llamaplan.machine import describe_machine
from llamaplan.report.json.results import to_json
from llamaplan.store import Store
from llamaplan.workflows.plan import plan

ON_RIG = {"model": "qwen3-30b-a3b", "quant": "Q4_K_M", "machine": "<b>rig"}


def ask(api, question):
    response = api.post("answer", json=question)
    assert response.status_code == 200, response.text
    return response.json()


def test_an_answer_is_the_librarys_plan(api):
    found = ask(api, THREADRIPPER | {"ctx": "64k", "depth": 5000})["prediction"]
    machine = describe_machine(
        cpu=THREADRIPPER["cpu"], ram=THREADRIPPER["ram"], gpus=[THREADRIPPER["gpu"]]
    )
    workload = Workload(context=65536, depths=(5000,))
    planned = plan("qwen3-coder-480b-a35b:IQ4_XS", machine=machine, workload=workload)
    assert json.loads(json.dumps(to_json(planned))).items() <= found.items()
    assert shlex.split(found["command_line"]) == found["command"]
    assert found["speed"][-1] in found["curve"]
    assert found["curve"][-1]["depth"] == 65536 - 875 - 214
    assert [row["name"] for row in found["devices"]] == ["RTX 3090", "RAM"]


def test_what_does_not_fit_says_what_would(api):
    question = {"model": "gpt-oss-120b", "ram": "48GB", "gpu": "RTX 3060"}
    answer = ask(api, question)
    assert (answer["fits"], answer["prediction"]) == (False, None)
    assert "GiB of RAM" in answer["problem"]
    changes = {row["label"]: row["change"] for row in answer["what_ifs"]}
    assert ask(api, question | {"change": changes["96 GB of RAM"]})["fits"]


@pytest.mark.parametrize(
    "parts", [{"gpu": "none"}, {"cpu": "EPYC 7532", "ram": "64GB 4ch"}, {"gpu": "2x RX 7900 XTX"}]
)
def test_each_what_if_is_another_machine(api, parts):
    question = {"model": "granite-3.1-1b-a400m"} | parts
    answer = ask(api, question)
    changed = {ask(api, question | {"change": w["change"]})["machine"] for w in answer["what_ifs"]}
    assert len(changed - {answer["machine"]}) == len(answer["what_ifs"]) >= 2


def test_a_what_if_keeps_the_calibration(api, tuned):
    now, larger = (ask(api, ON_RIG | {"change": c})["prediction"] for c in ("", "ram=128GB"))
    assert larger["speed"][-1]["tg"]["tps"] == pytest.approx(now["speed"][-1]["tg"]["tps"])
    assert (larger["speed"][-1]["tg"]["evidence"], larger["measured"]) == ("calibrated", [])


def test_a_typed_part_keeps_the_calibration_too(api, tuned):
    typed, changed = (ask(api, ON_RIG | c) for c in ({"ram": "128GB"}, {"change": "ram=128GB"}))
    assert typed["prediction"]["speed"] == changed["prediction"]["speed"]
    assert typed["prediction"]["speed"][-1]["tg"]["evidence"] == "calibrated"


def test_choices_quants_and_parts(api):
    choices = api.get("choices").json()
    assert choices["start"] == ON_RIG
    assert [row["name"] for row in choices["machines"]] == ["this", "<b>rig"]
    sizes = [row["size_bytes"] for row in api.get("quants?model=gpt-oss-20b").json()["quants"]]
    assert len(sizes) > 10
    assert sizes == sorted(sizes)
    assert api.get("parts?kind=gpu&query=3090").json()["parts"][0] == "RTX 3090"


def test_stored_runs_belong_to_one_model_machine_and_build(api, tuned):
    found = ask(api, ON_RIG)["prediction"]
    assert [point["tps"] for point in found["measured"]] == [tuned.rows[0].tuned.tps]
    assert found["speed"][-1]["tg"]["evidence"] == "calibrated"
    for other in ({"quant": "Q4_0"}, {"gpu": "RTX 4090"}, {"engine": "ik_llama.cpp"}):
        assert ask(api, ON_RIG | other)["prediction"]["measured"] == []
    assert [run["id"] for run in api.get("tunings").json()["tunings"]] == [tuned.id]


@pytest.mark.parametrize(
    ("reference", "suggested"),
    [
        ("-m /models/GLM-4.5-Air-Q5_K_M-00001-of-00002.gguf", ("glm-4.5-air", "Q5_K_M")),
        ("-hf unsloth/Qwen3.6-35B-A3B-GGUF:UD-Q6_K", ("qwen3.6-35b-a3b", "UD-Q6_K")),
        ("-m Qwen3-30B-A3B-Q4_K_M.gguf", None),
        ("-m unheard-of-Q4_0.gguf", None),
    ],
)
def test_a_commands_model_is_recognised_by_its_name(api, reference, suggested):
    answer = ask(api, ON_RIG | {"command": f"llama-server {reference} -ngl 99 --cpu-moe"})
    found = answer["suggested_model"]
    assert (found and (found["model"], found["quant"])) == suggested


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"ctx": "lots"}, "not a token count"),
        ({"users": "many"}, "no count of users"),
        ({"os": "beos"}, "beos"),
        ({"quant": "Q99"}, "has no quant"),
        ({"change": "faster"}, "not a change"),
        ({"command": "hello"}, "No llama-server"),
        ({"goal": "fun"}, "'goal'"),
        ({"colour": "red"}, "'colour'"),
        ({"gpu": "x" * 301}, "'gpu'"),
        ({"model": None}, "'model'"),
    ],
)
def test_bad_input_names_its_cause(api, fields, cause):
    response = api.post("answer", json=ON_RIG | fields)
    body = response.json()
    assert (response.status_code, body["schema"], body["error"]["kind"]) == (400, 1, "input")
    assert cause in body["error"]["message"]


def test_every_failure_has_the_same_form(api):
    broken = api.post("answer", content="{", headers={"Content-Type": "application/json"})
    responses = [broken, api.get("parts?kind=ssd"), api.get("nothing"), api.get("answer")]
    assert [response.status_code for response in responses] == [400, 400, 404, 405]
    assert all(response.json()["error"].keys() == {"kind", "message"} for response in responses)


def test_a_stored_runs_key_is_not_sent(api, tuned):
    ((run, model),) = Store().measurements(limit=1)
    keyed = replace(run.settings, extra=("--api-key=hunter2", "--jinja"))
    Store().add_measurement(replace(run, settings=keyed, id="keyed"), model)
    flags = str([point["flags"] for point in ask(api, ON_RIG)["prediction"]["measured"]])
    assert "--jinja" in flags and "hunter2" not in flags
