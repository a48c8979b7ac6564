import os
import re
import subprocess
import sys

import pytest
from layouts import PASTES, device_of, layout_of, machine_with
from marks import needs_posix

import llamaplan as library
from llamaplan.cli.app import run
from llamaplan.dialects import shell_line
from llamaplan.model import synthetic_model, write_stand_in

DESK = ("--cpu", "Ryzen 9 7950X", "--ram", "96GB DDR5-6000", "--gpu", "RTX 3090")
GLM_MACHINE = ("--cpu", "Xeon w9-3495X", "--ram", "512GB DDR5-6000 8ch", "--gpu", "RTX PRO 6000")


def test_the_json_keys_that_are_promised(llamaplan):
    status, result = llamaplan("plan", "gpt-oss-120b:MXFP4", *DESK, "--depth", "8k,0,2k")
    assert status == 0
    assert result.keys() >= {
        "schema",
        "id",
        "fits",
        "evidence",
        "command",
        "warnings",
        "memory",
        "speed",
    }
    assert [row["device"] for row in result["memory"]] == ["CUDA0", "Host"]
    assert result["memory"][0].keys() >= {
        f"{n}_mib" for n in ("weights", "context", "compute", "total", "capacity")
    }
    assert [row["depth"] for row in result["speed"]] == [8192, 0, 2048]
    tg = result["speed"][0]["tg"]
    assert (tg["low"] < tg["tps"] < tg["high"], tg["tps"] < tg["ceiling"], tg["evidence"]) == (
        True,
        True,
        "predicted",
    )
    assert list(library.load_result(result["id"]).command) == result["command"]


@pytest.mark.parametrize(
    ("words", "status", "kind", "cause"),
    [
        (("plan", "kimi-k2:Q8_0", *DESK), 3, "does_not_fit", "GiB short"),
        (("plan", "qwen3-30b-a3x", *DESK), 2, "input", "(?i)did you mean"),
        (("plan", "gpt-oss-20b", "--ctx", "lots"), 2, "input", "not a token count"),
        (("plan", "gpt-oss-20b", "-ngl", "9"), 2, "input", "go after --"),
        (
            ("plan", "gpt-oss-20b", "--engine", "nowhere"),
            2,
            "input",
            "No llama-server or llama is in",
        ),
        (("plan", "gpt-oss-20b", "--ctx", "4k", "--depth", "8k", *DESK), 2, "input", "Raise --ctx"),
        (("predict", "--command", "hello"), 2, "input", "No llama-server or llama-bench command"),
        (
            ("convert", "gpt-oss-20b", "--gpu", "none", "--to", "ik", "--command", "-ncmoe 9"),
            2,
            "input",
            "would be lost",
        ),
        (("machine", "--gpu", "RTX 3090 x4 pcie3"), 2, "input", "cards or lanes"),
        (("machine", "--gpu", "100000x RTX 3090"), 2, "input", "between 1 and 64"),
        (("tune", "gpt-oss-20b"), 2, "input", "--stand-in"),
        (("tune", "gpt-oss-20b", "--stand-in", *DESK), 2, "input", "cannot take a described"),
        (
            ("tune", "gpt-oss-20b", "--stand-in", "--no-install"),
            1,
            "engine",
            "No llama-server is on PATH",
        ),
        (("validate", "missing.jsonl"), 2, "input", "Cannot read the corpus"),
        (("machine", "--", "-t", "2"), 2, "input", "takes no engine flags"),
    ],
)
def test_a_failure_has_a_status_a_kind_and_a_cause(
    llamaplan, monkeypatch, tmp_path, words, status, kind, cause
):
    monkeypatch.setenv("PATH", str(tmp_path))
    code, result = llamaplan(*words)
    assert (code, result["schema"], result["error"]["kind"]) == (status, 1, kind)
    assert re.search(cause, result["error"]["message"])


def test_what_does_not_fit_is_still_predicted(llamaplan):
    status, result = llamaplan("predict", "gpt-oss-120b:MXFP4", *DESK, "--", "-ngl", "99")
    assert (status, result["fits"]) == (0, False)


def test_the_glm_post_is_predicted_and_converts_with_the_same_tensors_on_each_device(llamaplan):
    options = ("glm-4.7:IQ3_KS", "--command", (PASTES / "glm-depths.txt").read_text(), *GLM_MACHINE)
    _, before = llamaplan("predict", *options)
    _, after = llamaplan("convert", *options, "--to", "llama.cpp")
    assert (before["fits"], before["engine"]["family"]) == (True, "ik_llama.cpp")
    machine = machine_with("RTX PRO 6000")
    ik = layout_of("glm-4.7:IQ3_KS", shell_line(before["command"][1:]), machine, "ik")
    mainline = layout_of("glm-4.7:IQ3_KS", shell_line(after["command"][1:]), machine)
    assert device_of(mainline) == device_of(ik)
    assert (
        device_of(ik)["blk.27.ffn_up_exps.weight"]
        == "Host"
        != device_of(ik)["blk.26.ffn_up_exps.weight"]
    )
    assert after["environment"]["CUDA_VISIBLE_DEVICES"] == "1"
    assert {"--jinja", "10002", "-lm"} <= set(after["command"])
    assert not {"-ger", "--merge-qkv", "--no-mmap"} & set(after["command"])
    assert "no equivalent of: --merge-qkv, -ger" in after["warnings"][0]
    assert "cannot load this file" in after["warnings"][1]


def test_a_saved_machine_gives_the_same_plan(llamaplan):
    _, shown = llamaplan("machine", *DESK, "--save", "desk")
    assert "gpus.0.link" in shown["assumed"]
    saved, described = (
        llamaplan("plan", "gpt-oss-120b", *m)[1] for m in (("--machine", "desk"), DESK)
    )
    assert (saved["command"], saved["speed"]) == (described["command"], described["speed"])


@pytest.mark.parametrize(
    "words",
    [
        ("plan", "glm-4.5-air", *DESK, "--gpu", "RTX 3060"),
        ("predict", "gpt-oss-120b", *DESK, "--", "-ngl", "99"),
        ("compare", "gpt-oss-120b", "glm-4.5-air", *DESK, "--try", "gpu=2x RTX 3090"),
        ("machine", *DESK),
        ("--help",),
    ],
    ids=lambda words: words[0],
)
def test_output_fits_80_columns_but_for_commands(capsys, words):
    assert run(words) == 0
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) > 5
    assert [
        line for line in lines if len(line) > 80 and not line.startswith(("llama-server", "hf "))
    ] == []
    assert "\x1b" not in "".join(lines)


@needs_posix
def test_a_printed_command_survives_a_shell_and_a_name_stays_text(tmp_path):
    path = write_stand_in(synthetic_model(), tmp_path / "[red]a 'b' $(c), é.gguf", filled=True)
    command = [sys.executable, "-m", "llamaplan", "plan", path, *DESK]
    printed = subprocess.run(
        command,
        capture_output=True,
        text=True,
        check=True,
        env=os.environ | {"FORCE_COLOR": "1", "NO_COLOR": "1"},
    ).stdout
    assert not re.search(r"\x1b\[(\d;)?3\d", printed)
    line = next(line for line in printed.splitlines() if line.startswith("llama-server"))
    script = f'llama-server() {{ printf "%s\\n" "$2"; }}; {line}'
    assert (
        subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout == f"{path}\n"
    )


def test_every_public_name_exists():
    assert all(callable(getattr(library, name)) for name in library.__all__)
