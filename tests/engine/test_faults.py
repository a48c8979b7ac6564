"""Engines that misbehave are scripts here; everything that drives them is real."""

import hashlib
import re
import shutil
import socket
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from fakes.programs import write_program
from layouts import machine_with, model_named
from marks import needs_posix

from llamaplan.basics.progress import silent
from llamaplan.cost import resolve
from llamaplan.domain import EngineError, Probe, Settings
from llamaplan.engine import (
    EngineRunner,
    condition_warnings,
    default_folder,
    exclusive,
    exclusive_scratch,
    install,
    install_from_conda,
    probe_build,
    server,
    transcript,
)
from llamaplan.engine.locate import conda_prefix, program
from llamaplan.engine.sample_text import sample_text
from llamaplan.workflows.support.setups import setup_for_predicting

ROW = '{"n_prompt": 32, "n_gen": 0, "n_ubatch": %d, "samples_ts": [%s]}'


@pytest.fixture
def scripted(tmp_path, tiny_gguf):
    def runner_and_layout(body):
        for name in ("llama-bench", "llama-server"):
            write_program(tmp_path, name, f"import os, subprocess, sys, time\n{body}")
        setup = setup_for_predicting(tiny_gguf, machine_with(), "llama.cpp")
        setup = replace(setup, build=replace(setup.build, folder=tmp_path))
        return EngineRunner({setup.model: tiny_gguf}), resolve(setup, Settings(context=512))

    return runner_and_layout


@pytest.mark.parametrize(
    ("body", "outcome", "cause"),
    [
        ("time.sleep(99)", "timeout", "stopped after"),
        ("os.abort()", "crashed", "exit status 3" if sys.platform == "win32" else "exit status -6"),
        pytest.param(
            "os.kill(os.getpid(), 9)", "out_of_memory", "killed by the system", marks=needs_posix
        ),
        ("sys.stdout.buffer.write(b'{\\xff\\x1b]0;x{\"' * 99999)", "bad_output", "no result"),
        (f"print({ROW % (512, 'NaN')!r})", "bad_output", "no result"),
        (f"print({ROW % (512, '1e308')!r})", "bad_output", "1e+308 t/s is not the speed"),
        (f"print({ROW % (64, '9.5')!r})", "rejected_flag", "n_ubatch = 64, not 512"),
        ("sys.exit('error: invalid argument: --mg')", "rejected_flag", "--mg"),
        (
            "sys.exit('cudaMalloc failed: out of memory\\nerror loading model')",
            "out_of_memory",
            "cudaMalloc",
        ),
        ("sys.exit('unknown model architecture: x')", "bad_model", "architecture"),
    ],
)
def test_each_failure_is_classified(scripted, body, outcome, cause):
    runner, layout = scripted(body)
    run = runner.measure(layout, [Probe("pp", 32)], 1, 0.5 if outcome == "timeout" else 30)
    assert (run.outcome, run.points) == (outcome, ())
    assert cause in run.message
    assert "\x1b" not in run.message


def test_a_speed_beyond_the_machine_fails_the_run(scripted, tiny_gguf):
    _, tiny = scripted(f"print({ROW % (512, '1e6')!r})")
    setup = replace(tiny.setup, model=model_named("gpt-oss-20b:MXFP4"))
    runner = EngineRunner({setup.model: tiny_gguf})
    run = runner.measure(resolve(setup, tiny.settings), [Probe("pp", 32)], 1, 30)
    assert (run.outcome, run.points) == ("bad_output", ())
    assert "is impossible" in run.message


def test_a_time_out_ends_the_engines_own_children_too(scripted, tmp_path):
    note = f"open({str(tmp_path / 'pid')!r}, 'w').write(str(pid))"
    child = "[sys.executable, '-ISc', 'import time; time.sleep(99)']"
    body = f"pid = subprocess.Popen({child}).pid\n{note}\ntime.sleep(99)"
    runner, layout = scripted(body)
    runner.measure(layout, [Probe("pp", 32)], 1, 4)
    grandchild = int((tmp_path / "pid").read_text())
    if psutil.pid_exists(grandchild):
        _, alive = psutil.wait_procs([psutil.Process(grandchild)], timeout=1)
        assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []


def test_a_healthy_server_that_dies_on_a_prompt_is_not_verified(scripted):
    body = """
from http.server import BaseHTTPRequestHandler, HTTPServer
class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.end_headers()
        self.wfile.write(b'{"status": "ok", "default_generation_settings": {"n_ctx": 512}}')
    def do_POST(self):
        print("CUDA error: out of memory", file=sys.stderr, flush=True); os.abort()
HTTPServer(("127.0.0.1", int(sys.argv[-1])), Handler).serve_forever()"""
    runner, layout = scripted(body)
    assert runner.verify(layout, 200, 30).outcome == "out_of_memory"


