"""Public measurements of each lever, as tests of direction. None of them was fitted on, but for
those that are also in the shipped corpus.

#n is an issue or a pull request of llama.cpp, and ik#n one of the fork's. Q38 is
github.com/sudoingX/qwen38-mtp. The EPYC notes are an owner's, of November 2026 and of two EPYC
7601s; they are second-hand, and their address is not known. Where a report leaves a part of its
machine open, a usual one stands in. docs/levers.md lists the reports that are missed, and those
that cannot be described.
"""

from dataclasses import replace

import pytest
from layouts import machine_with, model_named

from llamaplan import Workload, plan, predict

IK = "ik_llama.cpp"
ON_GPU = "-c 8192 -np 1 -ngl 999 -fa on"
IN_RAM = f"{ON_GPU} -cmoe -lm none"
CODE, STORY = 0.89, 0.68  # MTP's acceptance, from ik#2156
SERVER = {"cpu": "EPYC 7742", "ram": "512GB DDR4-3200 8ch"}
TWO_SOCKETS = {"cpu": "2x EPYC 7601", "ram": "512GB DDR4-2666 16ch"}
XEONS = {"cpu": "2x Xeon Gold 6248", "ram": "768GB DDR4-2933 12ch"}


def speed(model, flags, machine, engine="llama.cpp", *, depth=256, **workload):
    workload = Workload("agent", None, 2048, 128, (depth,), **workload)
    asked = {"command": flags} if flags.startswith("numactl") else {"flags": flags}
    return predict(
        model_named(model), **asked, machine=machine, engine=engine, workload=workload
    ).speed[-1]


def gain(model, flags, lever, machine, engine="llama.cpp", test="tg", **more):
    on, off = (speed(model, f"{flags} {own}", machine, engine, **more) for own in (lever, ""))
    return getattr(on, test).tps / getattr(off, test).tps


def mtp(tokens):
    return f"--spec-type draft-mtp --spec-draft-n-max {tokens}"


# Speculation


@pytest.mark.parametrize(
    ("gpu", "tokens", "reported"),
    [
        ("RTX 4090", 2, 76.3 / 47.7),
        ("RTX 5080", 2, 101.3 / 53.4),
        ("RTX 4060 Ti 16GB", 3, 40.0 / 17.6),
        ("RTX PRO 6000", 2, 91.5 / 63.8),
        ("RX 9060 XT 16GB", 2, 28.7 / 15.2),
        ("Radeon AI PRO R9700 vulkan", 2, 43.3 / 27.0),
        ("2x RTX 5060 Ti 16GB", 2, 42.8 / 22.1),
    ],
)
def test_mtp_gains_on_a_dense_model_on_cards_that_the_fit_never_saw(gpu, tokens, reported):  # Q38
    predicted = gain("qwen3.8-27b", ON_GPU, mtp(tokens), machine_with(gpu))
    assert predicted > 1.3
    assert predicted == pytest.approx(reported, rel=0.3)


@pytest.mark.parametrize(("chip", "quant"), [("M4", "UD-Q3_K_XL"), ("M3 Ultra", "Q6_K")])
def test_mtp_gains_nothing_on_apples_gpus(chip, quant):  # Q38: 1.0 and 1.06
    mac = machine_with(f"Apple {chip}", cpu=None, ram="96GB" if "Ultra" in chip else "24GB")
    assert 0.75 < gain(f"qwen3.8-27b:{quant}", ON_GPU, mtp(2), mac) < 1.15
    assert not plan(
        f"qwen3.8-27b:{quant}", machine=mac, workload=Workload(context=8192)
    ).settings.mtp


def test_a_step_grows_by_about_the_same_with_each_draft():
    # nibor1896/Crow, on an RTX 5090: 15 ms plain, and 18, 21, 24, 27 and 32.
    card = machine_with("RTX 5090")
    for tokens, reported_ms in {1: 18, 2: 21, 3: 24, 4: 27, 6: 32}.items():
        slowdown = 1 / gain("qwen3.8-27b", ON_GPU, mtp(tokens), card, acceptance=0)
        assert slowdown == pytest.approx(reported_ms / 15, rel=0.2)


def test_mtp_slows_prompts():  # Q38: by 9 to 15%
    assert 0.82 < gain("qwen3.8-27b", ON_GPU, mtp(2), machine_with("RTX 3090"), test="pp") < 0.95


