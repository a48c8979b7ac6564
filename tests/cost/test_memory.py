import json
import random
from dataclasses import replace
from statistics import median

import pytest
from engine_parts import rpc_server, vulkan_variables
from layouts import CHECKED_NAMES, layout_of, machine_with, model_named
from memory_cases import RECORD, asked_case, predicted_memory

from llamaplan.cost import memory_of, resolve
from llamaplan.cost.memory.room import firmware_mib
from llamaplan.domain import Settings
from llamaplan.engine import EngineRunner, dry_run, probe_build
from llamaplan.model import load_model, reported_model, synthetic_model, write_stand_in
from llamaplan.planning.task import DEFAULT_MARGIN_MIB
from llamaplan.workflows.support.setups import setup_for_running

RECORDED = [json.loads(line) for line in RECORD.read_text().splitlines()]
GPU = machine_with("RTX 3090")


def assert_exact(case):
    rows = predicted_memory(case)
    assert [row.device for row in rows] == [row[0] for row in case["mib"]]
    for row, (_, weights, context, _) in zip(rows, case["mib"], strict=True):
        assert (row.weights_mib, row.context_mib) == pytest.approx(
            (weights, context), rel=0.01, abs=2
        ), case


@pytest.mark.parametrize("name", CHECKED_NAMES)
def test_weights_and_context_match_the_engines_recorded_answers(name):
    cases = [case for case in RECORDED if case["model"].partition(":")[0] == name]
    assert len(cases) >= 4
    for case in cases:
        assert_exact(case)


def test_compute_buffers_are_close_and_err_high():
    pairs = [
        (row.compute_mib, recorded[3])
        for case in RECORDED
        for row, recorded in zip(predicted_memory(case), case["mib"], strict=True)
        if not (case["vulkan"] and row.device == "Host")  # a BLAS build counts that one twice
    ]
    close = [abs(ours - theirs) <= max(0.15 * theirs, 8) for ours, theirs in pairs]
    high = [ours >= theirs - 2 for ours, theirs in pairs]
    assert sum(close) / len(pairs) >= 0.87
    assert sum(high) / len(pairs) >= 0.91
    assert max(theirs - ours for ours, theirs in pairs) < DEFAULT_MARGIN_MIB


@pytest.mark.parametrize("seed", range(12))
def test_random_flags_against_the_live_engine(seed, engine_folder, tmp_path):
    rng = random.Random(1000 + seed)
    spec = rng.choice(
        [
            "gpt-oss-20b:MXFP4",
            "qwen3.6-35b-a3b:Q8_0",
            "glm-4.7-flash:Q8_0",
            "granite-3.1-1b-a400m:Q8_0",
        ]
    )
    assert_exact(asked_case(probe_build(engine_folder), tmp_path, rng, spec, vulkan=seed % 3))


@pytest.mark.parametrize("more", ["-c 8192", "-c 32768", "-c 16384 --n-cpu-moe 20"])
def test_logits_larger_than_a_vulkan_chunk_reuse_nothing(
    more, engine_folder, tmp_path, monkeypatch
):
    chunk_bytes = 64 * 2**20  # scaled down, since the software GPU refuses tensors over 128 MiB
    monkeypatch.setattr("llamaplan.cost.memory.compute.VULKAN_CHUNK_BYTES", chunk_bytes)
    spec, flags = "granite-3.1-1b-a400m:Q8_0", f"-ngl 99 -ub 512 -fa on -fit off {more}"
    layout = layout_of(spec, flags, machine_with("RX 5700 XT vulkan"), "llama.cpp@9222")
    variables = vulkan_variables(engine_folder, 1)
    variables["GGML_VK_SUBALLOCATION_BLOCK_SIZE"] = str(chunk_bytes)
    path = write_stand_in(model_named(spec), tmp_path / "sparse.gguf", filled=False)
    settings = replace(layout.settings, environment=tuple(variables.items()))
    theirs = dry_run(probe_build(engine_folder), path, settings)[0].compute_mib
    assert theirs <= memory_of(layout).rows[0].compute_mib <= theirs + 32


@pytest.mark.parametrize("seed", range(4))
def test_random_flags_against_a_recent_engine_over_rpc(seed, recent_folder, tmp_path):
    rng = random.Random(2000 + seed)
    spec = rng.choice(["glm-4.5-air:Q4_K_M", "gemma-3-27b:Q4_K_M", "qwen3-next-80b-a3b:Q8_0"])
    with rpc_server(recent_folder) as first, rpc_server(recent_folder) as second:
        assert_exact(
            asked_case(probe_build(recent_folder), tmp_path, rng, spec, servers=[first, second])
        )


def test_iks_dry_run_agrees(ik_folder, tmp_path):
    for spec in ("gpt-oss-20b:MXFP4", "qwen3-30b-a3b:Q4_K_M"):
        layout = layout_of(spec, "-c 8192 -ctk q8_0 -ctv q8_0", machine_with(), "ik")
        path = write_stand_in(model_named(spec), tmp_path / "sparse.gguf", filled=False)
        (theirs,), (ours,) = (
            dry_run(probe_build(ik_folder), path, layout.settings),
            memory_of(layout).rows,
        )
        assert (ours.weights_mib, ours.context_mib) == pytest.approx(
            (theirs.weights_mib, theirs.context_mib), rel=0.01
        )


