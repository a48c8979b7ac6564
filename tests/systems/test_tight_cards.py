"""A card that has room for the server's logits, and none for a bench tool's."""

from dataclasses import replace

import pytest
from fakes.rigs import DESKTOP, RTX_3090, calls_to, write_engine

from llamaplan import Experiment, bench
from llamaplan.cost import memory_of, resolve
from llamaplan.domain import Probe, Settings
from llamaplan.engine import EngineRunner
from llamaplan.workflows.support.setups import setup_for_predicting

LONG, SHORT = [Probe("pp", 4096), Probe("tg", 8, 64)], [Probe("pp", 64)]


@pytest.fixture
def card(rig, big_file):
    engine = rig(DESKTOP, [RTX_3090])
    setup = setup_for_predicting(big_file, None, engine)
    return engine, setup, EngineRunner({setup.model: big_file})


def filled(setup, spare_mib):
    """The most experts on the card that leave the server that much."""
    wide = Settings(context=8192, slots=1, gpu_layers=99, batch=4096, ubatch=4096)
    layouts = (resolve(setup, replace(wide, cpu_moe_layers=count)) for count in range(37))
    return next(layout for layout in layouts if memory_of(layout).gpus[0].spare_mib > spare_mib)


def tools_run(engine, action):
    before = len(calls_to(engine))
    result = action()
    return result, [call["tool"] for call in calls_to(engine)[before:]]


def test_a_full_card_is_measured_in_the_server_where_the_bench_would_not_load(card, big_file):
    engine, setup, runner = card
    layout = filled(setup, 0)
    run, tools = tools_run(engine, lambda: runner.measure(layout, LONG, 2, 60))
    assert (run.outcome, run.in_server, tools) == ("ok", True, ["llama-server"])
    assert [(p.probe, len(p.samples_tps)) for p in run.points] == [(p, 2) for p in LONG]
    # A short prompt cuts the bench's micro-batch, and its logits with it.
    run, tools = tools_run(engine, lambda: runner.measure(layout, SHORT, 1, 60))
    assert (run.outcome, run.in_server, tools) == ("ok", False, ["llama-bench"])

    flags = f"-ngl 99 -ub 4096 --n-cpu-moe {layout.settings.cpu_moe_layers}"
    sweep = bench(big_file, flags, experiment=Experiment(repetitions=1), engine=engine)
    assert "measured_in_server" in [warning.code for warning in sweep.warnings]


def test_a_bench_that_runs_out_of_memory_unforeseen_is_tried_in_the_server(card, tmp_path_factory):
    engine, setup, runner = card
    layout = filled(setup, 3500)
    weights_mib = memory_of(layout).gpus[0].weights_mib

    def with_free_mib(free_mib, probes):
        notes = tmp_path_factory.getbasetemp()
        write_engine(engine, [replace(RTX_3090, free_mib=free_mib)], notes=notes)
        run, tools = tools_run(engine, lambda: runner.measure(layout, probes, 1, 60))
        return run.outcome, tools

    assert with_free_mib(weights_mib + 1500, LONG[:1]) == ("ok", ["llama-bench", "llama-server"])
    assert with_free_mib(1000, LONG[:1]) == ("out_of_memory", ["llama-bench", "llama-server"])
    assert with_free_mib(1000, [Probe("tg", 8)]) == ("out_of_memory", ["llama-bench"])


def test_the_dry_runs_fit_is_given_back_the_room_of_its_logits(card):
    engine, setup, runner = card
    settings = Settings(context=8192, slots=1, ubatch=1024)
    runner.resolve(setup, settings)
    words = calls_to(engine)[-1]["words"]
    logits_mib = 1024 * setup.model.vocab_size * 4 / 2**20
    assert 1024 - 1.2 * logits_mib < int(words[words.index("-fitt") + 1]) < 1024

    huge = replace(settings, batch=8192, ubatch=8192)  # its logits outweigh the whole margin
    layout, tools = tools_run(engine, lambda: runner.resolve(setup, huge))
    assert (tools, layout.placement) == ([], resolve(setup, huge).placement)
