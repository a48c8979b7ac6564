import pytest
from layouts import layout_of, machine_with

from llamaplan.cost import Timing, shipped
from llamaplan.domain import Probe


def seconds(link, probe):
    machine = machine_with(rpc=[f"10.0.0.2:50052 RTX 3090 {link}"])
    layout = layout_of("llama-3.1-8b:Q8_0", "--rpc 10.0.0.2:50052 -ngl 99 -c 4096", machine)
    return Timing(layout, shipped().rates).seconds(probe)


def test_a_token_waits_for_the_networks_round_trips():
    token = Probe("tg", 1)
    assert seconds("10GbE 5.1ms", token) - seconds("10GbE 0.1ms", token) == pytest.approx(4 * 0.005)


def test_a_prompts_activations_cross_the_link_both_ways():
    prompt, size_bits = Probe("pp", 512), 2 * 512 * 4096 * 32
    slower_s = seconds("1GbE 0.1ms", prompt) - seconds("10GbE 0.1ms", prompt)
    assert slower_s == pytest.approx(size_bits / 1e9 - size_bits / 10e9, rel=0.1)
