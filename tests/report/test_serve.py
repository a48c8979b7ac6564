import os
import socket
import sys
from dataclasses import replace

import pytest

from llamaplan.dialects import named_build
from llamaplan.domain import InputError, Workload
from llamaplan.engine.locate import program
from llamaplan.engine.server import ask, free_port
from llamaplan.machine import describe_machine
from llamaplan.model import load_model
from llamaplan.workflows.plan import plan
from llamaplan.workflows.results import save_result
from llamaplan.workflows.serve import serve

MACHINE = replace(describe_machine(cpu="7950X", ram="64GB", gpus=["RTX 3060 12GB"]), is_local=True)


@pytest.fixture
def build(tmp_path):
    """Choosing runs nothing, so an empty file does for the server."""
    program(tmp_path, "llama-server").touch()
    return replace(named_build("llama.cpp@9222"), folder=tmp_path)


@pytest.fixture
def model(tiny_file):
    return tiny_file()


@pytest.fixture
def tuned(model, build, tuning_of):
    def store(flags="-t 3 -ngl 99", *, speedup=1.0, **changes):
        winner = plan(model, flags, machine=MACHINE, engine=build, workload=Workload(context=4096))
        last = winner.speed[-1]
        faster = replace(last, tg=replace(last.tg, tps=last.tg.tps * speedup))
        return save_result(tuning_of(replace(winner, speed=(faster,)), **changes))

    return store


def test_the_fastest_verified_tuning_is_served(model, build, tuned):
    tuned("-t 2")
    best = tuned("-t 3 --port 1 --temp 1 --jinja", speedup=9)
    tuned("-t 4")
    tuned("-t 5", speedup=99, verified=False)
    serving = serve(model, "--temp 0.2 -t 3", machine=MACHINE, engine=build)
    line = " ".join(serving.command)
    assert serving.tuning_id == best.id and " -t 3 " in line and not serving.warnings
    assert line.endswith("--port 8080 --temp 0.2 --jinja --host 127.0.0.1")


def test_a_stand_in_tuning_serves_the_file_of_the_same_tensors(model, build, tuned, tmp_path):
    real, stand_in = tuned(), tuned(stand_in=True)
    assert serve(model, machine=MACHINE, engine=build).tuning_id == real.id
    moved = replace(load_model(model), name="other", path=model.rename(tmp_path / "moved.gguf"))
    serving = serve(moved, machine=MACHINE, engine=build)
    assert serving.tuning_id == stand_in.id and str(moved.path) in serving.command


def with_vram_used(mib):
    return replace(MACHINE, gpus=(replace(MACHINE.gpus[0], used_mib=mib),))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"number": 9300}, "stale: it ran on llama.cpp b9222, and the engine is now llama.cpp b93"),
        ({"machine": describe_machine(cores=8, base=MACHINE)}, "stale: the machine has changed"),
        ({"machine": with_vram_used(12000)}, "stale: CUDA0 has 11,620 MiB less free VRAM"),
        ({"workload": Workload(context=8192)}, "not used: it is for a context of 4k"),
        ({"workload": Workload(context=1024, users=2)}, "not used: it is for 1 user"),
        ({"flags": "-c 2048"}, "not used: it is for a context of 4k"),
        ({"flags": "-t 7"}, "not used: your flags change its threads"),
    ],
)
def test_a_tuning_that_does_not_hold_gives_way_to_a_plan(model, build, tuned, changes, reason):
    tuning = tuned()
    assert serve(model, machine=with_vram_used(2000), engine=build).tuning_id == tuning.id
    options = {"machine": MACHINE} | changes
    serving = serve(model, engine=replace(build, number=options.pop("number", 9222)), **options)
    assert serving.tuning_id is None
    assert serving.passed_over[0].startswith(f"Tuning {tuning.id} is {reason}")


def test_a_tuning_for_a_larger_context_serves_a_smaller_one(model, build, tuned):
    tuning = tuned()
    serving = serve(model, machine=MACHINE, engine=build, workload=Workload(context=2048))
    assert serving.tuning_id == tuning.id


def test_a_projector_that_the_plan_left_out_is_not_fetched(build):
    serving = serve("gemma-3-27b:Q4_K_M", machine=MACHINE, engine=build)
    assert serving.command.count("--no-mmproj") == 1


def test_a_changed_file_makes_a_tuning_stale(model, build, tuned, tiny_file):
    tuned()
    os.utime(model, (0, model.stat().st_mtime + 3600))
    assert "written after" in serve(model, machine=MACHINE, engine=build).passed_over[0]
    tiny_file(blocks=3)
    assert "size has changed" in serve(model, machine=MACHINE, engine=build).passed_over[0]


def test_the_address_is_checked_and_an_open_one_is_warned_of(model, build):
    serving = serve(model, "--host 0.0.0.0 --port=9000", machine=MACHINE, engine=build)
    assert serving.url == "http://0.0.0.0:9000" and "--api-key" in serving.warnings[-1]
    with pytest.raises(InputError, match="not a port"):
        serve(model, machine=MACHINE, engine=build, port=70000)


def test_a_busy_port_is_named(cli, model, engine_folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        words = ("serve", model, "--engine", engine_folder, "--port", taken.getsockname()[1])
        assert cli(*words, "--dry-run", "--json")[1]["source"] == "plan"
        status, _, err = cli(*words)
    assert status == 2 and "is in use" in err


def test_the_real_server_runs_the_tuning(model, engine_folder, tuning_of, answering):
    winner = plan(model, "-t 1", engine=engine_folder, workload=Workload(context=1280))
    tuning, port = save_result(tuning_of(winner)), free_port()
    command = [sys.executable, "-m", "llamaplan", "serve", model, "--engine", engine_folder]
    with answering([*command, "--port", str(port)], port) as child:
        assert ask(port, "/props")["default_generation_settings"]["n_ctx"] == 1280
        assert f"tuning {tuning.id}" in " ".join(child.result().stdout.split())
        child.process.terminate()
        assert child.process.wait(20) == 0  # the signal reached the server itself
