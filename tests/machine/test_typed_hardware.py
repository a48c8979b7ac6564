"""Hardware as people type it is read rightly, doubted beside the verdict, or refused."""

import pytest

from llamaplan import InputError, describe_machine, load_machine, plan, save_machine
from llamaplan.cli.app import run
from llamaplan.cost.memory.room import overhead_mib, usable_ram_mib
from llamaplan.machine import change_machine

HOST = {"cpu": "Ryzen 9 7950X", "ram": "64GB DDR5-6000 2ch"}
DESK = describe_machine(**HOST, gpus=["RTX 3090"])


@pytest.mark.parametrize(
    ("text", "gib"),
    [
        ("4 sticks of 32GB", 128),
        ("two 48GB DIMMs", 96),
        ("128GB 4 sticks", 128),
        ("32GB in 4 sticks", 32),
    ],
)
def test_sticks_are_counted(text, gib):
    assert describe_machine(ram=text).ram.size_gib == gib


@pytest.mark.parametrize("text", ["2P EPYC 9654", "dual EPYC 9654", "EPYC 9654 x2"])
def test_sockets_are_counted(text):
    assert describe_machine(cpu=text).cpu.sockets == 2


@pytest.mark.parametrize(
    ("text", "count", "name", "gib", "lanes", "doubt"),
    [
        ("RTX 4090", 1, "RTX 4090", 24, 16, None),
        ("RTX 4090 @ x8", 1, "RTX 4090", 24, 8, None),
        ("Inno3D RTX 4090 X3", 1, "RTX 4090", 24, 16, "'X3' is read as part of its name"),
        ("Sapphire Nitro+ RX 7900 XTX", 1, "RX 7900 XTX", 24, 16, None),
        ("a pair of 3090s", 2, "RTX 3090", 24, 8, None),
        ("2x RTX 3090 (48GB total)", 2, "RTX 3090", 24, 8, None),
        ("3060 x1 riser", 1, "RTX 3060", 12, 1, "also comes with 8GB"),
        ("RTX 4060 Ti", 1, "RTX 4060 Ti", 16, 8, "also comes with 8GB"),
        ("RTX 4700", 1, "RTX 4700", 8, 16, "not in the catalogue"),
        ("RTX 3090 banana", 1, "RTX 3090", 24, 16, "'banana' is not understood"),
    ],
)
def test_cards(text, count, name, gib, lanes, doubt):
    machine = describe_machine(**HOST, gpus=[text])
    read = [(g.name, round(g.memory_mib / 1024), g.link.split("x")[1]) for g in machine.gpus]
    assert read == [(name, gib, str(lanes))] * count
    assert [doubt in text for text in machine.doubts] == ([True] if doubt else [])


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"gpus": ["2x RTX 3090 48GB"]}, "each card's size or their total"),
        ({"gpus": ["some 3090s"]}, "how many"),
        ({"ram": "32GB 4 sticks"}, "each module's size or their total"),
        ({"ram": "4 sticks 32GB"}, "total"),
        ({**HOST, "os": "beos"}, "linux, windows, macos"),
        ({**HOST, "shell": "fish"}, "sh, powershell, cmd"),
        ({**HOST, "ram_margin": "lots"}, "4GB"),
        ({**HOST, "ram_margin": "64GB"}, "leaves none"),
        ({"cpu": "M4 Max", "os": "windows"}, "Metal runs on macOS alone"),
    ],
)
def test_what_is_ambiguous_or_impossible_gets_a_message(parts, cause):
    with pytest.raises(InputError, match=cause):
        describe_machine(**parts)


def test_two_changes_in_one_text_are_two_changes():
    changed = change_machine(DESK, "gpu=5090 ram=128GB")
    assert (changed.ram.size_gib, round(changed.gpus[0].memory_mib / 1024)) == (128, 32)


def test_another_cpu_inherits_nothing_unseen():
    wide = describe_machine(cpu="Threadripper 7970X", base=DESK)
    assert wide.ram.channels == 4
    assert wide.doubts == (
        "CPU: it keeps from the starting machine: 64 GiB of RAM, DDR5-6000, the RTX 3090.",
    )
    assert describe_machine(gpus=["DGX Spark"], base=DESK).ram.size_gib == 128
    assert [gpu.name for gpu in change_machine(DESK, "cpu=Strix Halo").gpus] == ["Radeon 8060S"]


def test_a_doubt_stands_right_under_the_verdict(capsys):
    options = ["--cpu", HOST["cpu"], "--ram", HOST["ram"], "--gpu", "RTX 4700"]
    assert run(["plan", "gpt-oss-20b:MXFP4", *options]) == 0
    verdict, under, *_ = capsys.readouterr().out.splitlines()
    assert verdict.startswith("Fits") and under.startswith("! RTX 4700: it is not in the catalogue")


@pytest.mark.parametrize(
    ("card", "system", "listed_mib"),
    [
        ("RTX 5090", "linux", 31600),
        ("RTX 5090", "windows", 30900),
        ("RTX 4090", "linux", 23650),
        ("RTX 4090", "windows", 22994),
    ],
)
def test_a_described_card_has_no_more_free_than_idle_ones_list(card, system, listed_mib):
    machine = describe_machine(**HOST, gpus=[card], os=system)
    (gpu,) = machine.gpus
    assert listed_mib - 200 < gpu.memory_mib - overhead_mib(gpu, machine) <= listed_mib


def test_the_system_keeps_ram_unless_a_margin_is_given():
    linux, windows, own = (
        usable_ram_mib(describe_machine(**HOST, **more)) / 1024
        for more in ({}, {"os": "windows"}, {"os": "windows", "ram_margin": "1GB"})
    )
    assert 58 < windows < linux < 61 and own == 63


def test_the_system_and_a_carve_out_are_saved():
    machine = describe_machine(
        cpu="Strix Halo",
        ram="128GB",
        gpus=["Radeon 8060S 96GB carve-out"],
        os="windows",
        shell="cmd",
        ram_margin="6GB",
    )
    again = load_machine(save_machine(machine, "halo"))
    assert (again.os, again.shell, again.ram_margin_mib) == ("windows", "cmd", 6144)
    assert again.gpus == machine.gpus and again.carved_mib == 96 * 1024


def test_unified_memory_is_shown_as_one_pool(capsys):
    assert run(["plan", "gpt-oss-120b:MXFP4", "--cpu", "M4 Max", "--ram", "128GB"]) == 0
    table = capsys.readouterr().out.partition("Memory at")[2].splitlines()[2:4]
    (pool, *_, pool_gib, _), (*part, _, _) = (line.split() for line in table)
    assert (pool, part[:3]) == ("Unified", ["of", "it,", "MTL0"])
    assert 110 < float(pool_gib) < 128


def test_a_mac_that_fits_only_with_a_larger_share_is_told_the_setting():
    result = plan("gpt-oss-120b:MXFP4", machine=describe_machine(cpu="M4 Max", ram="64GB"))
    assert result.settings.load_mode == "none"
    assert any("iogpu.wired_limit_mb=" in text and "x as fast" in text for text in result.warnings)
