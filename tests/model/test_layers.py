import pytest
from model_files import gguf, model_values

from llamaplan.domain import Layer
from llamaplan.model import layer_period, load_model

WINDOW = {"attention.sliding_window": 512}
MAMBA = {"ssm.conv_kernel": 4, "ssm.inner_size": 128, "ssm.state_size": 16}
EVERY_OTHER = {"attention.head_count_kv": [0, 2] * 3}


@pytest.fixture
def load(tmp_path):
    def load(architecture, changes):
        path = tmp_path / "m.gguf"
        path.write_bytes(gguf(model_values(architecture, {"block_count": 6} | changes)))
        return load_model(path)

    return load


def kinds(model):
    return "".join(layer.cache[0] for layer in model.layers)


@pytest.mark.parametrize(
    ("architecture", "changes", "expected", "window_tokens", "period"),
    [
        ("llama", WINDOW, "ffffff", 0, 1),
        ("phi3", WINDOW, "ffffff", 0, 1),
        ("gemma2", {}, "wfwfwf", 4096, 2),
        ("gemma3", WINDOW, "wwwwwf", 512, 6),
        ("gemma3", WINDOW | {"attention.sliding_window_pattern": 3}, "wwfwwf", 512, 3),
        ("gemma3n", WINDOW | {"block_count": 22}, "wwwwf" * 4 + "nn", 512, 5),
        ("llama4", {}, "wwwfww", 8192, 4),
        ("llama4", {"attention.sliding_window": 0}, "ffffff", 0, 1),
        ("cohere2", WINDOW, "wwwfww", 512, 4),
        ("smallthinker", WINDOW, "fwwwfw", 4096, 4),
        ("deci", EVERY_OTHER, "nfnfnf", 0, 2),
        ("mamba", MAMBA | {"attention.head_count": 0}, "rrrrrr", 0, 1),
        ("jamba", MAMBA | EVERY_OTHER, "rfrfrf", 0, 2),
        ("qwen35", MAMBA | {"nextn_predict_layers": 1}, "rrrfrn", 0, 4),
        (
            "nemotron_h",
            MAMBA | EVERY_OTHER | {"feed_forward_length": [0, 0, 9] * 2},
            "rfnfrf",
            0,
            3,
        ),
    ],
)
def test_layer_kinds(load, architecture, changes, expected, window_tokens, period):
    model = load(architecture, changes)
    assert (kinds(model), model.window_tokens) == (expected, window_tokens)
    assert layer_period(model) == period


def test_gemma4_has_narrower_window_heads_and_shared_caches(load):
    changes = {
        "attention.sliding_window_pattern": [True, False] * 3,
        "attention.shared_kv_layers": 2,
        "attention.key_length": 64,
        "attention.key_length_swa": 32,
    }
    model = load("gemma4", WINDOW | changes)
    assert kinds(model) == "wfwfnn"
    assert [layer.key_length for layer in model.layers[:2]] == [32, 64]


@pytest.mark.parametrize(
    ("architecture", "changes", "elements"),
    [
        ("jamba", MAMBA, 3 * 128 + 16 * 128),
        ("lfm2", {"shortconv.l_cache": 3}, 2 * 64),
        ("kimi-linear", {"kda.head_dim": 8, "ssm.conv_kernel": 4}, 3 * 3 * 32 + 8 * 8 * 4),
        ("rwkv7", {"wkv.head_size": 16}, 2 * 64 + 16 * 64),
    ],
)
def test_recurrent_state(load, architecture, changes, elements):
    model = load(architecture, changes | EVERY_OTHER)
    assert model.layers[0] == Layer("recurrent", state_elements=elements)


def test_catalogue_caches():
    assert set(load_model("deepseek-v3").layers) == {Layer("latent", 128, 1, 576, 512)}
    assert kinds(load_model("gpt-oss-20b")) == "wf" * 12
    glm = load_model("glm-4.5-air")
    assert (kinds(glm), glm.mtp_blocks, glm.layers[-1].kv_heads) == ("f" * 46 + "n", 1, 8)
