"""Indexers, compressed and shared caches, loops and lookup tables."""

from dataclasses import replace

import pytest
from layouts import blocks_on, layout_of, machine_with, model_named

import llamaplan
from llamaplan.cost import Timing, memory_of, shipped
from llamaplan.cost.time.work import active_bytes, work_of
from llamaplan.domain import Probe

CPU, CARD = machine_with(ram="2TB"), machine_with("RTX 3090", ram="2TB")


def context_mib(model, flags, machine=CPU, engine="llama.cpp"):
    layout = layout_of(model, f"-np 1 -fit off {flags}", machine, engine)
    return sum(row.context_mib for row in memory_of(layout).rows)


def attention_s(model, test, depth, machine=CARD, engine="llama.cpp"):
    layout = layout_of(model, "-c 262144 -np 1 -ngl 999 -fa on", machine, engine)
    parts = Timing(layout, shipped().rates).parts(Probe(test, 512, depth))
    return parts.get("gpu_attention", 0) + parts.get("cpu_attention", 0)


@pytest.mark.parametrize(
    ("model", "kib"),
    [
        ("qwen3.8-27b", 64),
        ("qwen3.8-flash-next", 30),
        ("gemma-4-26b-a4b", 20),
        ("gemma-4-31b", 80),
        ("deepseek-v4-flash", 6.72),
        ("glm-5.3-flash", 19.25),
        ("inkling-2-mini", 32),
        ("deepseek-v4.1-flash", 3.125),
        ("glm-5.2", 93),
        ("glm-5.1", 107.25),
        ("deepseek-v3.2", 83.88),
        ("nemotron-3-nano", 6),
        ("nemotron-3-super", 8),
        ("kimi-k3", 27),
        ("hy3", 320),
    ],
)
def test_a_token_takes_what_the_config_and_the_source_say(model, kib):
    more_mib = context_mib(model, "-c 131072") - context_mib(model, "-c 65536")
    assert more_mib * 1024 / 65536 == pytest.approx(kib, rel=0.002)


def test_flash_next_has_the_caches_of_a_public_log():
    logged_mib = 816 + 204 + 112.57
    flags = "-c 65536 -ctk q8_0 -ctv q8_0"
    assert context_mib("qwen3.8-flash-next", flags) == pytest.approx(logged_mib, abs=0.5)


def test_each_card_that_reads_a_shared_cache_holds_a_copy():
    cards = machine_with("2x RTX PRO 6000", ram="2TB")
    one, split = (
        context_mib("deepseek-v4.1-flash", f"-c 131072 -ngl 99 -ts {shares}", cards)
        for shares in ("20,21", "30,11")
    )
    assert split - one == 131072 * 1280 / 2**20  # block 20's, which blocks 20 to 39 read


def test_a_table_on_the_disk_takes_no_ram_and_is_never_read_whole():
    def host_gib(flags, machine=CPU):
        layout = layout_of("qwen3.8-flash-next:UD-Q4_K_XL", f"-c 4096 -ngl 0 {flags}", machine)
        return memory_of(layout).host.weights_mib / 1024

    assert host_gib("-lzm off") - host_gib("") == pytest.approx(28.8e9 / 2**30, rel=0.001)
    layout = layout_of("qwen3.8-flash-next:UD-Q4_K_XL", "-c 4096", CPU)
    assert active_bytes(layout, work_of(layout)[0]) < 8e9


def test_a_plan_leaves_the_table_on_the_disk_where_the_engine_would_load_it():
    halo = llamaplan.describe_machine(cpu="Ryzen AI Max+ 395", ram="128GB")
    small, large = (
        llamaplan.plan(f"qwen3.8-flash-next:{quant}", machine=halo)
        for quant in ("UD-Q2_K_XL", "UD-Q5_K_XL")
    )
    assert "-lzm" not in small.command
    assert large.command[large.command.index("-lzm") + 1] == "on"
    assert any("stays on the disk" in note for note in large.notes)


