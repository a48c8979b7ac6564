import json

import pytest

from llamaplan.domain import InputError
from llamaplan.model import catalogue_shape, list_quants, load_model

NAMES = "num_hidden_layers hidden_size intermediate_size num_attention_heads num_key_value_heads"


def config(model_type, vocab_size, *sizes, **others):
    common = {"model_type": model_type, "vocab_size": vocab_size, "max_position_embeddings": 4096}
    return common | dict(zip(NAMES.split(), sizes, strict=True)) | others


LINEAR = {
    "head_dim": 256,
    "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 32,
    "moe_intermediate_size": 512,
    "shared_expert_intermediate_size": 512,
}
CONFIGS = {
    "qwen3-32b": config("qwen3", 151936, 64, 5120, 25600, 64, 8, head_dim=128, rope_scaling=None),
    "qwen3-30b-a3b": config("qwen3_moe", 151936, 48, 2048, 6144, 32, 4, head_dim=128,
        num_experts=128, num_experts_per_tok=8, moe_intermediate_size=768),
    "qwen3-next-80b-a3b": config("qwen3_next", 151936, 48, 2048, 5120, 16, 2, **LINEAR,
        num_experts=512, num_experts_per_tok=10),
    "qwen3.6-35b-a3b": {"model_type": "qwen3_5_moe", "text_config": config("qwen3_5_moe_text",
        248320, 40, 2048, None, 16, 2, **LINEAR, num_experts=256, num_experts_per_tok=8)},
    "deepseek-v3": config("deepseek_v3", 129280, 61, 7168, 18432, 128, 128, n_routed_experts=256,
        num_experts_per_tok=8, n_shared_experts=1, moe_intermediate_size=2048, q_lora_rank=1536,
        kv_lora_rank=512, qk_nope_head_dim=128, qk_rope_head_dim=64, v_head_dim=128,
        first_k_dense_replace=3, num_nextn_predict_layers=1),
    "glm-4.7": config("glm4_moe", 151552, 92, 5120, 12288, 96, 8, head_dim=128, use_qk_norm=True,
        attention_bias=True, n_routed_experts=160, num_experts_per_tok=8, n_shared_experts=1,
        moe_intermediate_size=1536, first_k_dense_replace=3, num_nextn_predict_layers=1),
    "gpt-oss-20b": config("gpt_oss", 201088, 24, 2880, 2880, 64, 8, head_dim=64,
        num_local_experts=32, experts_per_token=4, sliding_window=128, attention_bias=True),
    "minimax-m2": config("minimax_m2", 200064, 62, 3072, 1536, 48, 8, head_dim=128, rotary_dim=64,
        num_local_experts=256, num_experts_per_tok=8, use_qk_norm=True),
    "mixtral-8x7b": config("mixtral", 32000, 32, 4096, 14336, 32, 8, num_local_experts=8,
        num_experts_per_tok=2),
    "llama-3.1-8b": config("llama", 128256, 32, 4096, 14336, 32, 8,
        rope_scaling={"rope_type": "llama3"}),
    "granite-3.1-1b-a400m": config("granitemoe", 49155, 24, 1024, 512, 16, 8, num_local_experts=32,
        num_experts_per_tok=8, tie_word_embeddings=True),
    "gemma-3-27b": {"text_config": config("gemma3_text", 262144, 62, 5376, 21504, 32, 16,
        head_dim=128, sliding_window=1024)},
}  # fmt: skip


@pytest.mark.parametrize("name", CONFIGS)
def test_a_config_gives_the_catalogues_model(tmp_path, name):
    (tmp_path / "config.json").write_text(json.dumps(CONFIGS[name]), encoding="utf-16")
    model, expected = load_model(f"{tmp_path}:q8_0"), load_model(f"{name}:Q8_0")
    assert (model.tensors, model.layers) == (expected.tensors, expected.layers)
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
    ],
    ids=range(7),
)
def test_bad_configs_are_refused(tmp_path, text, message):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(InputError, match=message):
        load_model(tmp_path)
