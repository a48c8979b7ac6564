"""Memory as llama-server allocates it: against its own logs, and against those of real GPUs."""

import json
import random
import shlex
from contextlib import chdir
from functools import cache

import pytest
import streaming_cases
from layouts import layout_of, machine_with, model_named
from server_cases import RECORD, asked_case, predicted_mib

from llamaplan import InputError, predict
from llamaplan.cost import memory_of
from llamaplan.cost.memory.compute import compute_tensors
from llamaplan.engine import probe_build
from llamaplan.model import load_model, synthetic_model, write_stand_in

RECORDED = [json.loads(line) for line in RECORD.read_text().splitlines()]
REAL_GPUS = RECORD.with_name("gpu_memory.jsonl")
CARD = machine_with("RTX 3090")


@cache
def recorded_pairs():
    """Ours and the server's [context, compute], for each device of each case."""
    return [
        (ours, case["mib"].get(device, [0, 0]))
        for case in RECORDED
        for device, ours in predicted_mib(case).items()
    ]


def test_the_record_covers_mtp_drafts_slots_and_pipelines():
    def count(word):
        return sum(word in case["flags"] for case in RECORDED)

    assert len(RECORDED) >= 100
    assert min(map(count, ("draft-mtp", "-md", "-kvu", "--n-cpu-moe", "-ts"))) >= 15


def test_context_is_what_the_server_logged():
    for ours, theirs in recorded_pairs():
        assert ours[0] == pytest.approx(theirs[0], rel=0.01, abs=0.02)


def test_compute_buffers_are_close_to_the_logged_ones_and_never_far_too_low():
    pairs = [(ours[1], theirs[1]) for ours, theirs in recorded_pairs()]
    close = [abs(ours - theirs) <= max(0.15 * theirs, 32) for ours, theirs in pairs]
    assert sum(close) / len(pairs) >= 0.87
    assert sum(theirs - ours > 128 for ours, theirs in pairs) <= 10
    assert max(theirs - ours for ours, theirs in pairs) <= 280


def test_the_buffer_of_a_whole_models_streamed_experts_is_never_far_too_low():
    cases = map(json.loads, streaming_cases.RECORD.read_text().splitlines())
    pairs = [(streaming_cases.predicted_mib(case), case["compute_mib"]) for case in cases]
    assert len(pairs) > 200
    assert sum(abs(ours - theirs) <= 0.15 * theirs for ours, theirs in pairs) / len(pairs) >= 0.95
    assert max(theirs - ours for ours, theirs in pairs) <= 200


@pytest.mark.parametrize("seed", range(3))
def test_fresh_settings_against_a_recent_server(seed, recent_folder, tmp_path):
    with chdir(tmp_path):
        case = asked_case(probe_build(recent_folder), random.Random(seed), "qwen3.6-35b-a3b-mtp")
    ours, theirs = predicted_mib(case)["Host"], case["mib"]["Host"]
    assert ours[0] == pytest.approx(theirs[0], rel=0.01)
    assert theirs[1] - 128 <= ours[1] <= theirs[1] * 1.3 + 32


def test_verdicts_on_real_gpus(llamaplan):
    wrong, judged = [], 0
    for row in map(json.loads, REAL_GPUS.read_text("utf-8").splitlines()):
        if row["outcome"] is None or any(w in (row["note"] or "") for w in ("exceeds", "spilled")):
            continue
        asked = ("predict", row["model"], *row["machine"], "--engine", row["engine"])
        _, answer = llamaplan(*asked, "--", *shlex.split(row["flags"]))
        judged += 1
        wrong += [row["id"]] * (answer["fits"] != (row["outcome"] == "ok"))
    assert judged == 18
    assert len(wrong) <= 1, wrong


def test_logits_are_the_slots_in_a_recent_server_and_every_tokens_elsewhere():
    def compute_mib(tool, engine):
        command = f"{tool} -m a.gguf -ngl 99 -b 4096 -ub 4096" + " -c 32768" * ("server" in tool)
        found = predict("qwen3.6-35b-a3b", command=command, machine=CARD, engine=engine)
        return found.memory[0].compute_mib

    logits_mib = 4096 * 248320 * 4 / 2**20
    assert compute_mib("llama-server", "llama.cpp") == pytest.approx(832, rel=0.1)  # as logged
    assert compute_mib("llama-server", "llama.cpp@9222") > logits_mib
    assert compute_mib("llama-server", "ik_llama.cpp") > logits_mib
    assert compute_mib("llama-bench", "llama.cpp") > logits_mib


def test_a_vulkan_card_holds_large_logits_beside_the_rest():
    flags, card = "-c 0 -ub 2048 -b 2048 --n-cpu-moe 22", machine_with("RX 5700 XT vulkan")
    found = predict("gpt-oss-20b:MXFP4", flags, machine=card, engine="llama.cpp@8648")
    assert found.memory[0].compute_mib == pytest.approx(3214, rel=0.15)  # as m03a logged
    assert not found.fits


