"""`compare` of quants and of machines, and the upgrades that a machine is offered."""

import pytest

from llamaplan import compare, describe_machine, load_result, render_report, save_machine
from llamaplan.cli.app import run
from llamaplan.machine import change_machine, search_parts
from llamaplan.machine.upgrades import upgrades

TOWER = describe_machine(gpus="RTX 4090", cpu="Ryzen 9 7950X", ram="96GB DDR5-4800")
HALO = describe_machine(cpu="Strix Halo", ram="128GB")


def test_quants_lead_with_the_best_at_a_usable_speed():
    quants = ["UD-IQ1_S", "UD-Q2_K_XL", "Q4_K_M", "BF16"]
    first, second, *_ = compare("qwen3-30b-a3b", quants=quants, machine=TOWER).findings
    assert first.startswith("The best quant at a usable speed: qwen3-30b-a3b:Q4_K_M")
    assert second.startswith("Fastest: qwen3-30b-a3b:UD-")


def test_a_slow_best_quant_is_called_slow():
    box = describe_machine(gpus="none", cpu="Ryzen 5 5600", ram="64GB DDR4-3200")
    found = compare("qwen3-32b", quants=["UD-IQ1_S", "Q4_K_M"], machine=box)
    assert "though not at a usable speed: qwen3-32b:Q4_K_M" in found.findings[0]


def test_each_machine_has_its_own_rows(llamaplan, capsys):
    for name, machine in {"tower": TOWER, "halo": HALO}.items():
        save_machine(machine, name)
    both = ("gpt-oss-20b:MXFP4", "--machine", "halo", "--machine", "tower")
    _, found = llamaplan("compare", *both)
    _, alone = llamaplan("plan", "gpt-oss-20b:MXFP4", "--machine", "halo")
    halo, tower = found["rows"]
    assert (halo["machine"], halo["plan"]["speed"]) == ("halo", alone["speed"])
    assert "RTX 4090 24 GiB, on PCIe 4.0 x16" in tower["hardware"]
    assert "tower is best" in found["findings"][0]
    title = render_report(load_result(found["id"]), "markdown").splitlines()[0]
    assert all(part in title for part in ("gpt-oss-20b", "Ryzen AI Max", "RTX 4090"))
    assert llamaplan("plan", *both)[1]["error"]["message"].startswith("--machine is given twice")


def test_a_change_says_what_it_takes_for_granted(capsys):
    parts = ("--gpu", "3090", "--cpu", "5975WX", "--ram", "256GB")
    assert run(["compare", "gpt-oss-120b", *parts, "--try", "ram=410GB/s"]) == 0
    assert "cannot take this, so it is a what-if" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("parts", "labels"),
    [
        ({"cpu": "M3 Ultra"}, []),
        ({"cpu": "Strix Halo"}, []),
        ({"cpu": "Core Ultra 7 258V"}, []),
        (
            {"cpu": "i7-13700H", "ram": "16GB DDR5-4800 1ch", "gpus": "RTX 4060 Laptop"},
            ["32 GB of RAM", "RAM in all 2 channels"],
        ),
        (
            {"cpu": "Ryzen 9 7950X", "ram": "192GB DDR5-4800", "gpus": "RTX 4090"},
            ["A second RTX 4090", "An RTX 5090 instead", "DDR5-6000"],
        ),
        (
            {"cpu": "EPYC 9554", "ram": "256GB DDR5-4800 8ch", "gpus": "none"},
            ["Add an RTX 3090", "Add an RTX 5090", "512 GB of RAM", "RAM in all 12 channels"],
        ),
    ],
)
def test_upgrades_are_parts_that_the_machine_can_take(parts, labels):
    machine = describe_machine(**parts)
    assert [upgrade.label for upgrade in upgrades(machine)] == labels
    for upgrade in upgrades(machine):
        changed = change_machine(machine, upgrade.change)
        assert changed.cpu == machine.cpu and (changed.ram, changed.gpus) != (
            machine.ram,
            machine.gpus,
        )


@pytest.mark.parametrize(
    ("kind", "query", "part"),
    [
        ("cpu", "mac", "Apple M1"),
        ("cpu", "macbook m4", "Apple M4 Pro"),
        ("cpu", "strix", "AMD Ryzen AI Max+ 395"),
        ("gpu", "strix", "Radeon 8060S"),
        ("gpu", "geforce", "RTX 5090"),
        ("gpu", "mac m4", "Apple M4 10-core GPU"),
    ],
)
def test_parts_are_found_by_the_words_on_their_boxes(kind, query, part):
    assert part in search_parts(kind, query)
