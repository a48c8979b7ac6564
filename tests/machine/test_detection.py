import os
import sys
from dataclasses import replace

import pytest
from fakes.rigs import RTX_3060, RTX_3090, fake_nvml

from llamaplan import predict
from llamaplan.machine import ListedDevice, detect_machine, load_machine, save_machine
from llamaplan.machine.detection import detect
from llamaplan.machine.detection.facts import HostFacts
from llamaplan.machine.detection.other_systems import read_other_system


@pytest.fixture
def host(tmp_path):
    """Writes a Linux tree and detects it."""

    def detect(name, cores, *, sockets=1, smt=2, ids=(0, 0), files=None, devices=(), flags=""):
        total = cores * sockets
        tree = {
            "proc/cpuinfo": f"cpu family\t: {ids[0]}\nmodel\t\t: {ids[1]}\n"
            f"model name\t: {name}\nflags\t\t: sse2 avx avx2 {flags}\n",
            "proc/meminfo": "MemTotal:       65745920 kB\n",
            "sys/devices/system/cpu/online": f"0-{total * smt - 1}",
        }
        for cpu in range(total * smt):
            topology = f"sys/devices/system/cpu/cpu{cpu}/topology"
            siblings = ",".join(str(cpu % total + total * thread) for thread in range(smt))
            tree[f"{topology}/thread_siblings_list"] = siblings
            tree[f"{topology}/physical_package_id"] = str(cpu % total // cores)
        for path, text in (tree | (files or {})).items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(text)
        return detect_machine(devices, root=tmp_path)

    return detect


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"sys/fs/cgroup/cpu.max": "200000 100000"}, 2),
        ({"sys/fs/cgroup/cpu.max": "max 100000"}, 8),
        ({"sys/fs/cgroup/cpu.max": "50000 100000"}, 1),
        ({"proc/self/status": "Cpus_allowed_list:\t0-2,8-10\n"}, 3),
        (
            {
                "proc/self/cgroup": "0::/pod/job",
                "sys/fs/cgroup/pod/cpu.max": "300000 100000",
                "sys/fs/cgroup/pod/job/cpu.max": "max 100000",
            },
            3,
        ),
        (
            {
                "proc/self/cgroup": "3:cpu,cpuacct:/docker/abc",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "765000",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
            7,
        ),
    ],
)
def test_quota_and_affinity_cap_the_cores(host, files, cores):
    assert host("AMD Ryzen 7 7840U w/ Radeon 780M Graphics", 8, files=files).cpu.cores == cores


def test_a_memory_limit_caps_the_ram(host):
    assert host("Zork", 2, files={"sys/fs/cgroup/memory.max": str(2**32)}).ram.size_gib == 4


def test_a_hybrid_cpu_without_smt_keeps_all_its_fast_cores(host):
    atoms = {"sys/devices/cpu_atom/cpus": "8-19"}
    cpu = host("Intel(R) Core(TM) Ultra 7 265K", 20, smt=1, files=atoms).cpu
    assert (cpu.performance_cores, cpu.efficiency_cores, cpu.threads_per_core) == (8, 12, 1)


def test_two_sockets_with_their_nodes_and_modules(host):
    keys = ("SIZE=34359738368", "TYPE=DDR5", "CONFIGURED_SPEED_MTS=5600")
    modules = [f"E:MEMORY_DEVICE_{slot}_{key}" for slot in range(16) for key in keys]
    files = {
        "sys/devices/system/node/node0/cpulist": "0-15",
        "sys/devices/system/node/node1/cpulist": "16-31",
        "sys/devices/system/node/node2/cpulist": "",
        "run/udev/data/+dmi:id": "\n".join([*modules, "E:MEMORY_DEVICE_16_PRESENT=0"]),
    }
    machine = host("AMD EPYC 9175F 16-Core Processor", 16, sockets=2, smt=1, files=files)
    assert (machine.cpu.cores, machine.cpu.sockets, machine.cpu.numa_nodes) == (32, 2, 2)
    assert (machine.ram.speed_mts, machine.ram.channels, machine.assumed) == (5600, 16, ())


def test_a_generic_name_is_placed_by_its_family_and_model(host):
    machine = host("AMD EPYC", 2, ids=(25, 17))
    assert (machine.cpu.name, machine.cpu.cores, machine.cpu.isa) == ("AMD EPYC (Genoa)", 2, "avx2")
    assert (machine.ram.kind, machine.ram.channels) == ("DDR5", 12)


