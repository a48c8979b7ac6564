from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from layouts import machine_with, model_named

from llamaplan import (
    DoesNotFitError,
    InputError,
    Workload,
    compare,
    describe_machine,
    plan,
    predict,
)
from llamaplan.calibration.local import Predictor
from llamaplan.cost import Layout, Setup, memory_of
from llamaplan.cost.placement.places import follow_layers
from llamaplan.cost.table import table_of
from llamaplan.dialects import parse_flags, shell_line
from llamaplan.domain import Build, Placement
from llamaplan.model import synthetic_model
from llamaplan.planning import Space, best_plan
from llamaplan.workflows.support.plan_tasks import task_for

THREADRIPPER = machine_with("2x RTX 3090", cpu="Threadripper PRO 5975WX", ram="256GB DDR4-3200 8ch")
GPUS = ["RTX 3090", "RTX 3060", "RTX 4060 pcie 3.0 x4", "RX 7900 XTX", "RTX PRO 6000", "Tesla P40"]
MODELS = ["qwen3-30b-a3b:Q8_0", "gpt-oss-120b:MXFP4", "glm-4.5-air:Q4_K_M", "gemma-3-27b:Q8_0"]
MODELS += ["deepseek-v3:UD-Q2_K_XL", "qwen3.6-35b-a3b:Q4_K_M", "llama-3.3-70b:Q4_K_M"]


@pytest.mark.parametrize("quant", ["IQ4_XS", "UD-Q4_K_XL"])
def test_the_480b_fits_two_3090s_and_256_gb(quant):
    result = plan(
        f"qwen3-coder-480b-a35b:{quant}", machine=THREADRIPPER, workload=Workload(context=32768)
    )
    assert result.fits
    assert result.command[:3] == (
        "llama-server",
        "-hf",
        f"unsloth/Qwen3-Coder-480B-A35B-Instruct-GGUF:{quant}",
    )
    assert all(row.total_mib > 0.9 * row.capacity_mib for row in result.memory[:2])
    explained = " ".join(reason.flags for reason in result.reasons)
    assert all(flag in explained for flag in result.command[3:] if flag.startswith("-"))


@settings(max_examples=40)
@given(
    model=st.sampled_from(MODELS),
    gpus=st.lists(st.sampled_from(GPUS), max_size=3),
    ram=st.sampled_from(["16GB", "64GB", "256GB"]),
    context=st.sampled_from([1000, 32768, 131072]),
    engine=st.sampled_from(["llama.cpp", "llama.cpp@9222", "ik_llama.cpp"]),
    goal=st.sampled_from(["request", "pp", "tg"]),
)
def test_a_plan_always_fits_when_its_command_is_read_back(model, gpus, ram, context, engine, goal):
    options = {
        "machine": machine_with(*gpus, ram=ram),
        "engine": engine,
        "workload": Workload(context=context),
    }
    try:
        planned = plan(model_named(model), goal=goal, **options)
    except DoesNotFitError as error:
        assert "GiB short" in str(error)
        return
    again = predict(model_named(model), command=shell_line(planned.command), **options)
    assert again.fits
    assert (again.memory, again.speed) == (planned.memory, planned.speed)
    assert (again.opening_s, again.turn_s) == (planned.opening_s, planned.turn_s)
    assert again.settings.cache_type_k in ("f16", "q8_0")
    assert not [w for w in again.warnings if "-ot" in w or "grow" in w or "Gate and up" in w]


def exhaustive_cost(space, layout):
    """Every split of the layers, and for each block every choice of experts kept on its GPU."""
    setup, table = layout.setup, table_of(layout.setup.model)
    sites, blocks = layout.placement.sites, layout.setup.model.block_count
    host, best = len(sites), np.inf
    for counts in product(range(blocks + 2), repeat=host):
        if sum(counts) > blocks + 1:
            continue
        layers = np.repeat(
            np.array([host, *range(host)], np.uint8), [blocks + 1 - sum(counts), *counts]
        )
        for moved in product(range(4), repeat=blocks):
            places = follow_layers(layout, layers)
            choice = np.array([*moved, 0])[table.layer]
            places[
                table.is_expert & np.where(table.is_down, choice & 1, choice & 2).astype(bool)
            ] = host
            placement = Placement(sites, layers.tobytes(), places.tobytes(), 4096, any(moved))
            trial = Layout(setup, layout.settings, placement)
            if all(row.spare_mib >= space.task.margin_mib for row in memory_of(trial).rows):
                best = min(best, space.cost(trial))
    return best


