from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from layouts import blocks_on, device_of, layout_of, machine_with, model_named

from llamaplan.cost import Setup, express, memory_of, resolve
from llamaplan.dialects import named_build
from llamaplan.domain import InputError

ONE, TWO = machine_with("RTX 3090"), machine_with("2x RTX 3090")
QWEN, AIR = "qwen3-30b-a3b:Q4_K_M", "glm-4.5-air:Q4_K_M"
ATTENTION = "attn_output.weight"


def test_ngl_counts_the_output_layer_first_in_llama_cpp_but_not_in_ik():
    assert blocks_on(layout_of(QWEN, "-ngl 48", ONE), "Host", ATTENTION) == [0]
    assert blocks_on(layout_of(QWEN, "-ngl 48", ONE, "ik"), "Host", ATTENTION) == []
    for engine in ("llama.cpp", "ik"):
        devices = device_of(layout_of(QWEN, "-ngl 1", ONE, engine))
        assert (devices["output.weight"], devices["token_embd.weight"]) == ("CUDA0", "Host")


def test_n_cpu_moe_takes_the_first_blocks_in_llama_cpp_and_the_last_in_ik():
    assert blocks_on(layout_of(AIR, "-ngl 99 -ncmoe 3", ONE), "Host") == [1, 2]  # 0 is dense
    assert blocks_on(layout_of(AIR, "-ngl 99 -ncmoe 3", ONE, "ik"), "Host") == [43, 44, 45]


def test_ik_shares_n_cpu_moe_out_between_gpus():
    layout = layout_of(QWEN, "-c 4096 -ngl 99 -ncmoe 4 -ts 1,1", TWO, "ik")
    last = blocks_on(layout, "CUDA0", ATTENTION)[-1]
    assert blocks_on(layout, "Host") == [last - 1, last, 46, 47]


def test_integer_shares_give_exact_layer_counts():
    assert len(blocks_on(layout_of(QWEN, "-ngl 99 -ts 13,36", TWO), "CUDA0", ATTENTION)) == 13


def test_the_first_matching_rule_wins_in_command_line_order():
    first = layout_of(QWEN, r"-ngl 99 -ot 'blk\.0\.=CUDA0' -ncmoe 2", ONE)
    second = layout_of(QWEN, r"-ngl 99 -ncmoe 2 -ot 'blk\.0\.=CUDA0'", ONE)
    assert (blocks_on(first, "Host"), blocks_on(second, "Host")) == ([1], [0, 1])


def test_cuda_visible_devices_picks_and_renumbers():
    machine = machine_with("RTX 3060", "RTX 4090")
    layout = layout_of(QWEN, "-ngl 99", machine)
    settings = replace(layout.settings, environment=(("CUDA_VISIBLE_DEVICES", "1"),))
    (site,) = resolve(layout.setup, settings).placement.sites
    assert (site.name, site.device.name) == ("CUDA0", "RTX 4090")


def test_fit_cuts_the_context_first_and_then_leaves_the_last_experts_in_ram():
    assert 4096 < layout_of("qwen3-coder-30b-a3b:Q4_K_M", "", ONE).placement.context < 262144
    layout = layout_of("qwen3-30b-a3b:Q8_0", "-c 32768", ONE)
    on_host = blocks_on(layout, "Host")
    assert on_host == list(range(on_host[0], 48))
    assert 1024 <= memory_of(layout).rows[0].spare_mib < 1024 + 250


@given(
    model=st.sampled_from([QWEN, AIR, "gpt-oss-20b:MXFP4", "gemma-3-27b:Q8_0"]),
    source=st.sampled_from(["llama.cpp", "ik"]),
    target=st.sampled_from(["llama.cpp", "ik"]),
    layers=st.sampled_from([2, 20, 99]),
    shares=st.sampled_from(["1,1", "1,5", "7,2"]),
    more=st.sampled_from(["", "-ncmoe 9", "-ot '1.ffn_down=CPU,attn_q=CUDA1'", "-dev CUDA1,CUDA0"]),
)
def test_an_expressed_placement_puts_every_tensor_where_it_was(
    model, source, target, layers, shares, more
):
    layout = layout_of(model, f"-c 8192 -ngl {layers} -ts {shares} {more}", TWO, source)
    setup = Setup(model_named(model), TWO, named_build(target))
    settings = express(layout, setup)
    assert not settings.cpu_moe_layers
    assert device_of(resolve(setup, settings)) == device_of(layout)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-ot 'exps=CUDA3'", "CUDA3, but this machine offers CUDA0, CPU"),
        ("-ot '(exps=CPU'", "not valid"),
        ("-ot '(.*.*)*(.*.*)*(.|.|.)*[0-9]{9}=CPU'", "too large or too slow"),
        ("-ot '((a{999}){999}){999}=CPU'", "too large or too slow"),
        ("--rpc 127.0.0.1:1", "does not describe"),
    ],
)
def test_flags_that_cannot_be_placed_are_refused_with_the_cause(flags, cause):
    with pytest.raises(InputError, match=cause):
        layout_of(QWEN, flags, ONE)


def test_iks_fit_moves_the_last_blocks_experts_until_the_margin_is_kept():
    layout = layout_of(QWEN, "-c 32768 --fit", machine_with("RTX 3060"), "ik")
    on_host = blocks_on(layout, "Host")
    assert 20 < len(on_host) < 40
    assert on_host == list(range(48 - len(on_host), 48))
    assert 0 < memory_of(layout).gpus[0].spare_mib < 1024 + 400