def test_on_a_gpu_a_dense_model_gains_more_than_a_moe_which_loses_with_dflash():
    # ik#1970: the 27B from 36 to 70 and 61; the 35B-A3B from 131 to 161 and 119.
    # DFlash's acceptance is taken from this report, so it checks the cost of the step alone.
    def both(model):
        card, file = machine_with("RTX 3090"), model_named(model).drafts[0].path
        levers = (
            "--spec-type mtp:n_max=3,p_min=0",
            f"-md {file} --spec-type dflash:n_max=15,p_min=0",
        )
        return [gain(model, ON_GPU, lever, card, IK) for lever in levers]

    (dense_mtp, dense_dflash), (moe_mtp, moe_dflash) = both("qwen3.6-27b"), both("qwen3.6-35b-a3b")
    assert (dense_mtp, dense_dflash) == pytest.approx((70 / 36, 61 / 36), rel=0.2)
    assert dense_mtp > moe_mtp > 1 > moe_dflash


def test_eagle_gains_less_than_mtp():  # #24541: 40 against 45
    card = machine_with("Tesla V100 32GB")
    eagle = gain("qwen3.6-27b", ON_GPU, "-md eagle3.gguf --spec-type draft-eagle3", card)
    assert 1 < eagle < gain("qwen3.6-27b", ON_GPU, mtp(3), card)


def test_ngrams_beside_a_draft_change_little_on_ordinary_text():
    # lmstudio-ai/lmstudio-bug-tracker#2409: -6% to +3%.
    flags, card = f"{ON_GPU} {mtp(3)}", machine_with("RTX 5090")
    assert 0.94 < gain("qwen3.8-27b", flags, "--spec-type ngram-mod", card) < 1.1


def test_long_ngrams_pay_with_experts_in_ram_only_where_the_text_is_copied():
    # FedericoTs/quantprobe: 21 to 99 on a GTX 1060.
    old = machine_with("GTX 1060 6GB", cpu="Core i5-7600K", ram="16GB DDR4-3000 2ch")
    asked = ("qwen3-30b-a3b:Q3_K_M", IN_RAM, "--spec-type ngram-mod", old)
    assert gain(*asked, acceptance=0.999) > 1.5
    assert gain(*asked, acceptance=0.8) == pytest.approx(1, abs=0.05)


def test_dspark_gains_on_gpus_and_loses_with_experts_in_ram():
    # #25784: 40 to 80 on six GPUs. The EPYC notes: 11.7 to 9.6.
    lever = "--spec-type draft-dspark --spec-draft-n-max 5"
    assert (
        gain("deepseek-v4-flash-0731", ON_GPU, lever, machine_with("6x RTX 5090", **SERVER)) > 1.3
    )
    hybrid = machine_with("2x RTX 3090", **TWO_SOCKETS)
    asked = ("deepseek-v4.1-flash:UD-Q2_K_XL", f"{ON_GPU} -cmoe --numa distribute", lever, hybrid)
    # That report gives no acceptance. At the one that we guess for code, it is about even.
    assert gain(*asked, acceptance=STORY) < 0.82 < gain(*asked) < 1.1


def test_mtp_with_experts_in_ram_gains_a_little_on_code_and_loses_on_a_story():
    # ik#1890: 9.4 to 10.2, and 9.0 to 8.4.
    asked = (
        "glm-5",
        IN_RAM,
        "--spec-type mtp:n_max=3,p_min=0",
        machine_with("2x RTX 3090", **SERVER),
        IK,
    )
    assert gain(*asked, acceptance=STORY) < 1 < gain(*asked, acceptance=CODE) < 1.4


def test_block_drafts_gain_with_experts_in_ram_where_nearly_all_are_accepted():  # #22105: 1.33
    lever = "-md dflash-Qwen3.6-35B-A3B-Q8_0.gguf --spec-type draft-dflash --spec-draft-n-max 15"
    assert (
        1.1
        < gain("qwen3.6-35b-a3b", IN_RAM, lever, machine_with("RTX 2080 Super"), acceptance=0.998)
        < 2.5
    )


