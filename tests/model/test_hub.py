import json
import os

import pytest
from fakes.hub import serving
from model_files import gguf, model_values, three_shards

from llamaplan.domain import InputError
from llamaplan.model import download_command, list_quants, load_model

SPEC = "acme/m-GGUF:Q4_K_M"
VOCABULARY = {"tokenizer.ggml.tokens": ["x" * 500] * 1000}  # more than one ranged read
FILES = three_shards("Q4_K_M/m-Q4_K_M", VOCABULARY) | {
    "m-UD-Q4_K_M.gguf": gguf(model_values()),
    "m-q8_0.gguf": gguf(model_values()) + bytes(8 * 2**20),
    "mmproj-F16.gguf": b"",
}


@pytest.fixture
def hub(monkeypatch):
    with serving(FILES, monkeypatch) as server:
        yield server


def test_a_split_quant_loads_from_its_headers(hub):
    model = load_model("acme/m-GGUF:q4_k_m")
    assert (len(model.tensors), model.path, model.hf_ref, model.spec) == (3, None, SPEC, SPEC)
    assert download_command(model) == ["hf", "download", "acme/m-GGUF", *list(FILES)[:3]]
    assert {headers["Authorization"] for headers in hub.requests} == {"Bearer made-up"}
    assert list_quants("acme/m-GGUF") == ["UD-Q4_K_M", "Q4_K_M", "Q8_0"]


def test_only_the_header_is_fetched_even_from_a_pasted_link(hub):
    assert load_model("https://huggingface.co/acme/m-GGUF/blob/main/m-q8_0.gguf").quant == "Q8_0"
    assert hub.bytes_asked < 2**20


def test_the_cache_serves_offline_and_survives_damage(hub, home, monkeypatch):
    first = load_model(SPEC)
    hub.requests.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert load_model(SPEC).tensors == first.tensors
    with pytest.raises(InputError, match="HF_HUB_OFFLINE"):
        load_model("acme/m-GGUF:Q8_0")
    assert not hub.requests
    monkeypatch.delenv("HF_HUB_OFFLINE")
    for path in home.rglob("*.json"):
        path.write_text("[1")
    assert load_model(SPEC).tensors == first.tensors


def test_an_old_listing_serves_while_the_hub_is_down(hub, home):
    load_model(SPEC)
    for path in home.rglob("*.json"):
        os.utime(path, (0, 0))
    hub.faults = [503] * 5
    assert len(load_model(SPEC).tensors) == 3
    assert not hub.faults


def test_passing_faults_are_retried(hub):
    listing, reading = [429, "drop", None, None, 503, None], [502, "drop", "drop", 429]
    hub.faults = listing + reading
    assert len(load_model(SPEC).tensors) == 3
    assert not hub.faults


def test_a_server_that_ignores_ranges_still_serves(hub):
    hub.honours_range, hub.faults = False, [None, None, 502]
    assert len(load_model(SPEC).tensors) == 3


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ([401] * 2, "HF_TOKEN"),
        ([404] * 2, "has no acme/m-GGUF"),
        ([None, None, 403], "gated"),
        ([429] * 5, "too many requests"),
        ([None, None] + ["drop"] * 5, "Try again later"),
        (["rubbish"], "list of files"),
    ],
)
def test_lasting_faults_are_explained(hub, faults, message):
    hub.faults = list(faults)
    with pytest.raises(InputError, match=message):
        load_model(SPEC)


def test_an_absent_quant_or_shard_is_named(hub):
    del hub.files["Q4_K_M/m-Q4_K_M-00002-of-00003.gguf"]
    with pytest.raises(InputError, match="It has: UD-Q4_K_M, Q4_K_M, Q8_0"):
        load_model("acme/m-GGUF:Q5_K_M")
    with pytest.raises(InputError, match="00002-of-00003"):
        load_model(SPEC)


def test_a_repo_with_only_a_config(hub):
    sizes = {"hidden_size": 256, "intermediate_size": 512, "vocab_size": 512}
    counts = {"num_hidden_layers": 3, "num_attention_heads": 4, "max_position_embeddings": 64}
    hub.files = {"config.json": json.dumps({"model_type": "llama"} | sizes | counts).encode()}
    model = load_model(SPEC)
    assert (model.block_count, model.type_source, model.hf_ref) == (3, "rules", None)
