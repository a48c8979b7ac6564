"""Launchers as people write them give the flags that would reach the engine, or say why not."""

import pytest
from launcher_cases import BIG, OWN, REFUSED, WARNED
from marks import needs_posix

from llamaplan import describe_machine, predict
from llamaplan.dialects import parse_flags
from llamaplan.dialects.parse import meant_flag
from llamaplan.domain import InputError
from llamaplan.domain.verdict_warnings import beside_verdict
from llamaplan.domain.warnings import warning_codes
from llamaplan.launchers.calls import Origin
from llamaplan.launchers.command import parse_command

HERE = Origin(home="/home/me", cpus=16)
RTX_3090 = describe_machine(cpu="Ryzen 9 7950X", ram="96GB", gpus=["RTX 3090"])


def flags_of(text):
    """Words are parted by spaces, or by | where they hold some. Variables come first."""
    words = text.split("|") if " | " not in text and text.count("|") > 2 else text.split()
    variables = dict(word.split("=", 1) for word in words[: [w[0] for w in words].index("-")])
    return parse_flags(words[len(variables) :], environment=variables)


@pytest.mark.parametrize("name", OWN)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_a_launcher_gives_its_flags(name, line_end):
    text, expected = OWN[name]
    command = parse_command(text.replace("\n", line_end), origin=HERE)
    assert command.flags == flags_of(expected)
    assert command.warnings == ()


@pytest.mark.parametrize("name", WARNED)
def test_what_is_left_out_is_named_beside_the_verdict(name):
    text, expected, code, named = WARNED[name]
    assert parse_command(text, origin=HERE).flags == flags_of(expected)
    beside, _ = beside_verdict(
        predict("gpt-oss-120b:MXFP4", command=text, machine=RTX_3090).warnings
    )
    assert named in beside[warning_codes(beside).index(code)]


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_read_is_refused_with_its_cause(name):
    text, cause = REFUSED[name]
    with pytest.raises(InputError, match=cause):
        parse_command(text, origin=HERE)


@pytest.mark.parametrize("name", BIG)
def test_input_past_a_limit_is_refused(name):
    with pytest.raises(InputError):
        parse_command(BIG[name](), origin=HERE)


def test_an_unset_path_or_key_is_kept_as_written_and_changes_no_speed():
    command = parse_command('llama-server -m "$DIR/a.gguf" --api-key $KEY -c 512')
    assert (command.flags.model, command.left_out) == ("$DIR/a.gguf", ())
    assert (
        warning_codes(command.warnings) == ["value_unset"] and "$DIR, $KEY" in command.warnings[0]
    )


SEVERAL = {
    "llama-swap": "models:\n  small:\n    cmd: llama-server -c 1\n  speech:\n"
    "    cmd: whisper-server -m a.bin\n  Big:\n    cmd: llama-server -c 2\n",
    "preset": "[small]\nc = 1\n[Big]\nc = 2\n",
    "compose": "services:\n  small:\n    image: llama.cpp:server\n    command: -c 1\n"
    "  ui:\n    image: nginx\n  Big:\n    image: llama.cpp:server\n    command: -c 2\n",
    "case": '#!/bin/sh\ncase "$1" in\nsmall) llama-server -c 1;;\nBig) llama-server -c 2;;\nesac\n',
    "functions": "small() {\n  llama-server -c 1\n}\nBig() {\n  llama-server -c 2\n}\n",
    "aliases": "alias small='llama-server -c 1'\nalias Big='llama-server -c 2'\n",
    "menu": "@echo off\nset /p N=Which?\nif %N%==1 goto small\ngoto Big\n:small\n"
    "llama-server.exe -c 1\ngoto end\n:Big\nllama-server.exe -c 2\n:end\n",
}


@pytest.mark.parametrize("form", SEVERAL)
def test_of_several_entries_one_must_be_chosen(form):
    with pytest.raises(InputError, match=r"2 entries.*--entry: small, Big\."):
        parse_command(SEVERAL[form])
    with pytest.raises(InputError, match="no entry 'tiny'"):
        parse_command(SEVERAL[form], entry="tiny")
    for entry, context in (("small", 1), ("big", 2), ("2", 2)):
        assert parse_command(SEVERAL[form], entry=entry).flags.settings.context == context


