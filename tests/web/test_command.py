import re
import subprocess
import sys

import httpx
import pytest

from llamaplan.cli.app import run
from llamaplan.domain import Build
from llamaplan.machine import describe_machine, save_machine
from llamaplan.web import PageInputs, listen, read_inputs
from llamaplan.web.question import Question


@pytest.mark.skipif(sys.platform == "win32", reason="it is stopped by a signal")
def test_the_command_serves_until_it_is_stopped(given):
    words = ["ui", "gpt-oss-20b", "--machine", str(given / "rig.toml"), "--engine", "llama.cpp"]
    command = [sys.executable, "-m", "llamaplan", *words, "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+/", process.stdout.readline())[0]
            start = httpx.get(f"{address}api/choices", timeout=60, trust_env=False).json()["start"]
        finally:
            process.terminate()
    assert (start["model"], start["machine"], process.returncode) == ("gpt-oss-20b", "<b>rig", 0)


def test_a_busy_port_names_the_way_out(capsys):
    with listen(0) as taken:
        port = taken.getsockname()[1]
        assert run(["ui", "--port", str(port), "--no-browser"]) == 2
    message = " ".join(capsys.readouterr().err.split())
    assert f"Port {port} is in use" in message
    assert "--port 0" in message


def test_a_broken_saved_machine_costs_only_itself(given):
    path = save_machine(describe_machine(gpus=["RTX 4090"]), "desk")
    path.with_name("broken.toml").write_text("cpu = ")
    inputs = read_inputs([str(given / "tiny.gguf")] * 2, ["desk"], "llama.cpp")
    assert (list(inputs.machines), inputs.first_machine) == (["this", "desk"], "desk")
    assert "broken is left out" in inputs.warnings[0]
    assert len(inputs.files) == 2


def test_the_installed_build_stays_with_this_machine_and_its_upgrades():
    installed = Build(number=9222)
    inputs = PageInputs({}, {}, ("", ""), "this", installed_build=installed)
    model = inputs.model("gpt-oss-20b", "")
    upgraded = Question(model=model.name, change="gpu+=RTX 3090")
    assert inputs.build(upgraded, model) is installed
    assert inputs.build(upgraded, model, "ik_llama.cpp").is_ik
    assert inputs.build(Question(model=model.name, gpu="RTX 3090"), model) is None
