from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llamaplan.domain import InputError
from llamaplan.machine import change_machine, describe_machine, machine_key, search_parts, summary


def gpus(*texts, **parts):
    return describe_machine(gpus=texts, **parts).gpus


@pytest.mark.parametrize(
    "text",
    [
        *("2x3090", "2x RTX 3090", "rtx-3090 x2", "2 × RTX3090", "dual 3090", "3090x2"),
        *("2 RTX 3090", "3090 + 3090", "RTX 3090, RTX 3090", "2X NVIDIA GEFORCE RTX 3090, 24GB"),
        "RTX 3090 (x2)",
    ],
)
def test_two_cards_in_any_spelling(text):
    cards = [(g.name, g.memory_mib, g.bandwidth_gbs, g.matrix_tflops) for g in gpus(text)]
    assert cards == [("RTX 3090", 24576, 936, 142)] * 2


@pytest.mark.parametrize(
    ("text", "name", "gib"),
    [
        ("RTX 4060 Ti 8GB", "RTX 4060 Ti", 8),
        ("4060ti 16g", "RTX 4060 Ti", 16),
        ("4070 TiS", "RTX 4070 Ti SUPER", 16),
        ("2080s", "RTX 2080 SUPER", 8),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", "RTX 4090 Laptop", 16),
        ("RTX 4090D 48GB", "RTX 4090 D", 48),
        (
            "NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition",
            "RTX PRO 6000 Blackwell Max-Q",
            96,
        ),
        ("RTX 6000 Pro", "RTX PRO 6000 Blackwell", 96),
        ("NVIDIA RTX 6000 Ada Generation", "RTX 6000 Ada", 48),
        ("Quadro RTX 6000", "Quadro RTX 6000", 24),
        ("NVIDIA A100-SXM4-40GB", "A100 SXM", 40),
        ("Tesla V100-PCIE-16GB", "Tesla V100 PCIe", 16),
        ("H100 PCIe 5.0 x16", "H100 PCIe", 80),
        ("NVIDIA GH200 480GB", "GH200", 96),
        ("RTX 4000 Blackwell", "RTX PRO 4000 Blackwell", 24),
        ("Radeon Instinct MI60 (gfx906)", "Instinct MI60", 32),
        ("A10G", "A10G", 22),
        ("p40", "Tesla P40", 24),
        ("AMD Radeon RX 7900 XTX (RADV NAVI31)", "RX 7900 XTX", 24),
        ("7900xt", "RX 7900 XT", 20),
        ("AMD Instinct MI50 32GB", "Instinct MI50", 32),
        ("Intel(R) Arc(TM) A770 Graphics", "Arc A770", 16),
        ("AMD R9700", "Radeon AI PRO R9700", 32),
    ],
)
def test_gpu_names(text, name, gib):
    (gpu,) = gpus(text)
    assert (gpu.name, round(gpu.memory_mib / 1024)) == (name, gib)


@pytest.mark.parametrize(
    ("text", "name", "cores"),
    [
        ("AMD Ryzen 9 9950X 16-Core Processor", "AMD Ryzen 9 9950X", 16),
        ("Intel(R) Xeon(R) Gold 6138 CPU @ 2.00GHz", "Intel Xeon Gold 6138", 20),
        ("Intel(R) Xeon(R) CPU E5-2680 v4 @ 2.40GHz", "Intel Xeon E5-2680 v4", 14),
        ("dual e5-2680v3", "Intel Xeon E5-2680 v3", 24),
        ("2x Xeon 8480+", "Intel Xeon Platinum 8480+", 112),
        ("2xEPYC9355", "AMD EPYC 9355", 64),
        ("EPYC 7B13 x2", "AMD EPYC 7B13", 128),
        ("13th Gen Intel(R) Core(TM) i9-13900K", "Intel Core i9-13900K", 24),
        ("i9-7900X", "Intel Core i9-7900X", 10),
        ("7900x", "AMD Ryzen 9 7900X", 12),
        ("i7 7700", "Intel Core i7-7700", 4),
        ("ryzen 7800 x3d", "AMD Ryzen 7 7800X3D", 8),
        ("TR Pro 5975WX", "AMD Ryzen Threadripper PRO 5975WX", 32),
        ("AMD Ryzen Threadripper PRO 3995WX 64-Cores", "AMD Ryzen Threadripper PRO 3995WX", 64),
        ("AMD RYZEN AI MAX+ PRO 395 w/ Radeon 8060S", "AMD Ryzen AI Max+ 395", 16),
        ("Ryzen AI 9 HX370", "AMD Ryzen AI 9 HX 370", 12),
        ("Intel Core Ultra 7 265K", "Intel Core Ultra 7 265K", 20),
        ("Google Axion (Neoverse V2)", "Google Axion", 72),
        ("Apple M9 Max", "Apple M9 Max", 18),
        ("Graviton 3", "AWS Graviton3", 64),
        ("Raspberry Pi 5", "Raspberry Pi 5", 4),
        ("MacBook Pro M4 Pro", "Apple M4 Pro", 14),
        ("32 cores", "Unknown CPU", 32),
    ],
)
def test_cpu_names(text, name, cores):
    cpu = describe_machine(cpu=text).cpu
    assert (cpu.name, cpu.cores) == (name, cores)