@needs_posix
def test_nothing_in_a_launcher_is_run(tmp_path):
    touch = f"touch {tmp_path}/ran"
    text = f'#!/bin/sh\n{touch}\nA=$({touch})\neval "{touch}"\nllama-server -c 1 -a `{touch}`'
    assert parse_command(text).flags.settings.context == 1
    assert not (tmp_path / "ran").exists()


def test_a_scripts_own_folder_is_known_from_its_file(tmp_path):
    text = '#!/bin/bash\nD="$(cd "$(dirname "$0")" && pwd)"\n"$D/llama-server" -m "$D/a.gguf"'
    assert parse_command(text, origin=Origin(tmp_path / "s.sh")).flags.model == f"{tmp_path}/a.gguf"


def warnings_of(command, model="gpt-oss-120b:MXFP4"):
    warnings = predict(model, command=command, machine=RTX_3090).warnings
    return dict(zip(warning_codes(warnings), warnings, strict=True))


def test_a_command_for_another_model_or_quant_says_so():
    for name in ("Mistral-Large-Instruct-2411-Q4_K_M-00001-of-00002", "zai-org_GLM-4.5-Air-Q4_K_M"):
        assert name in warnings_of(f"llama-server -m /m/{name}.gguf -c 4096")["other_model"]
    command = "llama-server -m Qwen3-30B-A3B-Q8_0.gguf -c 4096"
    assert "other_model" in warnings_of(command, "qwen3-30b-a3b:Q4_K_M")
    for own in ("model.gguf", "gpt-oss-120b-mxfp4-00001-of-00003.gguf"):
        assert "other_model" not in warnings_of(f"llama-server -m {own} -c 4096")
    assert "other_model" not in warnings_of("llama-server -hf ggml-org/gpt-oss-120b-GGUF -c 4096")


def test_the_command_names_the_model_or_its_quant():
    command = "llama-server -m /models/zai-org_GLM-4.5-Air-Q5_K_M-00001-of-00002.gguf -c 4096"
    for model in (None, "glm-4.5-air"):
        assert predict(model, command=command, machine=RTX_3090).model.label == "glm-4.5-air:Q5_K_M"
    with pytest.raises(InputError, match=r"Mistral-Large.* is not on this machine"):
        predict(
            command="llama-server -m /m/Mistral-Large-Instruct-2411-Q4_K_M.gguf", machine=RTX_3090
        )


def test_the_usual_slips_in_flags_are_named():
    start = "llama-server -m a.gguf -c 32768 -ngl "
    assert "Write --n-cpu-moe" in warnings_of(start + "99 --n-cpu-mo 26")["flag_misspelt"]
    ranged = warnings_of(start + r'99 -ot "blk\.[10-35]\.ffn_.*_exps=CPU"')["rule_has_range"]
    assert "blocks 0-3, 5," in ranged and "([12][0-9]|3[0-5])" in ranged
    for meant in (r"^blk\.([0-46]|3[04-9])\.", r"blk\.[12][0-46]\."):
        assert "rule_has_range" not in warnings_of(start + f"99 -ot '{meant}ffn_.*_exps=CPU'")
    assert "rule_has_range" in warnings_of(start + r"99 -ot 'blk\.[0-35]\.ffn_.*_exps=CPU'")
    assert "layers_not_experts" in warnings_of(start + "10")
    assert "layers_not_experts" not in warnings_of(start + "99 --n-cpu-moe 26")
    assert "layers_not_experts" not in warnings_of(start + "20", "llama-3.3-70b:Q4_K_M")


def test_no_real_flag_is_taken_for_a_slip(any_engine):
    from llamaplan.engine import probe_build

    options = probe_build(any_engine).server_options
    assert (
        len(options) > 100
        and {flag: meant_flag(flag) for flag in options if meant_flag(flag)} == {}
    )


def test_predict_says_how_much_faster_the_plan_is(cli):
    words = ("predict", "qwen3-30b-a3b:Q4_K_M", "--gpu", "RTX 3060", "--ram", "32GB")
    slow = ("--", "-c", "16384", "-ngl", "20")
    gain = cli(*words, "--json", *slow)[1]["plan_gain"]
    assert (
        gain > 1.5
        and f"plan is predicted to be {gain:.2f}x" in cli(*words, *slow)[1].split("\n")[1]
    )
    planned = cli("plan", *words[1:], "--json")[1]
    own = cli(*words, "--json", "--command", planned["command_line"])[1]
    assert own["plan_gain"] == pytest.approx(1, abs=0.02) and planned["plan_gain"] is None
