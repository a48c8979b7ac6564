"""What someone who knows the engines would look for before signing a plan."""

import random

import pytest
from layouts import machine_with, model_named
from planning.upgrades import planned, random_upgrade, score

from llamaplan import InputError, Workload, plan, predict
from llamaplan.cost import memory_of, resolve
from llamaplan.cost.setup import Setup
from llamaplan.dialects import flags_where
from llamaplan.domain import Build
from llamaplan.domain.warnings import warning_codes
from llamaplan.engine.jobs import Allocation
from llamaplan.workflows.support.dry_runs import gpu_excesses_mib

# A plan keeps an unquantized cache, all threads or all blocks on GPUs until another gains 3%.
_WITHIN_A_HURDLE = 0.97


def why(found, flag):
    return next(reason.why for reason in found.reasons if flag in reason.flags.split())


@pytest.mark.parametrize("seed", range(30))
def test_more_hardware_never_gives_a_slower_plan(seed):
    question, before, after, more = random_upgrade(random.Random(seed))
    had, has = planned(question, before), planned(question, after)
    assert score(has) >= _WITHIN_A_HURDLE * score(had), (question, more)


def test_two_gib_more_do_not_slow_a_document():
    small, large = (
        plan(
            "minimax-m2:Q4_K_M",
            machine=machine_with(card, cpu="EPYC 7532", ram="128GB DDR4-2933 8ch"),
            workload="document",
        )
        for card in ("RTX 3060 12GB pcie 4.0 x8", "RTX 3060 14GB pcie 4.0 x8")
    )
    assert large.speed[-1].pp.tps >= small.speed[-1].pp.tps


@pytest.mark.parametrize("flags", ["", "-ngl 999", "-sm layer"])
def test_a_host_that_does_not_help_is_left_out(flags):
    machine = machine_with("RTX 3090", rpc=["10.0.0.2:50052 RTX 3060 12GB 1GbE"])
    found = plan("qwen3-32b:Q4_K_M", flags, machine=machine)
    assert "--rpc" not in found.command
    assert "does not help" in found.notes[0]


@pytest.mark.parametrize("engine", ["llama.cpp", "ik_llama.cpp"])
@pytest.mark.parametrize(
    ("model", "cards"), [("llama-3.3-70b:Q4_K_M", 4), ("minimax-m2:Q3_K_M", 6)]
)
def test_equal_cards_get_equal_loads(model, cards, engine):
    machine, names = machine_with(f"{cards}x RTX 3090"), (f"CUDA{n}" for n in range(cards))
    free = plan(model, machine=machine, engine=engine)
    on_all = plan(model, f"-dev {','.join(names)}", machine=machine, engine=engine)
    assert len(on_all.memory[:-1]) == cards
    assert len(free.memory[:-1]) == cards or free.turn_s < on_all.turn_s
    for found in (free, on_all):
        loads_mib = [row.total_mib for row in found.memory[:-1]]
        block_mib = sum(loads_mib) / len(found.blocks)
        assert max(loads_mib) - min(loads_mib) <= 1.5 * block_mib


@pytest.mark.parametrize("engine", ["llama.cpp", "ik_llama.cpp"])
@pytest.mark.parametrize("cards", [("RTX 5090", "Tesla P40"), ("2x RTX 3090",)])
def test_a_card_that_would_hold_nothing_is_left_out(cards, engine):
    found = plan("gpt-oss-20b", machine=machine_with(*cards), engine=engine)
    assert {row.device for row in found.memory[:-1]} == {block.device for block in found.blocks}


def test_a_larger_micro_batch_is_no_remedy_for_a_prompt_that_fits_in_one():
    def bottleneck(ubatch):
        flags = f"-c 32768 -ngl 99 -cmoe -ub {ubatch}"
        return predict("gpt-oss-120b", flags, machine=machine_with("RTX 3090")).bottleneck

    assert "larger micro-batch" in bottleneck(512)
    assert "larger micro-batch" not in bottleneck(1024)