@pytest.mark.parametrize(
    "gpus", [["RTX 3090 2GB"], ["RTX 3090 3GB"], ["RTX 3060 2GB", "RTX 4090 2GB"]]
)
def test_small_cases_match_exhaustive_search(gpus):
    model = synthetic_model(
        blocks=3,
        embedding_length=2048,
        heads=32,
        expert_count=128,
        experts_used=8,
        expert_length=1024,
    )
    setup = Setup(model, machine_with(*gpus), Build())
    space = Space(task_for(setup, Predictor(), parse_flags([]), Workload(context=4096), "request"))
    found = best_plan(space)
    assert space.cost(found.layout) == pytest.approx(
        exhaustive_cost(space, found.layout), rel=0.005
    )
    layouts = (
        space.layout(genome)
        for genome in product(
            *(range(len(k.values)) for k in space.knobs[:3]), *((i,) for i in found.genome[3:])
        )
    )
    assert space.cost(found.layout) <= 1.02 * min(
        space.cost(layout) for layout in layouts if layout
    )


def test_the_best_connected_gpu_goes_first():
    result = plan(
        "glm-4.5-air:Q8_0", machine=machine_with("RTX 3090 pcie 3.0 x4", "RTX 3090 pcie 4.0 x16")
    )
    assert result.settings.devices == ("CUDA1", "CUDA0")


def test_a_narrow_link_loses_to_a_strong_cpu():
    machine = machine_with("RTX 3090 pcie 3.0 x1", cpu="EPYC 9554", ram="384GB")
    result = plan("glm-4.5-air:Q8_0", machine=machine, workload=Workload("chat"))
    assert "--no-op-offload" in result.command


def test_unequal_gpus_are_each_filled():
    result = plan("gpt-oss-120b:MXFP4", machine=machine_with("RTX 4090", "RTX 3060"))
    assert [512 <= row.spare_mib < 1200 for row in result.memory[:2]] == [True, True]


def test_goals_pull_in_their_own_directions():
    machine = machine_with("RTX 3060")
    by_goal = {
        g: plan("qwen3-30b-a3b:Q4_K_M", machine=machine, goal=g).speed[-1] for g in ("pp", "tg")
    }
    assert by_goal["pp"].pp.tps > by_goal["tg"].pp.tps
    assert by_goal["tg"].tg.tps > by_goal["pp"].tg.tps


def test_the_largest_context_fits_and_a_step_more_does_not():
    machine = machine_with(ram="24GB")
    result = plan("qwen3-coder-30b-a3b:Q4_K_M", machine=machine, goal="context")
    assert result.fits
    assert "quantized" in " ".join(result.notes)
    with pytest.raises(DoesNotFitError, match="a context of"):
        plan(
            "qwen3-coder-30b-a3b:Q4_K_M",
            machine=machine,
            workload=Workload(context=result.request.context + 256),
        )


def test_when_nothing_fits_what_it_names_does():
    machine = machine_with("RTX 3090", ram="128GB")
    with pytest.raises(DoesNotFitError) as caught:
        plan("qwen3-coder-480b-a35b:IQ4_XS", machine=machine)
    words = str(caught.value).split()
    enough = replace(
        machine, ram=replace(machine.ram, size_gib=float(words[words.index("with") + 1]))
    )
    assert plan("qwen3-coder-480b-a35b:IQ4_XS", machine=enough).fits
    assert plan(words[-1].rstrip("."), machine=machine).fits


def test_held_flags_stay():
    result = plan(
        "qwen3-30b-a3b:Q8_0",
        "-ub 256 -t 5 -ctk q4_0 -ctv q4_0 --jinja",
        machine=machine_with("RTX 3090"),
    )
    s = result.settings
    assert (s.ubatch, s.threads, s.cache_type_k, s.extra) == (256, 5, "q4_0", ("--jinja",))


def test_an_ik_file_is_planned_for_ik_and_refused_for_mainline():
    assert plan("glm-4.7:IQ3_KS", machine=THREADRIPPER).build.is_ik
    with pytest.raises(InputError, match=r"only ik_llama\.cpp reads.*iq3_ks"):
        plan("glm-4.7:IQ3_KS", machine=THREADRIPPER, engine="llama.cpp")