def test_a_busy_port_is_given_up_for_another(any_engine, tiny_gguf, monkeypatch):
    setup = setup_for_predicting(tiny_gguf, None, any_engine)
    with socket.create_server(("127.0.0.1", 0)) as busy:
        ports = [server.free_port(), busy.getsockname()[1]]
        monkeypatch.setattr(server, "free_port", ports.pop)
        run = EngineRunner({setup.model: tiny_gguf}).verify(
            resolve(setup, Settings(context=512)), 64, 60
        )
    assert (run.outcome, ports) == ("ok", [])


def test_the_dialect_and_features_are_read_from_the_engine(engine_folder):
    build = probe_build(engine_folder)
    assert (build.label, build.dialect) == ("llama.cpp b9222", "mmap")
    assert "SSE3" in build.cpu_features
    assert "AVX2" not in build.cpu_features


def test_builds_from_source_are_told_apart(recent_folder, ik_folder):
    assert [probe_build(folder).dialect for folder in (recent_folder, ik_folder)] == [
        "load-mode",
        "ik",
    ]


def test_a_program_that_is_no_engine_is_named(scripted, tmp_path):
    scripted("print('hello')")
    with pytest.raises(EngineError, match="does not answer --help"):
        probe_build(tmp_path)


def test_an_install_that_was_cut_off_is_not_used_and_starts_again(monkeypatch, tmp_path):
    async def download(prefix):
        assert not prefix.exists()
        (prefix / "bin").mkdir(parents=True)
        program(prefix / "bin", "llama-server").touch()
        if attempts.pop():
            raise OSError("connection reset")

    attempts = [False, True]
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(install, "_install", download)
    with pytest.raises(EngineError, match=r"connection reset.*run this again"):
        install_from_conda(silent)
    assert default_folder() is None
    assert install_from_conda(silent) == default_folder() == conda_prefix() / "bin"


def test_two_llamaplans_never_measure_at_once(monkeypatch):
    monkeypatch.setattr(exclusive, "LOCK_WAIT_S", 0.1)
    with exclusive_scratch(silent) as scratch:
        (scratch / "slice.gguf").touch()
        with pytest.raises(EngineError, match="Another llamaplan"), exclusive_scratch(silent):
            pass
        assert (scratch / "slice.gguf").exists()
    assert not scratch.exists()


def test_numa_and_short_ram_are_warned_of_and_nothing_is_changed(tmp_path):
    setting = tmp_path / "sys" / "kernel" / "numa_balancing"
    setting.parent.mkdir(parents=True)
    setting.write_text("1\n")
    text = " ".join(condition_warnings(machine_with(cpu="2x EPYC 9175F"), 10**7, tmp_path))
    assert all(remedy in text for remedy in ("numa_balancing=0", "drop_caches", "smaller quant"))
    assert setting.read_text() == "1\n"


def log_of(run):
    return Path(run.message.rpartition("its command and log are in ")[2])


def test_a_failed_run_keeps_its_command_and_its_whole_log_without_keys(scripted):
    body = "print('first words', flush=True); print('x' * 5 * 2**20); sys.exit('last words')"
    runner, layout = scripted(body)
    secrets = {
        "extra": ("--hf_token", "hush-1", "--jinja"),
        "environment": (("MY_AUTH", "hush-2"),),
    }
    layout = replace(layout, settings=replace(layout.settings, **secrets))
    for run in (runner.measure(layout, [Probe("pp", 32)], 1, 30), runner.verify(layout, 64, 30)):
        text = log_of(run).read_text()
        assert re.match(r"\$ MY_AUTH=REDACTED \S+llama-\S+ -m ", text)
        assert text.index("\nfirst words\n") < 2000 < 5 * 2**20 < text.index("\nlast words\n")
        assert "hush" not in text


def test_old_logs_make_room_and_a_log_that_cannot_be_kept_hides_nothing(
    scripted, home, monkeypatch
):
    runner, layout = scripted("sys.exit('unknown model architecture: x')")
    monkeypatch.setattr(transcript, "MAX_LOGS_BYTES", 1)
    _, newest = (log_of(runner.measure(layout, [Probe("pp", 32)], 1, 30)) for _ in range(2))
    assert list((home / "logs").iterdir()) == [newest]
    shutil.rmtree(home / "logs")
    (home / "logs").touch()
    assert (
        runner.measure(layout, [Probe("pp", 32)], 1, 30).message == "unknown model architecture: x"
    )


def test_the_sample_text_never_changes():
    assert hashlib.sha256(sample_text().encode()).hexdigest().startswith("aa3adbb8f7165dc7")