def test_a_guest_on_a_server_gets_a_wide_range_and_one_on_a_desktop_does_not(host):
    def predicted(name, flags):
        machine = replace(host(name, 8, flags=flags), is_local=False)
        result = predict("gpt-oss-20b:MXFP4", "-c 4096", machine=machine)
        return result.speed[0].tg, any("llamaplan calibrate" in note for note in result.notes)

    (bare, is_told), (guest, is_guest_told) = (
        predicted("EPYC 9554", f) for f in ("", "hypervisor")
    )
    assert guest.tps == bare.tps
    assert guest.low < guest.tps / 2 < bare.low
    assert (is_told, is_guest_told) == (False, True)
    assert predicted("Ryzen 7 7700X", "hypervisor") == predicted("Ryzen 7 7700X", "")


def test_the_engines_list_gives_the_gpus(host):
    rows = [
        ListedDevice("Vulkan0", "llvmpipe (LLVM 19.1.7, 256 bits)", 16000, 15000),
        ListedDevice("Vulkan1", "AMD Radeon Graphics (RADV RAPHAEL_MENDOCINO)", 30000, 30000),
        ListedDevice("BLAS", "OpenBLAS", 0, 0),
    ]
    machine = host("AMD Ryzen 9 7950X", 2, devices=rows)
    gpu, small = machine.gpus
    assert (gpu.engine_name, gpu.memory_mib, gpu.used_mib) == ("Vulkan0", 16000, 1000)
    assert not gpu.unified and gpu.bandwidth_gbs < 10
    assert small.unified and small.matrix_tflops < 2


def test_without_an_engine_a_chip_has_its_own_gpu_and_the_drivers_sizes(host, monkeypatch):
    monkeypatch.setitem(sys.modules, "pynvml", fake_nvml())
    driver = "sys/class/drm/renderD128/device/mem_info"
    files = {f"{driver}_vram_total": str(64 << 30), f"{driver}_gtt_total": str(31 << 30)}
    machine = host("AMD RYZEN AI MAX+ 395 w/ Radeon 8060S", 16, files=files, devices=None)
    (gpu,) = machine.gpus
    assert (gpu.carved_mib, gpu.memory_mib) == (64 * 1024, 95 * 1024)
    assert round(machine.ram.size_gib) == 127


def test_metal_takes_its_version_from_the_cpu(monkeypatch):
    monkeypatch.setattr(
        detect, "read_host", lambda _: HostFacts("Apple M3 Max", 14, 14, 36, system="macos")
    )
    (gpu,) = detect_machine([ListedDevice("MTL0", "Apple M3 Max", 27648, 27648)]).gpus
    assert (gpu.name, gpu.memory_mib, gpu.unified) == ("Apple M3 Max 30-core GPU", 27648, True)


@pytest.fixture
def two_nvidia_cards(monkeypatch):
    driver = fake_nvml(RTX_3060, RTX_3090, lanes=(4, 16))
    monkeypatch.setitem(sys.modules, "pynvml", driver)
    monkeypatch.delenv("CUDA_DEVICE_ORDER", raising=False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize(
    ("visible", "rates"), [(None, [936, 360]), ("1", [360]), ("GPU-1a,7,1", [936]), ("", [])]
)
def test_without_an_engine_the_driver_lists_the_cards(
    host, two_nvidia_cards, monkeypatch, visible, rates
):
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert [gpu.bandwidth_gbs for gpu in host("Zork", 2, devices=None).gpus] == rates


def test_the_driver_gives_a_listed_card_its_link(host, two_nvidia_cards):
    machine = host(
        "Zork", 2, devices=[ListedDevice("CUDA0", "NVIDIA GeForce RTX 3060", 11900, 11000)]
    )
    assert [(g.name, g.link, g.used_mib) for g in machine.gpus] == [
        ("RTX 3060", "PCIe 4.0 x4", 900)
    ]
    assert "gpus.0.link" not in machine.assumed


def test_the_real_machine_is_detected_and_can_be_saved():
    machine = detect_machine([])
    assert machine.is_local and 1 <= machine.cpu.cores <= os.cpu_count()
    assert 0 < machine.ram.size_gib <= read_other_system().ram_gib + 0.01
    assert load_machine(save_machine(machine, "here")).cpu == machine.cpu