def test_a_remote_host_takes_layers_only_when_it_helps():
    machine = machine_with(ram="64GB", rpc=["10.0.0.2:50052 cpu Ryzen 7 5700X 64GB DDR4-3200 1GbE"])
    large, small = (plan(m, machine=machine) for m in ("glm-4.5-air:Q6_K", "qwen3-30b-a3b:Q4_K_M"))
    assert [row.device for row in large.memory] == ["RPC0", "Host"]
    assert large.memory[0].total_mib < 62 * 1024
    assert large.remote_commands[0].command[:5] == (
        "ggml-rpc-server",
        "-H",
        "10.0.0.2",
        "-p",
        "50052",
    )
    assert "without it, the model does not fit" in large.notes[0]
    assert any("no authentication" in warning for warning in large.warnings)
    assert "--rpc" not in small.command
    assert "does not help" in small.notes[0]


def test_compare_plans_each_quant_and_judges_each_change():
    machine = machine_with("RTX 3090", ram="64GB DDR5-4800")
    table = compare(
        "glm-4.5-air", quants=["Q4_K_M", "Q8_0"], changes=["ram=192GB"], machine=machine
    )
    assert [row.plan is not None for row in table.rows] == [True, True, False, True]
    assert table.rows[0].download_command[:2] == ("hf", "download")
    assert any("Q4_K_M, 'ram=192GB' is a waste" in text for text in table.findings)
    assert any("Q8_0, 'ram=192GB' makes it fit" in text for text in table.findings)


def test_held_flags_that_leave_room_are_built_on():
    machine, model = machine_with("RTX 3090"), "qwen3-30b-a3b:Q8_0"
    result = plan(model, "-ngl 99 -ctk q8_0 -c 0 -fitt 3000 -m mine.gguf", machine=machine)
    s = result.settings
    assert (s.gpu_layers, s.cache_type_v, s.context, bool(s.overrides)) == (99, "q8_0", 40960, True)
    assert result.memory[0].spare_mib >= 3000
    assert result.command[1:3] == ("-m", "mine.gguf")
    assert plan(model, "-np 4", machine=machine).request.cells <= 8192


@pytest.mark.parametrize(
    ("flags", "workload", "cause"),
    [
        ("-ctv q8_0 -fa off", Workload(), "needs flash attention"),
        ("-c 8192", Workload(context=65536), "disagree"),
        ("", Workload("chat", 4096, 4000, 4000), "Raise --ctx"),
        ("", Workload("chat", 65536, 61440, None, (61440,)), "Raise --ctx"),
        ("-np 4", Workload("chat", 32768, 9000), "a slot's context of 8k"),
        ("-np 2", Workload(users=4), "needs as many slots"),
        ("-c 8192", Workload(context=8192, users=2), "for each of 2"),
    ],
)
def test_wishes_that_contradict_each_other_are_refused(flags, workload, cause):
    with pytest.raises(InputError, match=cause):
        plan("qwen3-30b-a3b:Q8_0", flags, machine=machine_with("RTX 3090"), workload=workload)


@pytest.mark.parametrize(
    ("gpus", "flags", "said"),
    [
        (["Voodoo 3"], "", "not in the catalogue; assuming 8GB"),
        (["RTX 3090", "RX 7900 XTX"], "", "both CUDA and ROCm"),
        (["RTX 3090"], "-ncffn 8", "leave out the effect of -ncffn"),
        ([], "-ngl 99", "has no GPU"),
    ],
)
def test_what_the_figures_cannot_vouch_for_is_a_warning(gpus, flags, said):
    assert said in " ".join(predict("gpt-oss-20b", flags, machine=machine_with(*gpus)).warnings)


@pytest.mark.parametrize("engine", ["llama.cpp", "ik_llama.cpp"])
@pytest.mark.parametrize(
    ("model", "gpus"),
    [
        ("gpt-oss-120b:MXFP4", ["RTX 3090"]),
        ("gpt-oss-120b:MXFP4", ["RTX 4090", "RTX 3060 12GB"]),
        ("llama-3.3-70b:Q4_K_M", ["RTX 3090"]),
        ("qwen3-30b-a3b:Q4_K_M", ["none"]),
    ],
)
def test_a_simple_plan_has_plain_numbers_and_says_what_that_costs(model, gpus, engine):
    options = {"machine": describe_machine(ram="96GB", gpus=gpus), "engine": engine}
    simple = plan(model, simple=True, **options)
    assert not simple.settings.overrides and not simple.levers and 0.99 < simple.plan_gain < 1.3
    assert bool(simple.settings.cpu_moe_layers) == ("120b" in model)
    again = predict(model, simple.command[3:], **options)
    assert again.fits and again.memory == simple.memory