def test_only_a_pipeline_keeps_four_masks():
    def mask_mib(flags):
        layout = layout_of("qwen3-30b-a3b:Q4_K_M", f"-c 131072 -ngl 99 {flags}", two_cards)
        return compute_tensors(layout)[0]["kq_mask"] / 2**20

    two_cards = machine_with("2x RTX 3090")
    assert mask_mib("") == 4 * 128
    assert mask_mib("--n-cpu-moe 1") == mask_mib("-ot nothing=CPU") == mask_mib("-ngl 48") == 128


def test_mtp_takes_the_models_mtp_file_and_counts_its_block_cache_and_states():
    flags = "-c 131072 -np 1 -ngl 99 -ctk q8_0 -ctv q8_0"
    plain, drafting = (
        predict("qwen3.6-35b-a3b:UD-Q4_K_S", flags + more, machine=CARD)
        for more in ("", " --spec-type draft-mtp --spec-draft-n-max 2")
    )
    assert drafting.command[2] == "unsloth/Qwen3.6-35B-A3B-MTP-GGUF:UD-Q4_K_S"
    assert drafting.model.size_bytes / 2**30 == pytest.approx(19.91, abs=0.005)  # as published
    before, after = plain.memory[0], drafting.memory[0]
    assert after.weights_mib - before.weights_mib == pytest.approx(
        (drafting.model.size_bytes - plain.model.size_bytes) / 2**20
    )
    assert after.context_mib - before.context_mib == pytest.approx(256 + 2 * 62.8, abs=0.1)
    assert after.compute_mib > before.compute_mib + 128
    assert not [note for note in drafting.notes if "--spec" in note]
    assert load_model("qwen3.6-35b-a3b-mtp").parameters == 35_505_251_456


def test_ik_caches_the_mtp_block_twice_in_the_main_caches_type():
    def context_mib(more):
        flags = f"-c 32768 -ctk q8_0 -ctv q8_0 {more}"
        return memory_of(
            layout_of("qwen3.6-35b-a3b-mtp", flags, machine_with(), "ik")
        ).host.context_mib

    states_mib = 62.8
    assert context_mib("--spec-type mtp:n_max=1") - context_mib("") == pytest.approx(
        2 * 34 + states_mib, abs=0.1
    )


def test_mtp_on_a_file_without_the_block_is_said_to_count_for_nothing():
    plain, drafting = (
        predict("qwen3-30b-a3b:Q4_K_M", f"-c 4096 {more}", machine=CARD)
        for more in ("", "--spec-type draft-mtp")
    )
    assert "no_mtp_block" in [warning.code for warning in drafting.warnings]
    assert drafting.memory[0].context_mib == plain.memory[0].context_mib


def test_a_draft_model_goes_where_its_own_flags_say(tmp_path):
    draft = write_stand_in(synthetic_model(), tmp_path / "draft.gguf", filled=False)

    def context_mib(*flags):
        found = predict("qwen3-30b-a3b:Q4_K_M", ["-c", "4096", "-ngl", "99", *flags], machine=CARD)
        return [row.context_mib for row in found.memory]

    (alone, _), own_mib = context_mib(), 4 * 4096 * 512 / 2**20
    assert context_mib("-md", draft) == [alone + own_mib, 0]
    assert context_mib("-md", draft, "-ngld", "0") == [alone, own_mib]
    assert context_mib("-md", draft, "-devd=none", "-ctkd", "f32") == [alone, own_mib * 1.5]
    with pytest.raises(InputError, match="draft's flags"):
        context_mib("-md", draft, "-ngld", "many")


def test_a_draft_from_the_hub_is_counted(monkeypatch):
    from llamaplan.workflows.support import given_flags

    drafts = {"owner/draft:Q8_0": model_named("granite-3.1-1b-a400m:Q8_0")}
    monkeypatch.setattr(given_flags, "load_model", drafts.__getitem__)
    flags = "-c 4096 -ngl 99"
    plain, drafting = (
        predict("qwen3-30b-a3b:Q4_K_M", flags + more, machine=CARD).memory[0]
        for more in ("", " -hfd owner/draft:Q8_0")
    )
    assert drafting.weights_mib - plain.weights_mib == pytest.approx(1355, rel=0.02)


def test_builds_from_before_the_servers_caches_have_none():
    def caches_mib(engine):
        layout = layout_of("gemma-3-27b:Q4_K_M", "-c 8192 -np 1", CARD, engine)
        return memory_of(layout).host.server_cache_mib

    assert caches_mib("llama.cpp@5830") == 0
    assert caches_mib("llama.cpp") == 8192 + 32 * 416