def test_rollback_copies_for_four_slots_push_blocks_off_a_12_gib_card_and_no_plan_takes_that():
    # unslothai/unsloth#8875: 57 layers on the GPU become 42, and 11.3 t/s become 3.1.
    model, card = (
        model_named("qwen3.8-27b:UD-IQ2_M"),
        machine_with("RTX 3060 12GB", cpu="Ryzen 7 5800X", ram="32GB DDR4-3200"),
    )
    workload = Workload("chat", 4096)
    plain, drafting = (
        predict(model, f"-c 4096 -fitt 2500 {lever}", machine=card, workload=workload)
        for lever in ("", mtp(2))
    )
    on_gpu = [sum(b.device != "Host" for b in each.blocks) for each in (plain, drafting)]
    assert on_gpu[0] == pytest.approx(57, abs=2)  # which the margin was chosen for
    assert on_gpu[0] - on_gpu[1] >= 8
    assert drafting.speed[-1].tg.tps < 0.8 * plain.speed[-1].tg.tps
    for quant in ("UD-IQ2_M", "UD-Q4_K_M"):
        found, without = (
            plan(f"qwen3.8-27b:{quant}", "-np 4", machine=card, workload=Workload(speculate=choice))
            for choice in ("auto", "off")
        )
        assert not found.settings.mtp
        assert found.command == without.command


# The expert cache


@pytest.mark.parametrize(
    ("quant", "gpu", "size_mib"),
    [
        ("Q4_0", "RTX 4090", 11_000),
        ("Q4_0", "RTX 5090", 19_000),
        ("UD-IQ3_XXS", "RTX 5060 Ti 16GB", 8000),
    ],
)
def test_the_expert_cache_beats_whole_blocks_in_the_same_room(quant, gpu, size_mib):
    # #29887: 25.0 to 40.7, 30.8 to 67.8, and 15.0 to 19.3.
    model, host = f"qwen3.8-flash-next:{quant}", SERVER if quant == "Q4_0" else {}
    machine, blocks = machine_with(gpu, **host), model_named(model).block_count
    experts_mib = (
        sum(t.size_bytes for t in model_named(model).tensors if t.is_routed_expert) / 2**20
    )
    whole = speed(
        model, f"{ON_GPU} -lm none -ncmoe {round(blocks * (1 - size_mib / experts_mib))}", machine
    )
    assert (
        speed(model, f"{IN_RAM} --moe-cache-mib {size_mib}", machine).tg.tps > 1.03 * whole.tg.tps
    )


def test_a_large_cache_gains_with_its_misses_on_the_cpu_and_a_small_one_hardly():
    # The EPYC notes: 12.9 to 17 with 23,936 MiB, and nothing with 3.5 GiB.
    def with_cache(size_mib, **more):
        lever = f"--moe-cache-mib {size_mib} --moe-cache-cpu-share 0.95"
        machine = machine_with("2x RTX 3090 PCIe 3.0 x16", **TWO_SOCKETS)
        return gain(
            "deepseek-v4.1-flash:UD-Q2_K_XL",
            f"{ON_GPU} -cmoe --numa distribute",
            lever,
            machine,
            **more,
        )

    assert with_cache(3584) < 1.1 < 1.15 < with_cache(23_936)


def test_a_cache_with_few_hits_loses_to_the_cpu():  # developersdigest.tech: 33 to 16 at 44% hits
    machine = machine_with("2x RTX 3090", cpu="EPYC 9554", ram="384GB DDR5-4800 12ch")
    assert gain("glm-5.3-flash", IN_RAM, "--moe-cache-mib 12000", machine) < 0.8


def test_on_a_narrow_link_half_the_cache_costs_most_of_the_speed():
    # Niko1221/Strata#3082: 23 t/s with 16 GB, and 5 with 8.
    machine = machine_with("Tesla V100 32GB PCIe 3.0 x4")
    large, small = (
        speed("qwen3.8-flash-next:UD-IQ1_S", f"{IN_RAM} --moe-cache-mib {mib}", machine).tg.tps
        for mib in (16_000, 8000)
    )
    assert small < 0.7 * large


# Splits


def test_a_tensor_split_of_two_cards_gains_most_on_generation():
    # Q38: tg 22.6 to 38.4, and pp 927 to 1,028.
    asked = ("qwen3.8-27b", ON_GPU, "-sm tensor", machine_with("2x RTX 5060 Ti 16GB PCIe 3.0 x8"))
    assert gain(*asked) == pytest.approx(38.4 / 22.6, rel=0.15)
    assert 1 < gain(*asked, test="pp") < gain(*asked)


