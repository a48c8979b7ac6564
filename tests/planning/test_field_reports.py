"""What goes wrong for users in public reports, and what `predict` says of it."""

from dataclasses import replace

import pytest
from layouts import blocks_on, layout_of, machine_with, model_named

from llamaplan import Workload, plan, predict
from llamaplan.cost.memory.room import firmware_mib
from llamaplan.domain import Tensor
from llamaplan.model import synthetic_model, write_stand_in

ONE, TWO = machine_with("RTX 3090"), machine_with("2x RTX 3090")
QWEN = "qwen3-30b-a3b:Q4_K_M"


def warnings_of(model, flags, machine=ONE, **options):
    return " ".join(predict(model, flags, machine=machine, **options).warnings)


def fused(model):
    tensors = [
        Tensor(
            t.name.replace("ffn_up", "ffn_gate_up"),
            (t.shape[0], 2 * t.shape[1], t.shape[2]),
            t.type_name,
            2 * t.size_bytes,
        )
        if "ffn_up_exps" in t.name
        else t
        for t in model.tensors
        if "ffn_gate_exps" not in t.name
    ]
    return replace(model, tensors=tuple(tensors))


def test_sound_flags_get_no_warning():
    assert (
        warnings_of(QWEN, r"-c 32k -ngl 99 -fit off -t 16 -ot 'blk\.(1[2-9])\.ffn_.*_exps=CPU'")
        == ""
    )


def test_fit_gives_up_on_an_override_and_a_plan_never_leaves_it_on():
    assert "--fit gives up" in warnings_of("gpt-oss-120b:MXFP4", "-c 32k --n-cpu-moe 5")
    assert "-c 32768 -np 1 -ngl 999" in (
        command := " ".join(plan("gpt-oss-120b:MXFP4", machine=ONE).command)
    )
    assert "-fit off" in command


def test_a_projector_and_a_draft_model_are_counted(tmp_path):
    with (tmp_path / "mmproj.gguf").open("wb") as file:
        file.truncate(800 * 2**20)
    draft = write_stand_in(synthetic_model(expert_count=256), tmp_path / "draft.gguf", filled=False)
    alone, seeing, drafting = (
        predict(QWEN, ["-c", "8192", "-ngl", "99", *more], machine=ONE).memory[0].total_mib
        for more in ([], ["--mmproj", str(tmp_path / "mmproj.gguf")], ["-md", str(draft)])
    )
    assert seeing - alone > 800
    assert drafting - alone > draft.stat().st_size / 2**20


def test_a_download_does_not_bring_an_uncounted_projector():
    assert plan("gemma-3-27b:Q4_K_M", machine=ONE).command[3] == "--no-mmproj"
    assert "--no-mmproj" not in plan(QWEN, "--mmproj eyes.gguf", machine=ONE).command


def test_fused_experts_are_moved_by_our_rules_and_missed_by_old_ones():
    model = fused(model_named("qwen3-30b-a3b:Q8_0"))
    assert "misses this file's fused" in warnings_of(
        model, "-ngl 99 -ot 'ffn_(up|down|gate)_exps=CPU'"
    )
    result = plan(model, machine=ONE)
    rules = ",".join(f"{rule.pattern}={rule.buffer}" for rule in result.settings.overrides)
    assert (
        len(
            blocks_on(
                layout_of(model, f"-ngl 99 -ot '{rules}'", ONE), "Host", "gate_up_exps.weight"
            )
        )
        > 10
    )


def test_gate_and_up_apart():
    text = warnings_of(QWEN, r"-c 4k -ot 'blk\.[45]\.ffn_up_exps=CPU'", engine="ik")
    assert "Gate and up are on different devices in blocks 4-5" in text


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        (r"[11|12|13|14|15]\.ffn_.*", "square brackets"),
        (r"1\.ffn_.*_exps", "takes 5 blocks (1, 11, 21, 31, 41)"),
        (r"blk.1.*exps", "takes 11 blocks (1, 10-19)"),
        (r"blk\.99\.", "matches no tensor"),
    ],
)
def test_a_regex_that_takes_the_wrong_layers(rule, said):
    assert said in warnings_of(QWEN, ["-ngl", "99", "-ot", f"{rule}=CPU"])


def test_streaming_over_a_narrow_link():
    machine = machine_with("RTX 3090 pcie 3.0 x4", cpu="EPYC 7663", ram="512GB")
    assert "--no-op-offload" in warnings_of(
        "qwen3-235b-a22b:Q4_K_M", "-c 8k -ngl 99 -cmoe", machine
    )


def test_n_cpu_moe_overloads_the_second_gpu():
    text = warnings_of("qwen3.5-122b-a10b:Q4_K_M", "-c 64k -ngl 99 --n-cpu-moe 24", TWO)
    assert "CUDA1 is overfull" in text
    assert "while CUDA0 has" in text


def test_a_kv_pair_sends_attention_to_the_cpu():
    even, odd = (
        predict(
            QWEN, f"-c 32k -ngl 99 -fa on -ctk q8_0 -ctv {v}", machine=ONE, engine="llama.cpp@9222"
        )
        for v in ("q8_0", "q4_0")
    )
    assert "attention runs on the CPU" in " ".join(odd.warnings)
    assert odd.speed[-1].pp.tps < even.speed[-1].pp.tps / 5


def test_threads_follow_the_cores_that_may_be_used():
    machine = machine_with(cores=2)
    assert "Use -t 2" in warnings_of(QWEN, "-t 16", machine)
    assert plan(QWEN, machine=machine).settings.threads == 2
    few, many = (predict(QWEN, f"-c 32k -t {n}", machine=machine).speed[0].tg.tps for n in (2, 8))
    # Reported second-hand: 4.1x in tobocop2/lilbee#660, and 45x in ollama/ollama#17916.
    assert many < few / 2


def test_threads_beyond_a_whole_cpus_slow_its_barriers_alone():
    few, many = (predict(QWEN, f"-c 32k -t {n}", machine=machine_with()) for n in (16, 128))
    assert 1.5 < few.speed[0].tg.tps / many.speed[0].tg.tps < 8
    assert few.speed[0].pp.tps / many.speed[0].pp.tps < 1.5


def test_default_threads_on_a_hybrid_cpu_without_smt():
    assert "Add -t 8" in warnings_of(QWEN, "-c 32k", machine_with(cpu="Core Ultra 7 265K"))


def test_a_nearly_full_gpu_is_warned_of_and_never_planned():
    spare = predict(QWEN, "-c 32k -ngl 99 -fit off", machine=ONE).memory[0].spare_mib
    tight = replace(
        ONE, gpus=(replace(ONE.gpus[0], used_mib=firmware_mib(ONE.gpus[0]) + spare - 50),)
    )
    assert "spill into RAM" in warnings_of(QWEN, "-c 32k -ngl 99 -fit off", tight)
    assert plan(QWEN, machine=tight).memory[0].spare_mib >= 512


def test_checkpoints_that_would_fill_ram_are_counted_and_capped():
    machine = machine_with("RTX 3090", ram="32GB")
    assert "checkpoints grow" in warnings_of("gemma-3-27b:Q4_K_M", "-c 16k", machine)
    result = plan(
        "gemma-3-27b:Q4_K_M",
        machine=machine_with("RTX 3090", ram="16GB"),
        workload=Workload(context=16384),
    )
    assert 4 <= result.settings.checkpoints < 32
    assert result.memory[-1].total_mib < 15.1 * 1024