def test_looped_blocks_are_stored_once_read_thrice_and_put_on_the_card_first():
    model = model_named("inkling-2-mini:Q8_0")
    layout = layout_of(model, "-c 4096", CPU)
    assert (model.main_blocks, model.block_count) == (24, 48)
    assert memory_of(layout).host.weights_mib == pytest.approx(model.size_bytes / 2**20)
    assert active_bytes(layout, work_of(layout)[0]) == pytest.approx(5.4e9, rel=0.03)
    card = machine_with("RTX 4060 Ti 16GB")
    found = llamaplan.plan(model, machine=card, workload=llamaplan.Workload(context=8192))
    planned = layout_of(model, " ".join(f"'{word}'" for word in found.command[4:]), card)
    assert 6 <= len(on_card := blocks_on(planned, "CUDA0")) < 24
    assert set(on_card) <= set(range(6, 18)) or set(on_card) >= set(range(6, 18))


def test_an_indexer_makes_depth_cheap_only_where_a_kernel_skips_what_it_left_out():
    def growth(test, **where):
        return attention_s("glm-5.2", test, 128000, **where) / attention_s(
            "glm-5.2", test, 2000, **where
        )

    assert 1.5 < growth("pp") < 8
    assert 1.2 < growth("tg", machine=CPU) < 8
    assert growth("pp", engine="llama.cpp@10309") > 40
    assert growth("pp", machine=machine_with("RX 7900 XTX vulkan", ram="2TB")) > 40


def test_a_block_that_shares_a_window_attends_to_the_window_alone():
    layout = layout_of("gemma-4-e4b", "-c 131072 -np 1", CPU)
    caches = [each for each in work_of(layout)[0].attention if not each.cache.is_own]
    attended = {each.cache.attended(100000, 1, "CPU"): each.count for each in caches}
    assert attended == {512: 15, 100000: 3}


def test_blocks_with_only_experts_are_no_mixers():
    (host,) = work_of(layout_of("nemotron-3-super", "-c 4096", CPU))
    assert (host.mixer_layers, host.ffn_layers) == (48, 40)


def test_a_model_stored_without_its_mtp_blocks_cache_is_sized_the_same():
    model, flags = model_named("glm-4.5-air"), "-c 8192 --spec-type draft-mtp"
    stored = replace(model, layers=tuple(replace(layer, beside=()) for layer in model.layers))
    assert memory_of(layout_of(stored, flags, CPU)) == memory_of(layout_of(model, flags, CPU))


@pytest.mark.parametrize(
    ("flags", "is_sparse"),
    [("-np 1", True), ("-np 2", True), ("", False), ("-np 1 -fa off", False)],
)
def test_minimax_m3_attends_to_everything_in_a_shared_cache_or_without_flash(flags, is_sparse):
    assert layout_of("minimax-m3", f"-c 8192 {flags}", CPU).uses_indexer == is_sparse


def test_a_gate_and_an_up_of_unlike_sizes_leave_a_hole_where_they_stream():
    def compute_mib(model):
        layout = layout_of(model, "-c 32768 -ngl 99 -cmoe", machine_with("RTX 3090"))
        return memory_of(layout).gpus[0].compute_mib

    model = model_named("mimo-v2.5")  # on which the engine's buffer then grew by 1,088 MiB
    sizes = {tensor.name: tensor.size_bytes for tensor in model.tensors}
    assert all(sizes[name.replace("_up_exps", "_gate_exps")] == sizes[name] for name in sizes)
    larger = {"size_bytes": sizes["blk.40.ffn_down_exps.weight"]}
    tensors = (replace(t, **larger) if "40.ffn_up_exps" in t.name else t for t in model.tensors)
    growth_mib = compute_mib(replace(model, tensors=tuple(tensors))) - compute_mib(model)
    assert growth_mib == pytest.approx(1088, rel=0.1)