@pytest.mark.parametrize(
    ("cpu", "ram", "expected"),
    [
        ("EPYC 9554", "192GB DDR5-4800 12ch", (192, 4800, 12, 460.8)),
        ("EPYC 9554", "192GB DDR5-5600", (192, 4800, 12, 460.8)),
        ("EPYC 9554", "512 GiB", (512, 4800, 8, 307.2)),
        ("EPYC 9554", "4x64GB 12ch", (256, 4800, 4, 153.6)),
        ("EPYC 7532", "8x32GB ddr4 3200", (256, 3200, 8, 204.8)),
        ("EPYC 7532", "256GB (8 x 32 GB) PC4-25600R ECC", (256, 3200, 8, 204.8)),
        ("EPYC 7532", "32gb x8 DDR4 @ 2666MHz", (256, 2666, 8, 170.6)),
        ("2x EPYC 7532", "1TB", (1024, 3200, 16, 409.6)),
        ("EPYC 9554", "1,5 TB", (1536, 4800, 12, 460.8)),
        ("9950X", "4x48GB DDR5-6000 quad channel", (192, 6000, 2, 96)),
        ("9950X", "dual channel", (64, 5600, 2, 89.6)),
        ("12700K", "64GB 3600 MT/s", (64, 3600, 2, 57.6)),
        ("9950X", "256GB 204GB/s", (256, 0, 0, 204)),
    ],
)
def test_ram_follows_its_platform(cpu, ram, expected):
    got = describe_machine(cpu=cpu, ram=ram).ram
    assert (got.size_gib, got.speed_mts, got.channels, got.bandwidth_gbs) == expected


def test_a_capped_speed_and_each_default_are_stated():
    machine = describe_machine(cpu="EPYC 9554", ram="DDR5-5600")
    assert machine.assumed == ("ram.size_gib", "ram.channels")
    assert "RAM: this CPU runs DDR5-5600 at 4800 MT/s." in machine.notes


def test_few_dies_hold_back_fast_ram():
    fabric = {n: describe_machine(cpu=n).cpu.fabric_gbs for n in ("3955WX", "7965WX", "EPYC 9115")}
    assert fabric == {"3955WX": 102.4, "7965WX": 230.4, "EPYC 9115": 256}
    assert describe_machine(cpu="3955WX", cores=7).cpu.fabric_gbs == 102.4


def test_unknown_parts_get_stated_defaults():
    machine = describe_machine(cpu="Zork 9", gpus=["Frob 12", "MyCard 24GB 900GB/s 80TFLOPS"])
    assert {"cpu", "ram", "gpus.0"} <= set(machine.assumed)
    assert "gpus.1" not in machine.assumed
    own = machine.gpus[1]
    assert (own.memory_mib, own.bandwidth_gbs, own.matrix_tflops) == (24576, 900, 80)


def test_unlisted_models_borrow_from_a_relative_and_say_so():
    machine = describe_machine(cpu="EPYC 9Y24", gpus=["RTX 5080 SUPER 24GB"])
    assert (machine.cpu.isa, machine.ram.channels) == ("avx512_vnni", 12)
    assert {"cpu.cores", "gpus.0"} <= set(machine.assumed)
    assert (machine.gpus[0].memory_mib, machine.gpus[0].bandwidth_gbs) == (24576, 960)


def test_a_size_tells_namesakes_apart():
    assert [g.bandwidth_gbs for g in gpus("RTX 6000", "RTX 6000 96GB")] == [672, 1792]


def test_unified_chips_come_whole():
    by_cpu = describe_machine(cpu="Ryzen AI Max+ 395")
    assert by_cpu == describe_machine(gpus=["Radeon 8060S"])
    assert (by_cpu.gpus[0].unified, by_cpu.gpus[0].bandwidth_gbs) == (True, 256)
    assert by_cpu.gpus[0].memory_mib == 96 * 1024
    assert gpus("none", cpu="DGX Spark") == ()
    binned = describe_machine(cpu="M3 Max 30-core GPU 96GB")
    assert (binned.cpu.cores, binned.ram.size_gib, binned.gpus[0].bandwidth_gbs) == (14, 96, 307.2)


def test_links_are_the_lesser_of_card_and_platform():
    assert [g.link for g in gpus("5090", cpu="EPYC 7532")] == ["PCIe 4.0 x16"]
    assert [g.link for g in gpus("2x 3090", cpu="9950X")] == ["PCIe 4.0 x8"] * 2
    assert [g.link for g in gpus("4060 Ti pcie 5.0 x16")] == ["PCIe 4.0 x8"]
    narrow = describe_machine(gpus=["RTX 3090 pcie 3.0 x4", "RX 7900 XTX vulkan"])
    assert (narrow.gpus[0].link_gbs, narrow.gpus[1].backend) == (3.94, "Vulkan")
    assert [a for a in narrow.assumed if "link" in a] == ["gpus.1.link"]


