import json
import re
from math import prod

import pytest
from model_configs import CONFIGS

from llamaplan.domain import InputError
from llamaplan.model import catalogue_shape, list_quants, load_model
from llamaplan.model.architectures.hf_config import config_blueprint

# Their published files differ from what the converter makes of the config today.
DIFFERING = {
    "glm-5.2": ".indexer.",  # stored in every block
    "mistral-small-4-119b": "_exps",  # gate and up are fused
    "qwen3.8-flash-next": "per_layer_token_embd",  # padded
    "step-3.7-flash": r"blk.4[5-7]\.",  # the MTP blocks are a side file
}
# Their absence has a meaning of its own.
MAY_BE_ABSENT = {"num_key_value_heads", "head_dim", "tie_word_embeddings", "use_double_wide_mlp"}


@pytest.mark.parametrize("name", CONFIGS)
def test_a_config_gives_the_catalogues_model(tmp_path, name):
    def shapes(model):
        differs = re.compile(DIFFERING.get(name, "^$")).search
        return {tensor.name: tensor.shape for tensor in model.tensors if not differs(tensor.name)}

    (tmp_path / "config.json").write_text(json.dumps(CONFIGS[name]), encoding="utf-16")
    model, expected = load_model(f"{tmp_path}:q8_0"), load_model(name)
    assert shapes(model) == shapes(expected)
    assert model.layers[: expected.block_count] == expected.layers
    assert catalogue_shape(model) is not None
    assert load_model(model.spec).tensors == model.tensors


def test_a_config_without_a_quant_says_which_it_took(tmp_path):
    (path := tmp_path / "config.json").write_text(json.dumps(CONFIGS["llama-3.1-8b"]))
    assert "this is Q4_K_M" in load_model(path).warnings[0]
    assert list_quants(str(path))[-1] == "F32"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("[1]", "not a model's config"),
        ('{"model_type": "bert"}', "'bert'"),
        (json.dumps(CONFIGS["qwen3-32b"] | {"hidden_size": None}), "no embedding_length"),
        (json.dumps(CONFIGS["qwen3-32b"] | {"hidden_size": [1]}), "not a whole number"),
        (json.dumps(CONFIGS["qwen3-32b"] | {"num_hidden_layers": 10**9}), "outside the limit"),
        (json.dumps(CONFIGS["qwen3-32b"] | {"num_key_value_heads": 0}), "no num_key_value_heads"),
        (json.dumps(CONFIGS["qwen3-30b-a3b"] | {"num_experts": None}), "no num_experts"),
        (json.dumps(CONFIGS["mixtral-8x7b"] | {"num_local_experts": 0}), "no num_experts"),
        (json.dumps(CONFIGS["hy3"] | {"moe_intermediate_size": None}), "no moe_intermediate_size"),
        (json.dumps(CONFIGS["gemma-4-e2b"] | {"layer_types": ["a"]}), "1 values of layer_types"),
        (json.dumps(CONFIGS["deepseek-v4-flash"] | {"compress_ratios": "4"}), "not a whole number"),
    ],
    ids=range(13),
)
def test_bad_configs_are_refused(tmp_path, text, message):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(InputError, match=message):
        load_model(tmp_path)


@pytest.mark.parametrize("name", [name for name in CONFIGS if name != "gemma-3-27b"])
def test_a_config_that_lacks_a_setting_is_refused_or_has_a_default_for_it(name):
    def blueprint(settings):
        return config_blueprint(json.dumps(settings), name)

    # Gemma 3's released configs lean on transformers' defaults, so ours do too.
    whole = CONFIGS[name].get("text_config", CONFIGS[name])
    expected = sum(map(prod, blueprint(whole).shapes.values()))
    for key in whole.keys() - MAY_BE_ABSENT:
        try:
            shapes = blueprint(whole | {key: None}).shapes
        except InputError:
            continue
        assert sum(map(prod, shapes.values())) == pytest.approx(expected, rel=0.06), key


def test_a_gemma_4_config_need_not_name_what_only_the_e_models_have():
    whole = CONFIGS["gemma-4-26b-a4b"].get("text_config", CONFIGS["gemma-4-26b-a4b"])
    short = {key: value for key, value in whole.items() if not re.search("per_layer|tie_", key)}
    assert len(short) < len(whole)
    shapes = [config_blueprint(json.dumps(settings), "gemma").shapes for settings in (short, whole)]
    assert shapes[0] == shapes[1]