@pytest.mark.parametrize("room_mib", [150, 330, 520])
def test_our_fit_chooses_what_the_engines_does(room_mib, engine_folder, tmp_path, monkeypatch):
    for name, value in vulkan_variables(engine_folder, 1).items():
        monkeypatch.setenv(name, value)
    shape = synthetic_model(blocks=8, embedding_length=1024, expert_count=32, expert_length=1024)
    model = load_model(write_stand_in(shape, tmp_path / "sparse.gguf", filled=False))

    def weights_mib():
        setup = setup_for_running(model, None, engine_folder)
        (gpu,) = setup.machine.gpus
        margin = int(gpu.memory_mib - gpu.used_mib - room_mib)
        settings = Settings(context=1024, slots=1, ubatch=64, fit_margin_mib=(margin,))
        theirs = memory_of(EngineRunner({model: model.path}).resolve(setup, settings)).rows[0]
        # Ours also keeps room for scratch memory.
        ours = memory_of(resolve(setup, replace(settings, fit_margin_mib=(margin - 96,)))).gpus[0]
        return ours.weights_mib, theirs.weights_mib

    # The software GPU's free memory is the host's, which other programs move between two readings.
    ours_mib, theirs_mib = map(median, zip(*(weights_mib() for _ in range(7)), strict=True))
    assert 0 < theirs_mib < model.size_bytes / 2**20 - 100
    assert ours_mib == pytest.approx(theirs_mib, abs=105)


@pytest.mark.parametrize("slots", ["-np 1", ""])
def test_qwen_peaks_where_it_was_measured(slots):
    flags = rf"-c 36864 {slots} -b 1024 -ub 512 -ngl 41 -fa on -ctk q8_0 -ctv q8_0"
    layout = layout_of(
        "qwen3.6-35b-a3b:UD-Q6_K", flags + r" -ot 'blk\.(1[2-9])\.ffn_.*_exps\.weight=CPU'", GPU
    )
    row = memory_of(layout).rows[0]
    assert 0.99 <= (row.total_mib - firmware_mib(GPU.gpus[0])) / 23468 <= 1.03  # by nvidia-smi
    assert row.spare_mib > 0


def test_recurrent_layers_hold_no_kv_and_windows_stay_short():
    hybrid = memory_of(
        layout_of("qwen3.6-35b-a3b:Q8_0", "-c 262144 -np 1 -fit off", machine_with())
    ).rows
    assert hybrid[0].context_mib == pytest.approx(10 * 262144 * 2048 / 2**20 + 62.8, abs=0.1)
    sliding = memory_of(layout_of("gpt-oss-20b:MXFP4", "-c 131072 -fit off", machine_with())).rows
    assert sliding[0].context_mib == 3072 + 24  # four slots share 1024 window cells


def test_an_old_mla_file_gets_the_small_cache_in_ik_alone():
    model = reported_model("DeepSeek-V3/R1", "Q4_K_M", size_gib=376.65)
    ik, mainline = (
        memory_of(layout_of(model, "-c 4096 -fit off", machine_with(), engine)).rows[0].context_mib
        for engine in ("ik", "llama.cpp")
    )
    assert ik == 61 * 4096 * 576 * 2 / 2**20
    assert mainline > 50 * ik


@pytest.mark.parametrize(
    ("engine", "blocks"),
    [
        ("llama.cpp@9518", 46),
        ("llama.cpp@9523", 47),
        ("llama.cpp@10819", 47),
        ("llama.cpp@11829", 46),
        ("llama.cpp", 46),
        ("ik", 46),
    ],
)
def test_only_some_builds_give_glms_unused_mtp_block_a_cache(engine, blocks):
    layout = layout_of("glm-4.5-air:Q4_K_M", "-c 8192 -fit off", machine_with(), engine)
    assert memory_of(layout).host.context_mib == blocks * 8192 * 8 * (128 + 128) * 2 / 2**20


def test_cuda_keeps_room_for_an_f16_copy_of_a_quantized_cache():
    def compute_mib(card):
        flags = "-c 262144 -np 1 -ngl 99 -ub 16 -fa on -ctk q8_0 -ctv q8_0"
        return (
            memory_of(layout_of("qwen3-32b:Q4_K_M", flags, machine_with(card))).gpus[0].compute_mib
        )

    copy_mib = 262144 * 8 * (128 + 128) * 2 / 2**20
    assert compute_mib("RTX 3090") - compute_mib("RTX 3090 vulkan") == pytest.approx(
        copy_mib, rel=0.1
    )


def test_iks_expanded_latents_take_what_amb_allows():
    def compute_mib(flags):
        layout = layout_of("glm-4.7-flash:Q4_K_M", f"-c 131072 -ngl 99 -ub 16 {flags}", GPU, "ik")
        return memory_of(layout).gpus[0].compute_mib

    unexpanded = compute_mib("-mla 1")
    assert compute_mib("-amb 512") - unexpanded == pytest.approx(2 * 512, rel=0.1)
    assert compute_mib("-amb 0") - unexpanded == pytest.approx(
        2 * 131072 * 20 * 1024 / 2**20, rel=0.1
    )
