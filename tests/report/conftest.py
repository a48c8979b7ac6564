"""Results to report and export, made from real plans with made-up measurements."""

import json
from contextlib import contextmanager
from dataclasses import replace

import pytest

from llamaplan.cli.app import run
from llamaplan.domain import Gain, Point, Series, Sweep, Trial, Tuning, VerdictRow
from llamaplan.engine.process import start
from llamaplan.engine.server import NoAnswerError, ask
from llamaplan.machine import describe_machine
from llamaplan.model import synthetic_model, write_stand_in
from llamaplan.workflows.plan import plan


@pytest.fixture(scope="session")
def planned(tmp_path_factory):
    machine = describe_machine(
        cpu="Ryzen 9 7950X", ram="96GB DDR5-5600 2ch", gpus=["RTX 3060 12GB pcie 4.0 x16"]
    )
    with pytest.MonkeyPatch.context() as patch:  # `home` is not in force for a session's fixture
        patch.setenv("LLAMAPLAN_HOME", str(tmp_path_factory.mktemp("home")))
        return plan("qwen3-30b-a3b:Q4_K_M", machine=machine, engine="llama.cpp@9222")


def _point(probe, tps):
    return Point(probe, tps, (tps * 0.98, tps, tps * 1.02))


@pytest.fixture(scope="session")
def tuning_of():
    def make(winner, **changes):
        prompt, output = winner.request.probes_at(winner.request.depth)
        tuning = Tuning(
            winner=winner,
            goal="request",
            gain=Gain(1.42, 1.35, 1.5),
            verified=True,
            verdict="The winner answers the request 1.42x as fast as the engine's own fit.",
            baseline_name="the engine's own fit",
            baseline_command=(*winner.command[:3], "-c", str(winner.request.context)),
            rows=(
                VerdictRow(prompt, _point(prompt, 400), _point(prompt, 900), Gain(2.25, 2.1, 2.4)),
                VerdictRow(output, _point(output, 31), _point(output, 30), Gain(0.97, 0.92, 1.02)),
            ),
            trials=(
                Trial("-ub 512 --n-cpu-moe 28", "ok", 400, 31, 20, on_front=True),
                Trial("-ub 2048 --n-cpu-moe 40", "ok", 610, 25, 20),
                Trial("-ub 8192 --n-cpu-moe 28", "out_of_memory", None, None, 3),
                Trial("-ub 4096 --n-cpu-moe 31", "ok", 900, 30, 15, on_front=True),
            ),
            confirmation_runs=6,
            rounds=3,
            seconds=310,
            seed=7,
            peak_mib=(("Host", 11500.0),),
        )
        return replace(tuning, **changes)

    return make


@pytest.fixture(scope="session")
def sweep_of():
    def make(*plans):
        series = tuple(
            Series(
                f"-ub {one.settings.ubatch}",
                one.model,
                one.settings,
                one.command,
                "ok",
                tuple(
                    _point(probe, tps / (rank + depth / 16384))
                    for depth in (0, 4096, 16384)
                    for probe, tps in zip(one.request.probes_at(depth), (1200, 48), strict=True)
                ),
            )
            for rank, one in enumerate(plans, 1)
        )
        return Sweep(plans[0].machine, plans[0].build, series, repetitions=3)

    return make


@pytest.fixture
def tiny_file(tmp_path):
    def make(name="tiny.gguf", blocks=2):
        return write_stand_in(synthetic_model(blocks=blocks), tmp_path / name, filled=True)

    return make


@pytest.fixture
def cli(capsys):
    """The exit status, stdout (parsed under --json) and stderr of a command."""

    def call(*words):
        status = run([str(word) for word in words])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in words else out, " ".join(err.split())

    return call


@pytest.fixture
def answering():
    """Starts a server's command, and has it generate four tokens."""

    @contextmanager
    def serve(command, port, **request):
        def is_healthy(child):
            try:
                return ask(port, "/health", limit_s=1)["status"] == "ok"
            except NoAnswerError:
                return False

        with start(command) as child:
            assert child.wait(60, is_healthy) and child.process.poll() is None, child.result()
            body = {"prompt": "Hello", "n_predict": 4, "ignore_eos": True, **request}
            answer = ask(port, "/completion", body, limit_s=60)
            assert answer["timings"]["predicted_n"] == 4
            yield child

    return serve
