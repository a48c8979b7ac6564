import pytest

from llamaplan.domain import InputError
from llamaplan.machine import change_machine, describe_machine, machine_as_report, reported_machine

DESKTOP = describe_machine(cpu="7800X3D", ram="64GB DDR5-4800 2ch", gpus=["RTX 3090"])
WORKSTATION = describe_machine(cpu="5975WX", ram="256GB DDR4-3200 8ch", gpus=["2x 3090"])


def test_an_added_card_splits_a_desktops_lanes():
    machine = change_machine(DESKTOP, "gpu+=RTX 3060 12GB")
    assert [(g.name, g.link) for g in machine.gpus] == [
        ("RTX 3090", "PCIe 4.0 x8"),
        ("RTX 3060", "PCIe 4.0 x8"),
    ]
    assert not any("x16" in note for note in machine.notes)


def test_ram_keeps_what_is_not_named():
    faster = change_machine(DESKTOP, "ram=DDR5-6000")
    assert (faster.ram.size_gib, faster.ram.bandwidth_gbs, faster.cpu) == (64, 96, DESKTOP.cpu)
    assert change_machine(WORKSTATION, "ram=512GB").ram.bandwidth_gbs == 204.8


@pytest.mark.parametrize(
    "change", ["ram=16ch", "ram=409.6GB/s", "ram=DDR5-6400", "ram=12ch;ram=16ch"]
)
def test_ram_beyond_the_cpu_is_a_what_if_that_lifts_the_fabric(change):
    machine = change_machine(WORKSTATION, change)
    assert (machine.ram.bandwidth_gbs, machine.ram.size_gib) == (409.6, 256)
    assert machine.cpu.fabric_gbs == pytest.approx(2 * WORKSTATION.cpu.fabric_gbs)
    for said in (machine.notes, machine.doubts):
        assert any("what-if" in text for text in said)


def test_several_changes_apply_in_order():
    machine = change_machine(
        WORKSTATION, "cpu=EPYC 9554; RAM=12ch; gpu=5090; pcie=4.0 x8; cores=16"
    )
    assert (machine.cpu.cores, machine.ram.bandwidth_gbs) == (16, 460.8)
    assert [g.link for g in machine.gpus] == ["PCIe 4.0 x8"]
    assert "gpus.0.link" not in machine.assumed


def test_a_unified_gpu_follows_its_ram_and_its_chip():
    mac = describe_machine(cpu="M4 Max", ram="64GB")
    assert change_machine(mac, "ram=128GB").gpus[0].memory_mib == 96 * 1024
    assert change_machine(mac, "cpu=M3 Ultra").gpus[0].bandwidth_gbs == 819.2
    assert change_machine(DESKTOP, "gpu=GB10").cpu.name == "NVIDIA GB10"


@pytest.mark.parametrize("change", ["", "disk=2TB", "ram", "ram+=32GB", "cores=many", "pcie=fast"])
def test_bad_changes_are_refused(change):
    with pytest.raises(InputError):
        change_machine(DESKTOP, change)


def test_a_report_counts_over_all_sockets():
    ram = {"type": "DDR5", "mts": None, "channels": 23, "gib": 736, "measured_gbs": None}
    cards = [{"name": "RTX 4090 D", "vram_gib": 48, "pcie": "3.0x8"}]
    row = {"cpu": "AMD EPYC 9355", "sockets": 2, "cores": 64, "ram": ram, "gpus": cards}
    machine = reported_machine(row | {"backend": "Vulkan"})
    assert (machine.cpu.cores, machine.ram.channels, machine.assumed) == (
        64,
        23,
        ("ram.speed_mts",),
    )
    assert machine_as_report(machine) == row | {"backend": "Vulkan"}
    assert reported_machine(row | {"backend": "CPU"}).gpus == ()


def test_a_report_may_be_all_nulls():
    machine = reported_machine(dict.fromkeys(("cpu", "sockets", "cores", "ram", "gpus", "backend")))
    assert {"cpu", "ram"} <= set(machine.assumed)
    assert machine_as_report(machine)["cpu"] is None


def test_a_report_with_text_for_a_number_is_refused():
    with pytest.raises(InputError, match="cores"):
        reported_machine({"cores": "many"})
