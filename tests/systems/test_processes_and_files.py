"""What differs most on Windows: sparse files, paths, and children that must not outlive us."""

import struct
import subprocess
import sys
import time

import psutil
import pytest
from fakes.programs import write_program
from fakes.rigs import DESKTOP, RTX_3090, calls_to

from llamaplan import this_machine
from llamaplan.engine import process
from llamaplan.machine.detection.firmware import smbios_modules
from llamaplan.model import stand_ins, synthetic_model, write_stand_in

FAMILY = """
import os, subprocess, sys, time
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(99)"])
with open(sys.argv[1] + ".new", "w") as file:
    file.write(f"{os.getpid()} {child.pid}")
os.replace(sys.argv[1] + ".new", sys.argv[1])
time.sleep(99)
"""


def waited(condition):
    end = time.monotonic() + 60
    while not condition() and time.monotonic() < end:
        time.sleep(0.1)
    return condition()


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("ending", ["the block ends", "we are killed"])
def test_an_engine_and_its_children_end_with_us(tmp_path, ending):
    note = tmp_path / "pids"
    command = [str(write_program(tmp_path, "llama-server", FAMILY)), str(note)]
    if ending == "the block ends":
        with process.start(command):
            assert waited(note.exists)
            family = [psutil.Process(int(pid)) for pid in note.read_text().split()]
    else:
        code = f"from llamaplan.engine.process import run; run({command!a}, limit_s=99)"
        with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as parent:
            assert waited(note.exists)
            family = [psutil.Process(int(pid)) for pid in note.read_text().split()]
            assert all(map(is_alive, family))
            parent.kill()
    assert waited(lambda: not any(map(is_alive, family)))


def test_a_dry_run_of_a_59_gib_model_writes_no_large_file(rig, llamaplan, tmp_path, monkeypatch):
    taken = []
    real = stand_ins.writing.extend_with_hole

    def watched(file, size_bytes):
        before = psutil.disk_usage(str(tmp_path)).free
        real(file, size_bytes)
        file.flush()
        taken.append((size_bytes, before - psutil.disk_usage(str(tmp_path)).free))

    monkeypatch.setattr(stand_ins.writing, "extend_with_hole", watched)
    _, plan = llamaplan("plan", "gpt-oss-120b:MXFP4", "--engine", rig(DESKTOP, [RTX_3090]))
    assert "The engine's dry run confirms that this fits." in plan["notes"]
    ((size_bytes, disk_bytes),) = taken
    assert size_bytes > 59 * 2**30 and disk_bytes < 2**30


def test_a_disk_without_holes_costs_the_dry_run_and_not_the_plan(rig, llamaplan, monkeypatch):
    monkeypatch.setattr(stand_ins.writing, "keeps_holes", lambda probe: False)
    status, plan = llamaplan("plan", "gpt-oss-120b:MXFP4", "--engine", rig(DESKTOP, [RTX_3090]))
    assert status == 0 and "keeps no sparse files" in plan["notes"][0]


@pytest.mark.parametrize("name", ["a, b/model.gguf", "plain/a, b.gguf"])
def test_a_comma_in_a_path_does_not_reach_llama_bench(rig, llamaplan, tmp_path, name):
    engine = rig(DESKTOP, [RTX_3090])
    path = write_stand_in(synthetic_model(), tmp_path / name, filled=True)
    status, sweep = llamaplan("bench", path, "--engine", engine, "--depth", 0, "--prompt", 32)
    assert (status, [series["outcome"] for series in sweep["series"]]) == (0, ["ok"])
    assert calls_to(engine)[-1]["tool"] == "llama-bench"
    assert list(path.parent.iterdir()) == [path]


def test_this_system_is_detected():
    machine = this_machine()
    assert machine.system == {"win32": "windows", "darwin": "macos"}.get(sys.platform, "linux")
    assert (machine.command_shell == "sh") == (sys.platform != "win32")


def memory_device(size_mib, kind, rated_mts, configured_mts):
    entry = bytearray(0x28)
    entry[0:2], entry[0x12] = (17, len(entry)), kind
    for offset, number in ((0x0C, size_mib), (0x15, rated_mts), (0x20, configured_mts)):
        struct.pack_into("<H", entry, offset, number)
    return bytes(entry) + b"DIMM_A1\0Kingston\0\0"


def test_windows_reads_the_rams_kind_and_speed_from_the_firmware():
    other, empty = bytes([0, 4, 0, 0]) + b"\0\0", memory_device(0, 2, 0, 0)
    table = other + (empty + memory_device(0x7FFF, 0x22, 4800, 6000)) * 2
    modules = smbios_modules(table)
    assert (modules.modules, modules.kind, modules.speed_mts) == (2, "DDR5", 6000)
    assert smbios_modules(memory_device(16384, 0x23, 8532, 8000) * 8).speed_mts == 8000
    assert all(smbios_modules(table[:cut]).modules in (None, 1, 2) for cut in range(len(table)))
