"""The real engine is the judge of stand-ins, slices, caches and quantization rules."""

import os
import socket
import subprocess
import time

import httpx
import pytest

from llamaplan.model import (
    catalogue_names,
    layer_period,
    load_model,
    slice_model,
    synthetic_model,
    write_stand_in,
)

CONTEXT = 512  # within every window, so all caches are full size
ENVIRONMENT = os.environ | {"GGML_NO_BACKTRACE": "1"}


def run(*argv):
    done = subprocess.run(
        list(map(str, argv)), capture_output=True, errors="replace", env=ENVIRONMENT, timeout=120
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


def cache_mib(model):
    def layer_bytes(layer):
        values = layer.key_length + layer.value_length * (layer.cache != "latent")
        cells = CONTEXT * (layer.cache != "none")
        return 2 * cells * layer.kv_heads * values + 4 * layer.state_elements

    return sum(map(layer_bytes, model.layers)) / 2**20


def engine_sizes(engine_folder, model, path):
    write_stand_in(model, path, filled=False)
    flags = ["--fit-print", "on", "-c", CONTEXT, "--no-repack", "-dev", "none"]
    _, weights_mib, context_mib, _ = run(
        engine_folder / "llama-fit-params", "-m", path, *flags
    ).split()
    return int(weights_mib), int(context_mib)


@pytest.mark.parametrize("name", catalogue_names())
def test_the_engine_sizes_a_slice_as_we_do(engine_folder, tmp_path, name):
    model = load_model(name)
    period = layer_period(model)
    blocks = [*range(period), *range(3 * period, 4 * period)]
    part = slice_model(model, blocks, vocab_size=512, expert_count=2 * model.experts_used)
    sizes = engine_sizes(engine_folder, part, tmp_path / "m.gguf")
    assert sizes == pytest.approx((part.size_bytes / 2**20, cache_mib(part)), abs=1)


@pytest.mark.parametrize("name", ["qwen3-coder-480b-a35b", "kimi-k2", "qwen3.6-35b-a3b"])
def test_the_engine_sizes_a_whole_model_as_we_do(engine_folder, tmp_path, name):
    model = load_model(name)
    sizes = engine_sizes(engine_folder, model, tmp_path / "m.gguf")
    assert sizes == pytest.approx((model.size_bytes / 2**20, cache_mib(model)), abs=1)


@pytest.mark.parametrize("quant", ["IQ3_M", "Q3_K_M", "Q4_K_S", "Q5_K_M", "MXFP4_MOE"])
def test_the_rules_are_the_quantizers(engine_folder, tmp_path, quant):
    shape = {"blocks": 8, "kv_heads": 1, "expert_count": 2, "expert_length": 32}
    source = write_stand_in(synthetic_model(**shape, quant="f16"), tmp_path / "m.gguf", filled=True)
    run(engine_folder / "llama-quantize", source, tmp_path / "out.gguf", quant, 1)
    made, expected = load_model(tmp_path / "out.gguf"), synthetic_model(**shape, quant=quant)
    assert set(made.tensors) == set(expected.tensors)


def test_the_server_answers_from_a_stand_in_of_a_real_header(engine_folder, tmp_path, tiny_gguf):
    path = write_stand_in(load_model(tiny_gguf), tmp_path / "m.gguf", filled=True)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    flags = ["-c", "1024", "-t", "1", "-dev", "none", "--host", "127.0.0.1", "--port", str(port)]
    argv = [engine_folder / "llama-server", "-m", path, *flags]
    with (
        subprocess.Popen(argv, env=ENVIRONMENT, stderr=subprocess.DEVNULL) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
    ):
        try:
            wait_until_healthy(client, server)
            prompt = "Any English text, naïve or not."
            reply = client.post("/completion", json={"prompt": prompt, "n_predict": 300}).json()
            chat = {"messages": [{"role": "user", "content": prompt}], "max_tokens": 20}
            usage = client.post("/v1/chat/completions", json=chat).json()["usage"]
        finally:
            server.kill()
    assert (reply["tokens_predicted"], usage["completion_tokens"]) == (300, 20)
    assert reply["content"].isascii()
    assert len(set(reply["content"])) > 20


def wait_until_healthy(client, server):
    deadline = time.monotonic() + 60
    while server.poll() is None and time.monotonic() < deadline:
        try:
            if client.get("/health").is_success:
                return
        except httpx.TransportError:
            pass
        time.sleep(0.05)
    pytest.fail("llama-server did not start")
