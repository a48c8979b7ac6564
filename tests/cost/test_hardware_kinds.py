"""What tells one kind of hardware from another, and how sure a prediction is."""

from dataclasses import replace

import pytest
from layouts import layout_of, machine_with

from llamaplan import describe_machine, predict
from llamaplan.cost import Timing, shipped
from llamaplan.cost.time.uncertainty import prior_width
from llamaplan.domain import Probe
from llamaplan.machine.catalogue.generations import generation_of
from llamaplan.machine.catalogue.tables import read_table

TG, PP = Probe("tg", 128), Probe("pp", 512)
MOE = "qwen3-30b-a3b:Q4_K_M"


def timing_on(gpus, flags="-ngl 99", model=MOE, engine="llama.cpp", **host):
    layout = layout_of(model, f"-c 4096 {flags}", machine_with(gpus, **host), engine=engine)
    return Timing(layout, shipped().rates)


def generation(name, has_matrix_units=True):
    card = machine_with("RTX 3090").gpus[0]
    return generation_of(replace(card, name=name, has_matrix_units=has_matrix_units))


def test_every_listed_gpu_has_a_generation():
    rows = read_table("gpus.txt")
    assert [row["name"] for row in rows if not generation(row["name"]).name] == [
        "Adreno X1-85",
        "llvmpipe",
    ]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("NVIDIA GeForce RTX 5060 Ti", "Blackwell"),
        ("RTX 5000 Ada", "Ada"),
        ("RTX A5000", "Ampere"),
        ("Quadro RTX 5000", "Turing"),
        ("A100", "Ampere data centre"),
        ("A10", "Ampere"),
        ("Tesla P100", "Pascal without dot products"),
        ("P104-100", "Pascal"),
        ("RX 580", "Polaris"),
        ("RX 5700 XT", "Vega and RDNA"),
        ("Radeon 680M", "RDNA 2"),
        ("Radeon 8060S", "RDNA 3"),
        ("Arc B580", "Xe2 and Xe3"),
        ("Arc A770", "Xe"),
    ],
)
def test_names_that_look_alike_get_their_own_generation(name, expected):
    assert generation(name).name == expected


def test_a_card_without_dot_products_is_held_back_by_unpacking():
    def largest_part(gpu):
        parts = timing_on(gpu, model="llama-3.1-8b:Q4_K_M").parts(TG)
        return max(parts, key=parts.get)

    assert (largest_part("Tesla P100"), largest_part("RTX 3090")) == ("gpu_arithmetic", "gpu_read")


@pytest.mark.parametrize(("gpu", "waits"), [("RTX 3090", False), ("Tesla P40", True)])
def test_an_old_host_slows_a_gpu_only_where_no_graph_is_replayed(gpu, waits):
    old, new = (timing_on(gpu, cpu=cpu).parts(TG)["gpu_fixed"] for cpu in ("E5-2650 v3", "9950X"))
    assert old > 1.1 * new if waits else old == new


def test_on_arc_sycl_generates_faster_and_vulkan_reads_prompts_faster():
    sycl, vulkan = (timing_on(f"Arc Pro B70 {backend}") for backend in ("sycl", "vulkan"))
    assert sycl.seconds(TG) < 0.8 * vulkan.seconds(TG)
    assert vulkan.seconds(PP) < 0.8 * sycl.seconds(PP)


def test_a_build_with_all_flash_kernels_keeps_mixed_cache_types_on_the_gpu():
    usual = timing_on("RTX 3090", "-ngl 99 -fa on -ctk q8_0 -ctv q4_0", engine="llama.cpp@9850")
    setup = usual.layout.setup
    build = replace(setup.build, cpu_features=("AVX2", "FA_ALL_QUANTS"))
    full = Timing(replace(usual.layout, setup=replace(setup, build=build)), usual.rates)
    assert "cpu_attention" in usual.parts(TG)
    assert "cpu_attention" not in full.parts(TG)


def test_the_server_samples_and_a_bench_tool_does_not():
    server = timing_on("RTX 5090")
    bench = Timing(server.layout.as_bench(), server.rates)
    assert 1.02 < server.seconds(TG) / bench.seconds(TG) < 1.2


def test_a_kind_with_few_reports_has_a_wider_range():
    def width(gpu, fitted):
        return prior_width(timing_on(gpu), TG, fitted)

    assert width("Arc Pro B70", shipped()) > 1.3 * width("RTX 3090", shipped())
    assert width("RTX 3090", replace(shipped(), machines={})) > 2 * width("RTX 3090", shipped())


@pytest.mark.parametrize(
    ("vague", "flags", "fact"),
    [
        ({"ram": "64GB 2ch"}, "-cmoe -ub 16", "RAM's speed"),
        ({"gpus": "RTX 3090"}, "-cmoe", "PCIe link"),
        ({"cpu": None}, "-cmoe", "CPU's name"),
    ],
)
def test_the_fact_that_is_named_narrows_the_range_as_is_said(vague, flags, fact):
    whole = {"cpu": "Ryzen 9 5950X", "ram": "64GB DDR4-3200 2ch", "gpus": "RTX 3090 pcie 4.0 x16"}

    def predicted(changes):
        result = predict(
            MOE, flags=f"-c 8192 -ngl 99 {flags}", machine=describe_machine(**whole | changes)
        )
        return result.speed[-1], [note for note in result.notes if "would narrow" in note]

    (before, (note,)), (after, later_notes) = predicted(vague), predicted({})
    assert fact in note
    assert not later_notes
    test = note.split("that of ")[1][:2]
    wide, narrow = (
        round(100 * (r.high / r.tps - 1)) for r in (getattr(s, test) for s in (before, after))
    )
    said_wide, said_narrow = (int(word[1:].rstrip("%.")) for word in note.split() if word[0] == "+")
    assert said_wide == wide > narrow
    assert said_narrow == pytest.approx(narrow, abs=2)