def test_a_tensor_split_of_four_cards_gains_on_generation_and_loses_on_prompts():
    # alesha-pro/4x3090-llm-benchmarks: tg 85 to 139, and pp 6,349 to 2,113.
    asked = (
        "qwen3.5-9b:Q8_0",
        ON_GPU,
        "-sm tensor",
        machine_with("4x RTX 3090 PCIe 3.0 x16", **SERVER),
    )
    assert gain(*asked, test="pp") < 1 < 1.3 < gain(*asked)


def test_a_graph_split_gains_on_prompts_and_on_generation_more_at_depth():  # ik#1022
    asked = ("glm-4.5-air:IQ1_S", "-c 32768 -ngl 999", "-sm graph", machine_with("2x RTX 3090"), IK)
    assert gain(*asked, test="pp") > 1.2
    assert gain(*asked, depth=24_000) > max(gain(*asked), 1)


def test_a_graph_split_loses_with_experts_in_ram():  # ik#1890
    assert gain("glm-5", IN_RAM, "-sm graph", machine_with("2x RTX 3090", **SERVER), IK) < 1


# Two sockets

BOUND = "numactl -N 0-3 -m 0-3 llama-server --numa numactl -t 32"


def test_two_sockets_give_a_moe_a_little_more_than_one_and_only_with_spread_pages():
    # The EPYC notes: one socket 11.5 to 10.3; -lm none 7.1 to 4.9; badly placed, a half.
    machine, model = machine_with("2x RTX 3090", **TWO_SOCKETS), "deepseek-v4.1-flash:UD-Q2_K_XL"
    spread = speed(model, f"{ON_GPU} -cmoe --numa distribute", machine).tg.tps
    assert 1.02 < spread / speed(model, f"{BOUND} {IN_RAM}", machine).tg.tps < 1.35
    assert speed(model, f"{IN_RAM} --numa distribute", machine).tg.tps < 0.9 * spread
    assert speed(model, f"{ON_GPU} -cmoe", machine).tg.tps < 0.9 * spread


def test_more_threads_than_cores_lose_on_two_sockets():  # the EPYC notes: 9.6 to 8.3
    machine = machine_with("2x RTX 3090", **TWO_SOCKETS)
    flags = f"{ON_GPU} -cmoe --numa distribute -t 48"
    assert gain("deepseek-v4.1-flash:UD-Q2_K_XL", flags, "-t 96", machine) < 1


def test_a_dense_model_gains_more_from_a_second_socket_than_a_moe():  # ik#2396: 1.7 and 1.3
    machine = machine_with(**XEONS)
    dense, moe = (
        speed(model, "-c 8192 --numa distribute", machine, IK).tg.tps
        / speed(
            model, "numactl -N 0 -m 0 llama-server -c 8192 --numa numactl -t 20", machine, IK
        ).tg.tps
        for model in ("llama-3.3-70b:Q8_0", "qwen3-235b-a22b:Q8_0")
    )
    assert 1 < moe < 1.5 < dense < 2


# Paging


@pytest.mark.parametrize(
    ("model", "gpu", "ram", "reported_tps"),
    [
        ("glm-5.2:UD-IQ2_M", "Radeon 8060S", "128GB", 1.4),  # #26003
        ("glm-5.2:UD-Q2_K_XL", "RTX 3090", "128GB DDR5-5600", 2.4),  # #25932, once it was warm
        ("qwen3.6-35b-a3b:UD-Q4_K_XL", "none", "16GB DDR5-5600", 4.8),  # Helldez/BigMoeOnEdge
    ],
)
def test_reported_paged_speeds_lie_in_the_interval_far_below_those_from_ram(
    model, gpu, ram, reported_tps
):
    cpu = "Ryzen AI Max+ 395" if "8060" in gpu else "Ryzen 7 7840HS"
    machine = machine_with(gpu, cpu=cpu, ram=ram, disk="NVMe 7GB/s")
    workload = Workload("chat", 4096)
    paged = plan(model, machine=machine, workload=workload).speed[-1].tg
    assert paged.low < reported_tps < paged.high
    roomy = replace(machine, ram=replace(machine.ram, size_gib=512))
    assert paged.tps < 0.75 * plan(model, machine=roomy, workload=workload).speed[-1].tg.tps
