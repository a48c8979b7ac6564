"""Options as people mistype or combine them: the meant answer, or a message with the next step."""

import shlex
from dataclasses import replace

import pytest
from marks import needs_posix

from llamaplan import (
    InputError,
    Workload,
    compare,
    convert,
    describe_machine,
    doctor,
    plan,
    predict,
    to_json,
)
from llamaplan.basics.sizes import parse_seconds, parse_tps
from llamaplan.cli.app import run
from llamaplan.cli.bench_command import _grid
from llamaplan.model import load_model, synthetic_model, write_stand_in

DESK = ("--cpu", "Ryzen 9 5950X", "--ram", "64GB DDR4-3600", "--gpu", "2x RTX 3090")
MACHINE = describe_machine(cpu=DESK[1], ram=DESK[3], gpus=DESK[5])
SMALL = ("gpt-oss-20b", *DESK)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("plan", *SMALL, "--", "--ctx", "64k"), "Put it before the --"),
        (("recommend", "--gpu", "RTX", "4060"), "'4060' is left over. Put a value with spaces"),
        (("recommend", "--vram", "8GB"), "Give its size with the card"),
        (("recommend", "--try", "ram=128GB"), "compare MODEL --try"),
        (("recommend", "--machine", "Mac Studio M3 Ultra"), "with --cpu, --ram and --gpu"),
        (("recommend", "--min-tg", "fast"), "'fast' is no speed"),
        (("bench", "gpt-oss-20b", "--grid", "ts=3,1"), "Write ts=3/1,1/1"),
        (("report", "-o", "plan.pdf"), "HTML or Markdown, not .pdf"),
        (("compare", *SMALL, "--", "-fa", "off", "-ctv", "q8_0"), "will not load"),
    ],
)
def test_a_mistake_gets_its_next_step(llamaplan, words, said):
    status, answer = llamaplan(*words)
    assert status == 2 and said in answer["error"]["message"]


@pytest.mark.parametrize(
    ("words", "code"),
    [
        (("plan", *SMALL, "--ctx", "128"), "context_tiny"),
        (("predict", *SMALL, "--ctx", "64k", "--", "-c", "4096"), "context_from_flags"),
        (("compare", *SMALL, "--", "--ctx-sise", "4"), "flag_misspelt"),
        (("compare", *SMALL, "--", "-md", "absent.gguf"), "draft_not_counted"),
        (("plan", "gpt-oss-20b", "--gpu", "4090", "--cpu", "i9-13900HX"), "desktop_card_taken"),
    ],
)
def test_what_may_not_be_meant_is_said(llamaplan, words, code):
    assert code in llamaplan(*words)[1]["warning_codes"]


def test_units_and_spellings_that_people_use(llamaplan):
    assert [parse_tps(text) for text in ("6", "6.5 t/s", "6,5 tok/s", "20tps")] == [6, 6.5, 6.5, 20]
    assert [parse_seconds(text) for text in ("1h30", "1h 30", "1m30")] == [5400, 5400, 90]
    assert describe_machine(ram="16.0 GB (15.7 GB usable)").ram == describe_machine(ram=16).ram
    assert _grid(["ub=512", "ub 2048", "ts=3/1"]) == {"-ub": ["512", "2048"], "-ts": ["3/1"]}
    commands = [
        llamaplan("plan", "glm-4.5-air", *DESK, "--margin", margin)[1]["command"]
        for margin in ("3GB", "3072", "512")
    ]
    assert commands[0] == commands[1] != commands[2]
    added = compare("gpt-oss-20b", changes=["gpu=+3090"], machine=MACHINE).rows[1]
    assert len(added.plan.machine.gpus) == 3
    pasted = predict("gpt-oss-20b", command="llama-server \u2013-ctx-size 2048", machine=MACHINE)
    assert pasted.request.context == 2048


def test_cores_alone_narrow_this_machine(llamaplan):
    whole, narrowed = (llamaplan("machine", *words)[1] for words in ((), ("--cores", 1)))
    assert (narrowed["cpu"]["name"], narrowed["cpu"]["cores"]) == (whole["cpu"]["name"], 1)


def test_help_is_a_word_for_it(capsys):
    assert run(["help", "plan"]) == 0 and "llamaplan plan" in capsys.readouterr().out


def test_flags_that_the_engine_refuses_are_not_said_to_fit(capsys):
    run(["predict", *SMALL, "--", "-c", "4096", "-fa", "off", "-ctv", "q8_0"])
    assert capsys.readouterr().out.startswith("Would not load.")


def test_convert_gives_each_user_the_context():
    workload = Workload(context=8192, users=4)
    found = convert("gpt-oss-20b", "-ngl 99", to="llama.cpp", machine=MACHINE, workload=workload)
    assert (found.settings.context, found.settings.slots) == (32768, 4)


def test_no_context_beyond_the_models_own_is_advised(llamaplan):
    _, refused = llamaplan("plan", "glm-4.5-air", *DESK, "--ctx", "1m")
    assert "or with a context of 128k" in refused["error"]["message"]


def test_a_command_that_pages_is_not_said_to_fit():
    small = describe_machine(cpu="5950X", ram="32GB", gpus="none")
    found = doctor(command="llama-server -c 8192 -ngl 99", model="glm-4.5-air", machine=small)
    assert "No command does" in found.verdict
    assert "no_gpu" in [warning.code for warning in found.warnings]


@needs_posix
def test_a_path_in_another_machines_home_is_left_for_its_shell():
    found = predict("gpt-oss-20b", command="llama-server -m ~/'a b'.gguf -c 4096", machine=MACHINE)
    line = to_json(found)["command_line"]
    assert " -m ~/'a b.gguf' " in line and "~/a b.gguf" in shlex.split(line)
    assert "value_unset" not in [warning.code for warning in found.warnings]


def test_a_folder_of_several_models_is_refused(tmp_path):
    for name in ("alpha-Q8_0", "alpha-imatrix-Q4_K_M"):
        write_stand_in(synthetic_model(), tmp_path / f"{name}.gguf", filled=False)
    assert load_model(tmp_path).quant == "Q4_K_M"
    write_stand_in(synthetic_model(), tmp_path / "beta-Q8_0.gguf", filled=False)
    assert load_model(f"{tmp_path}:Q4_K_M").quant == "Q4_K_M"
    for spec in (tmp_path, f"{tmp_path}:Q8_0"):
        with pytest.raises(InputError, match=r"several models.*beta-Q8_0"):
            load_model(spec)


def test_a_file_that_is_named_by_a_hash_inside_goes_by_its_own_name(tmp_path):
    model = replace(synthetic_model(), name="0da7a48b" * 5)
    path = write_stand_in(model, tmp_path / "Mine-7B-Q8_0.gguf", filled=False)
    assert load_model(path).label == "Mine-7B:Q8_0"


def test_a_listed_repo_is_planned_without_the_hub(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    found = plan("unsloth/gemma-4-26B-A4B-it-qat-GGUF:UD-Q4_K_XL", machine=MACHINE)
    assert found.model.label == "gemma-4-26b-a4b-qat:UD-Q4_K_XL"
    assert "hub_unreachable" in [warning.code for warning in found.warnings]
    with pytest.raises(InputError, match="HF_HUB_OFFLINE"):
        load_model("unsloth/gemma-4-26B-A4B-it-qat-GGUF:IQ1_KT")


def test_only_results_have_json():
    with pytest.raises(InputError, match="takes a Prediction"):
        to_json(MACHINE)
