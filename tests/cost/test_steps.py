from dataclasses import replace

import pytest
from layouts import layout_of, machine_with

from llamaplan.cost import Timing, shipped
from llamaplan.cost.time.step import Step, touched_experts
from llamaplan.domain import Probe

PLACEMENTS = {"on the card": "-ngl 99", "hybrid": "-ngl 99 -cmoe", "on the CPU": "-dev none"}


@pytest.fixture(params=PLACEMENTS.values(), ids=PLACEMENTS)
def timing(request):
    flags = f"-c 32768 {request.param}"
    layout = layout_of("qwen3-30b-a3b:Q4_K_M", flags, machine_with("RTX 3090"))
    return Timing(layout, shipped().rates)


def step_s(timing, step):
    return sum(timing.plain.step(step).values())


def test_a_prompt_of_one_token_takes_as_long_as_a_generated_one(timing):
    assert timing.seconds(Probe("pp", 1, 4096)) == timing.seconds(Probe("tg", 1, 4096))


def test_drafts_cost_less_than_as_many_users_and_those_less_than_as_many_steps(timing):
    one = step_s(timing, Step.generating(4096))
    drafts = step_s(timing, Step.generating(4096, drafts=7))
    users = step_s(timing, Step.generating(4096, users=8))
    assert one < drafts < users < 8 * one


# Publicly measured: GLM-4.7-Flash in ml-explore/mlx-lm#1485, Laguna XS in Luce-Org/lucebox#501.
@pytest.mark.parametrize(
    ("share", "tokens", "times"), [(4 / 64, 2, 1.74), (8 / 256, 8, 4.9), (8 / 256, 15, 7.4)]
)
def test_neighbouring_tokens_share_experts_as_was_measured(share, tokens, times):
    touched = touched_experts(share, tokens, 1, shipped().rates)
    assert touched / share == pytest.approx(times, rel=0.15)


def test_separate_texts_touch_no_fewer_experts_than_neighbours_were_measured_to():
    share = 8 / 256
    assert touched_experts(share, 8, 8, shipped().rates) / share > 4.9 * 0.95


def test_wide_vectors_speed_tiled_kernels_alone():
    def gain(engine):
        narrow = machine_with()
        narrow = replace(narrow, cpu=replace(narrow.cpu, isa="avx2", vector_bits_per_cycle=512))
        wide = replace(narrow, cpu=replace(narrow.cpu, isa="amx", vector_bits_per_cycle=1024))
        slow, fast = (
            Timing(
                layout_of("qwen3-30b-a3b:Q6_K", "", machine, engine), shipped().rates
            ).plain.step(Step.reading(512, 0))["cpu_arithmetic"]
            for machine in (narrow, wide)
        )
        return slow / fast

    assert gain("llama.cpp") == pytest.approx(1, abs=0.01)
    assert gain("ik") > 1.5
