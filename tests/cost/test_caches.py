from dataclasses import replace

import pytest
from layouts import layout_of, machine_with, model_named

import llamaplan
from llamaplan.cost import Timing, memory_of, shipped
from llamaplan.domain import Probe
from llamaplan.model import synthetic_model, write_stand_in

DENSE, CPU = model_named("llama-3.1-8b:Q4_K_M"), machine_with()


def with_layers(**changes):
    return replace(DENSE, layers=tuple(replace(layer, **changes) for layer in DENSE.layers))


def test_a_block_with_attention_and_a_state_pays_for_both():
    plain, both = (
        layout_of(model, "-c 4096 -np 2", CPU)
        for model in (DENSE, with_layers(state_elements=2**20))
    )
    assert memory_of(both).host.context_mib - memory_of(plain).host.context_mib == 32 * 2 * 4
    plain_s, both_s = (
        Timing(layout, shipped().rates).parts(Probe("tg", 8, 2048))["cpu_attention"]
        for layout in (plain, both)
    )
    assert both_s > 1.05 * plain_s


def test_a_kind_without_a_class_is_refused():
    with pytest.raises(llamaplan.InputError, match="cache of the kind 'holographic'"):
        llamaplan.predict(with_layers(cache="holographic"), machine=CPU)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: replace(model, architecture="next-years"),
        lambda model: replace(
            model, metadata={**model.metadata, "attention.indexer.key_length": 128}
        ),
    ],
)
def test_a_files_unknown_cache_is_warned_of_wherever_it_is_priced(change, tmp_path):
    path = write_stand_in(change(synthetic_model()), tmp_path / "m.gguf", filled=False)
    for verb in (llamaplan.plan, llamaplan.predict, llamaplan.compare):
        assert "cache_estimated" in llamaplan.to_json(verb(path, machine=CPU))["warning_codes"]