def test_a_block_stays_on_the_cpu_only_for_a_true_reason():
    machine = machine_with("RTX 3060 12GB", cpu="Ryzen 5 5600", ram="32GB DDR4-3200")
    experts_first = plan("gpt-oss-20b", machine=machine, workload=Workload(context=131072))
    assert {block.device for block in experts_first.blocks} == {"CUDA0"}
    too_large = plan("qwen3-32b:Q4_K_M", machine=machine)
    assert "not all fit" in why(too_large, "-ngl")


def test_a_pipeline_is_given_up_before_any_weight():
    asked = {"workload": Workload(context=131072), "machine": machine_with("2x RTX 3090")}
    flags = "-b 6144 -ub 6144 -ctk f16 -sm layer"
    found = plan("qwen3-coder-30b-a3b:Q6_K", flags, **asked)
    assert "pipeline" in why(found, "-ot")
    assert found.memory[-1].weights_mib < 300
    without_rule = flags_where(found.command[3:], lambda flag: flag != "-ot")
    overfull = predict("qwen3-coder-30b-a3b:Q6_K", without_rule, **asked)
    assert not overfull.fits
    assert "pipeline_overfills" in warning_codes(overfull.warnings)


def test_an_ik_plan_that_uses_no_gpu_streams_nothing_to_it():
    machine = machine_with("GTX 1060 1GB pcie 3.0 x1", cpu="EPYC 9554")
    found = plan("qwen3-30b-a3b", machine=machine, engine="ik_llama.cpp")
    assert (found.settings.gpu_layers, found.settings.streaming) == (0, False)
    again = predict("qwen3-30b-a3b", found.command[3:], machine=machine, engine="ik_llama.cpp")
    assert again.speed == found.speed


def test_each_card_keeps_its_own_fit_target():
    found = plan("gpt-oss-120b", "--fit-target 512,14000", machine=machine_with("2x RTX 3090"))
    spare_mib = {row.device: row.spare_mib for row in found.memory}
    assert 512 <= spare_mib["CUDA0"] < 2000
    assert 14000 <= spare_mib["CUDA1"] < 15500


@pytest.mark.parametrize(("engine", "mode"), [("llama.cpp", "tensor"), ("ik_llama.cpp", "graph")])
def test_a_split_of_tensors_gets_no_shares_meant_for_layers(engine, mode):
    machine = machine_with("RTX 3090", "RTX 3060 12GB")
    found = plan("qwen3-32b:Q4_K_M", f"-sm {mode}", machine=machine, engine=engine)
    assert "-ts" not in found.command


def test_a_tensor_split_that_the_engine_refuses_is_refused():
    with pytest.raises(InputError, match="no -sm tensor"):
        plan("minimax-m2:Q3_K_M", "-sm tensor", machine=machine_with("2x RTX 3090"))


def test_numa_spreads_only_a_mapped_file():
    machine = machine_with("RTX 3090", cpu="2x Xeon Gold 6138", ram="144GB")
    found = plan("glm-4.5-air:Q8_0", machine=machine)
    assert (found.settings.numa, found.settings.load_mode) == ("distribute", "mmap")
    held = plan("glm-4.5-air:Q8_0", "-lm none", machine=machine)
    assert "memory" not in why(held, "--numa")
    assert "numa_needs_mmap" in warning_codes(held.warnings)


def test_the_dry_runs_logits_are_no_excess_but_its_weights_are():
    setup = Setup(model_named("qwen3.6-35b-a3b"), machine_with("RTX 3090"), Build())
    layout = resolve(setup, plan("qwen3.6-35b-a3b", machine=setup.machine).settings)
    ours = memory_of(layout).gpus[0]
    for more_mib in (0, 700):
        theirs = Allocation("CUDA0", ours.weights_mib + more_mib, ours.context_mib, 4457)
        assert gpu_excesses_mib(layout, {"CUDA0": theirs}) == pytest.approx({"CUDA0": more_mib})


def test_many_plain_rules_are_not_too_slow():
    parts = ("gate", "up", "down")
    flags = " ".join(f"-ot blk.{b}.ffn_{p}_exps=CPU" for b in range(3, 61) for p in parts)
    machine = machine_with("RTX 3090", ram="512GB")
    found = predict("deepseek-v3", f"-c 4096 -ngl 99 {flags}", machine=machine)
    assert {block.expert_devices for block in found.blocks[3:]} == {("Host",)}
