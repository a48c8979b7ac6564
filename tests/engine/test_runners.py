"""One contract for every runner: real on each engine, simulated and replayed."""

import random

import pytest
from simulated import SimulatedMachine, SimulatedRunner

from llamaplan.cost import resolve, shipped
from llamaplan.domain import Probe, Settings
from llamaplan.engine import EngineRunner
from llamaplan.tuning.replay import ReplayRunner
from llamaplan.workflows.support.setups import setup_for_predicting

PROBES = [Probe("pp", 64), Probe("tg", 4), Probe("pp", 64, 192), Probe("tg", 4, 192)]


@pytest.fixture(params=["engine_folder", "recent_folder", "ik_folder", "simulated", "replayed"])
def subject(request, tiny_gguf):
    is_real = request.param.endswith("folder")
    engine = request.getfixturevalue(request.param) if is_real else "llama.cpp"
    setup = setup_for_predicting(tiny_gguf, None, engine)
    layout = resolve(setup, Settings(context=512, ubatch=64, threads=1, batch_threads=2))
    if is_real:
        return EngineRunner({setup.model: tiny_gguf}), layout
    simulated = SimulatedRunner(SimulatedMachine(shipped().rates), random.Random(0))
    if request.param == "simulated":
        return simulated, layout
    records = {}
    recorder = ReplayRunner({}, simulated, lambda key, _, run, is_check: records.update({key: run}))
    recorder.measure(layout, PROBES, 2, 99)
    recorder.verify(layout, 200, 99)
    return ReplayRunner(records), layout


def test_it_gives_a_point_for_each_probe_with_a_sample_for_each_repetition(subject):
    runner, layout = subject
    run = runner.measure(layout, PROBES, 2, 120)
    assert run.ok, run.message
    assert [point.probe for point in run.points] == PROBES
    assert all(
        len(p.samples_tps) == 2 and min(p.samples_tps) <= p.tps <= max(p.samples_tps)
        for p in run.points
    )
    assert run.seconds > 0


def test_a_run_past_its_limit_is_a_result(subject):
    runner, layout = subject
    run = runner.measure(layout, PROBES, 2, 0.001)
    assert (run.outcome, run.points) == ("timeout", ())


def test_it_verifies_with_a_prompt_of_the_length_asked(subject):
    runner, layout = subject
    run = runner.verify(layout, 200, 120)
    assert run.ok, run.message
    assert run.points[0].probe == Probe("pp", 200)
