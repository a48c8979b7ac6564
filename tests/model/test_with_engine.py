"""The real engine is the judge of stand-ins, slices, caches and quantization rules."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager

import httpx
import pytest
from layouts import CHECKED_NAMES
from marks import slow

from llamaplan.cost import Setup, memory_of, resolve
from llamaplan.domain import Settings
from llamaplan.engine import probe_build
from llamaplan.machine import describe_machine
from llamaplan.model import layer_period, load_model, slice_model, synthetic_model, write_stand_in
from llamaplan.workflows.support.loadable import is_loadable

CONTEXT = 512  # within every window, so all caches are full size
ENVIRONMENT = os.environ | {"GGML_NO_BACKTRACE": "1"}


def run(*argv):
    done = subprocess.run(
        list(map(str, argv)), capture_output=True, errors="replace", env=ENVIRONMENT, timeout=120
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


def our_sizes(engine_folder, model):
    setup = Setup(model, describe_machine(ram="4TB"), probe_build(engine_folder), is_bench=True)
    host = memory_of(resolve(setup, Settings(context=CONTEXT, slots=1, fit=False))).host
    return host.weights_mib, host.context_mib


def engine_sizes(engine_folder, model, path):
    write_stand_in(model, path, filled=False)
    flags = ["--fit-print", "on", "-c", CONTEXT, "--no-repack", "-dev", "none"]
    _, weights_mib, context_mib, _ = run(
        engine_folder / "llama-fit-params", "-m", path, *flags
    ).split()
    return int(weights_mib), int(context_mib)


@pytest.mark.parametrize("name", CHECKED_NAMES)
def test_the_engine_sizes_a_slice_as_we_do_or_is_known_not_to_load_it(
    engine_folder, tmp_path, name
):
    model, path = load_model(name), tmp_path / "m.gguf"
    period = layer_period(model)
    blocks = [*range(period), *range(3 * period, 4 * period)]
    part = slice_model(model, blocks, vocab_size=512, expert_count=2 * model.experts_used)
    build = probe_build(engine_folder)
    if is_loadable(model, build) or is_loadable(part, build):  # the slice has no MTP block
        sizes = engine_sizes(engine_folder, part, path)
        assert sizes == pytest.approx(our_sizes(engine_folder, part), abs=1)
    else:
        with pytest.raises(AssertionError):
            engine_sizes(engine_folder, part, path)


@pytest.mark.parametrize("name", ["qwen3-coder-480b-a35b", "kimi-k2", "qwen3.8-27b", "gemma-4-e4b"])
def test_the_engine_sizes_a_whole_model_as_we_do(engine_folder, tmp_path, name):
    model = load_model(name)
    sizes = engine_sizes(engine_folder, model, tmp_path / "m.gguf")
    assert sizes == pytest.approx(our_sizes(engine_folder, model), abs=1)


@pytest.mark.parametrize("quant", ["IQ3_M", "Q3_K_M", "Q4_K_S", "Q5_K_M", "MXFP4_MOE"])
def test_the_rules_are_the_quantizers(engine_folder, tmp_path, quant):
    shape = {"blocks": 8, "kv_heads": 1, "expert_count": 2, "expert_length": 32}
    source = write_stand_in(synthetic_model(**shape, quant="f16"), tmp_path / "m.gguf", filled=True)
    run(engine_folder / "llama-quantize", source, tmp_path / "out.gguf", quant, 1)
    made, expected = load_model(tmp_path / "out.gguf"), synthetic_model(**shape, quant=quant)
    assert set(made.tensors) == set(expected.tensors)


def test_the_server_answers_from_a_stand_in_of_a_real_header(engine_folder, tmp_path, tiny_gguf):
    path = write_stand_in(load_model(tiny_gguf), tmp_path / "m.gguf", filled=True)
    with running_server(engine_folder, path) as client:
        prompt = "Any English text, naïve or not."
        reply = client.post("/completion", json={"prompt": prompt, "n_predict": 300}).json()
        chat = {"messages": [{"role": "user", "content": prompt}], "max_tokens": 20}
        usage = client.post("/v1/chat/completions", json=chat).json()["usage"]
    assert (reply["tokens_predicted"], usage["completion_tokens"]) == (300, 20)
    assert reply["content"].isascii()
    assert len(set(reply["content"])) > 20


@slow
@pytest.mark.parametrize(
    ("name", "blocks", "folder"),
    [
        ("gemma-4-26b-a4b", 6, "engine_folder"),
        ("nemotron-3-nano-30b-a3b", 7, "engine_folder"),
        ("qwen3.8-27b:Q8_0", 4, "engine_folder"),
        ("qwen3.8-27b", 4, "recent_folder"),
        ("deepseek-v4-flash", 5, "recent_folder"),
        ("nemotron-3-super-120b-a12b", 8, "recent_folder"),
        ("gemma-4-e2b", 20, "recent_folder"),
        ("glm-5.2:UD-Q2_K_XL", 4, "recent_folder"),
    ],
)
def test_a_filled_slice_of_this_years_models_answers(request, tmp_path, name, blocks, folder):
    folder, model = request.getfixturevalue(folder), load_model(name)
    drafts = model.architecture == "qwen35"
    experts = model.experts_used + 2
    part = slice_model(model, range(blocks), vocab_size=512, expert_count=experts, keeps_mtp=drafts)
    path = write_stand_in(part, tmp_path / "m.gguf", filled=True)
    flags = ["--spec-type", "draft-mtp", "--spec-draft-p-min", "0"] if drafts else []
    with running_server(folder, path, "--no-warmup", *flags) as client:
        reply = client.post("/completion", json={"prompt": "Hi", "n_predict": 4}).json()
    path.unlink()
    assert reply["tokens_predicted"] == 4
    assert len(set(reply["content"])) > 1  # NaN logits give one token over and over
    assert (reply["timings"].get("draft_n", 0) > 0) == drafts


@contextmanager
def running_server(folder, path, *more):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    flags = ["-c", "1024", "-t", "1", "-dev", "none", "--host", "127.0.0.1", "--port", str(port)]
    argv = [folder / "llama-server", "-m", path, *flags, *more]
    with (
        subprocess.Popen(argv, env=ENVIRONMENT, stderr=subprocess.DEVNULL) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
    ):
        try:
            wait_until_healthy(client, server)
            yield client
        finally:
            server.kill()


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