def test_remote_devices_come_first():
    servers = ["a.test:50052 RTX 3090 10GbE 0.3ms", "b.test:1 cpu EPYC 7532 256GB DDR4-3200 8ch"]
    machine = describe_machine(gpus=["3060"], rpc=servers)
    card, server, local = machine.gpus
    assert (card.backend, card.link_gbs, card.link_latency_us) == ("RPC", 1.25, 300)
    assert (server.remote_cpu.cores, server.bandwidth_gbs) == (32, 204.8)
    assert 230 * 1024 < server.memory_mib < 250 * 1024
    assert (local.name, "gpus.1.link" in machine.assumed) == ("RTX 3060", True)
    assert "gpus.0.memory_mib" in describe_machine(rpc=["a.test:1 EPYC 7532"]).assumed


def test_a_base_stays_local_only_while_it_can_run():
    base = replace(
        describe_machine(cpu="9950X", ram="96GB DDR5-6000", gpus=["3090"]), is_local=True
    )
    assert describe_machine(base=base, cores=8, gpus=["none"], rpc=["a.test:1"]).is_local
    assert not describe_machine(base=base, cores=32).is_local
    other = describe_machine(base=base, gpus=["5090"])
    assert (other.is_local, other.cpu, other.ram) == (False, base.cpu, base.ram)


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"ram": "-5GB"}, "-5 GiB"),
        ({"ram": "64GB fast"}, "'fast'"),
        ({"ram": "64GB 128GB"}, "both"),
        ({"ram": "128GB 2x32GB"}, "add up"),
        ({"ram": "DDR4-8000"}, "not 8000"),
        ({"cpu": "9950X", "cores": 32}, "not threads"),
        ({"cores": 0}, "0 cores"),
        ({"cpu": " "}, "empty"),
        ({"cpu": "x" * 999}, "longer"),
        ({"gpus": ["0x 3090"]}, "0 devices"),
        ({"gpus": ["40x 3090", "40x 3060"]}, "limit of 64"),
        ({"gpus": ["3090 x16"]}, "cards or lanes"),
        ({"gpus": ["RTX 3090 RTX 3060"]}, "names both"),
        ({"gpus": ["3090 pcie 9.0 x16"]}, "PCIe link"),
        ({"gpus": ["none", "3090"]}, "none"),
        ({"rpc": ["host RTX 3090"]}, "host:port"),
        ({"rpc": ["a.test:1", "A.test:1"]}, "twice"),
    ],
)
def test_nonsense_is_refused_with_its_cause(parts, cause):
    with pytest.raises(InputError, match=cause):
        describe_machine(**parts)


WORDS = "2x x2 0 -1 3090 EPYC 9554 M3 Max 24GB 1TB ddr5 4800 8ch pcie 4.0 x16 cores + , ( 9GB/s cpu"


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.sampled_from(["cpu", "ram", "gpus", "rpc"]),
    st.lists(st.sampled_from(WORDS.split()) | st.text(max_size=4), max_size=6).map(" ".join),
)
def test_any_text_gives_a_usable_machine_or_an_input_error(key, text):
    value = {"gpus": [text], "rpc": [f"a.test:1 {text}"]}.get(key, text)
    try:
        machine = describe_machine(**{key: value})
    except InputError:
        return
    assert machine.cpu.performance_cores > 0 and machine.ram.bandwidth_gbs > 0
    assert all(min(g.memory_mib, g.bandwidth_gbs, g.link_gbs) > 0 for g in machine.gpus)


def test_key_follows_the_hardware_and_not_the_catalogue():
    machine = describe_machine(cpu="9950X", gpus=["3090"])
    corrected = replace(machine.gpus[0], bandwidth_gbs=900, used_mib=500)
    assert machine_key(replace(machine, gpus=(corrected,), notes=())) == machine_key(machine)
    assert machine_key(describe_machine(base=machine, cores=8)) != machine_key(machine)


def test_summary_and_search():
    assert summary(describe_machine(cpu="2x EPYC 7532", ram="512GB", gpus=["2x3090"])) == (
        "2x AMD EPYC 7532 (64 cores), 512 GiB DDR4-3200 16ch (410 GB/s), 2x RTX 3090 24 GiB"
    )
    assert search_parts("gpu", "3090") == ["RTX 3090", "RTX 3090 Ti"]
    assert search_parts("cpu", "epyc 917", limit=1) == ["AMD EPYC 9175F"]


def test_a_mac_takes_a_card_only_over_rpc():
    mac = describe_machine(cpu="M3 Ultra", ram="256GB")
    with pytest.raises(InputError, match="cannot drive a card"):
        change_machine(mac, "gpu+=RTX 3090")
    with pytest.raises(InputError, match="cannot drive a card"):
        describe_machine(cpu="M3 Ultra", gpus=["RTX 3090"])
    assert len(change_machine(mac, "rpc+=10.0.0.2:50052 RTX 3090 10GbE").gpus) == 2
