"""Plans for a conversation that grows, and for several."""

from dataclasses import replace

import pytest
from layouts import machine_with, model_named

from llamaplan import InputError, Workload, plan, predict, to_json
from llamaplan.domain.warnings import warning_codes
from llamaplan.engine import probe_build
from llamaplan.engine.server import ask, serving
from llamaplan.model import load_model, slice_model, write_stand_in
from llamaplan.workflows.support.setups import this_machine

CARD = machine_with("RTX 3090")
LAPTOP = machine_with("RTX 4060 Laptop", cpu="i7-13700H", ram="16GB")


@pytest.mark.parametrize("context", [256, 1000, 4096, 32768, 131072, 2**20])
@pytest.mark.parametrize("kind", ["chat", "agent", "document"])
def test_a_preset_fits_any_context_at_a_depth_that_follows_it(kind, context):
    request = Workload(kind).within(context)
    assert max(request.cells, request.opening_tokens) <= context
    assert request.depth >= context / 5


def test_an_agent_sends_short_prompts_deep_into_its_context():
    request = Workload("agent").within(131072)
    assert (request.prompt_tokens, request.output_tokens, request.depth) == (875, 214, 76 * 1024)


def test_three_stated_lengths_are_one_request_and_nothing_else():
    found = predict("qwen3.6-35b-a3b", machine=CARD, workload=Workload("agent", 8192, 500, 50, 100))
    assert (found.opening_s, found.rereading_s, found.turn_s) == (0, 0, found.request_s)


def test_a_long_context_is_planned_for_its_depth():
    """A quantized cache frees room for experts, but slows attention more and more."""
    deep, shallow = (
        plan("qwen3-coder-30b-a3b:Q8_0", machine=CARD, workload=Workload(context=131072, depths=d))
        for d in ((), (0,))
    )
    at_depth = predict("qwen3-coder-30b-a3b:Q8_0", shallow.command[3:], machine=CARD)
    assert at_depth.request == deep.request
    assert deep.turn_s < 0.98 * at_depth.turn_s


def test_tight_ram_keeps_a_recurrent_models_checkpoints():
    found = plan("qwen3.6-35b-a3b", machine=LAPTOP)
    host = found.memory[-1]
    assert 4 <= found.settings.checkpoints < 32
    assert host.server_cache_mib >= found.settings.checkpoints * 62.8
    assert host.total_mib <= host.capacity_mib


def test_the_prompt_cache_holds_a_whole_conversation_where_ram_allows():
    found = plan("glm-4.5-air:Q4_K_M", machine=CARD, workload=Workload(context=131072))
    assert found.settings.prompt_cache_mib >= sum(row.context_mib for row in found.memory) > 8192


@pytest.mark.parametrize("model", ["qwen3.6-35b-a3b:UD-Q4_K_M", "gpt-oss-20b:MXFP4"])
def test_a_command_without_checkpoints_reads_everything_on_each_turn(model):
    kept, lost = (
        predict(model, f"-c 32768 --ctx-checkpoints {count}", machine=CARD) for count in (8, 0)
    )
    assert lost.rereading_s > lost.opening_s > 5 * kept.rereading_s
    assert "no_checkpoints" in warning_codes(lost.warnings)
    assert "no_checkpoints" not in warning_codes(kept.warnings)


def test_a_plain_model_needs_no_checkpoints():
    found = predict("qwen3-30b-a3b:Q4_K_M", "-c 32768 --ctx-checkpoints 0", machine=CARD)
    assert not found.rereading_s
    assert "no_checkpoints" not in warning_codes(found.warnings)


@pytest.mark.parametrize("folder", ["engine_folder", "recent_folder"])
def test_on_a_real_server_with_tight_ram_the_second_turn_reuses_the_first(
    folder, request, tmp_path
):
    build = probe_build(request.getfixturevalue(folder))
    shape = slice_model(
        model_named("qwen3.6-35b-a3b:Q8_0"), range(4), vocab_size=512, expert_count=8
    )
    model = load_model(write_stand_in(shape, tmp_path / "recurrent.gguf", filled=True))
    asked = {"engine": build, "workload": Workload(context=1024)}
    here = this_machine(build)
    host = plan(model, machine=here, **asked).memory[-1]
    tight = replace(here, ram_margin_mib=here.ram.size_gib * 1024 - host.needed_mib - 40)
    settings = plan(model, machine=tight, **asked).settings
    assert (settings.prompt_cache_mib, settings.checkpoints < 32) == (0, True)

    def tokens_reused(settings):
        first = list(range(300, 372))  # older builds make no checkpoint before 64 tokens
        with serving(build, model.path, settings, 120) as (_, port):
            for prompt in (first, [*first[:-2], 400, 401, 402]):  # the answer is sent back changed
                answer = ask(port, "/completion", {"prompt": prompt, "n_predict": 2}, 120)
        return answer["timings"]["cache_n"]

    assert tokens_reused(settings) == 68
    assert tokens_reused(replace(settings, checkpoints=0)) == 0


@pytest.mark.parametrize("engine", ["llama.cpp", "ik_llama.cpp"])
def test_users_get_a_slot_and_a_context_each(engine):
    one, four = (
        plan("gpt-oss-20b", machine=CARD, engine=engine, workload=Workload(context=8192, users=n))
        for n in (1, 4)
    )
    assert (four.settings.context, four.settings.slots) == (32768, 4)
    assert four.request.depth == one.request.depth
    alone, each = (to_json(found)["speed"][-1]["tg"] for found in (one, four))
    assert each["tps"] < alone["tps"] < each["total_tps"] == 4 * each["tps"]
    again = predict(
        "gpt-oss-20b", four.command[3:], machine=CARD, engine=engine, workload=Workload(users=4)
    )
    assert (again.speed, again.memory) == (four.speed, four.memory)


def test_held_slots_share_the_context_and_say_so():
    found = plan("qwen3-30b-a3b:Q4_K_M", "-np 4", machine=CARD, workload=Workload(context=131072))
    assert found.settings.context == 131072
    assert any("4 slots gets 32k" in note for note in found.notes)
    assert "context_beyond_training" not in warning_codes(found.warnings)
    too_deep = predict(
        "qwen3-30b-a3b", found.command[3:], machine=CARD, workload=Workload(depths="32k")
    )
    assert "slot_too_small" in warning_codes(too_deep.warnings)


@pytest.mark.parametrize("users", [0, 257, "many", 1.5])
def test_a_count_of_users_that_no_server_takes_is_refused(users):
    with pytest.raises(InputError, match="1 to 256"):
        Workload(users=users)
