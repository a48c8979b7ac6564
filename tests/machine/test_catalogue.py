import re

from llamaplan.machine import describe_machine
from llamaplan.machine.catalogue.cpus import cpu_names, find_chip
from llamaplan.machine.catalogue.tables import read_table


def test_every_gpu_row_is_reached_by_its_own_name():
    assert len(read_table("gpus.txt")) >= 200
    wrong = []
    for row in read_table("gpus.txt"):
        size = "" if "%" in row["memory"] else f" {row['memory']}MiB"
        (gpu,) = describe_machine(gpus=[row["name"] + size]).gpus
        if (gpu.name, gpu.matrix_tflops) != (row["name"], float(row["tflops"])):
            wrong.append((row["name"], gpu.name))
    assert wrong == []


def test_every_cpu_is_reached_by_its_own_name():
    got = {name: describe_machine(cpu=name, gpus=["none"]).cpu.name for name in cpu_names()}
    assert {name: read for name, read in got.items() if read != name} == {}


def test_chips_and_their_gpus_name_each_other():
    hosts = [re.sub(r" \d+-core", "", r["host"]) for r in read_table("gpus.txt") if "host" in r]
    assert [host for host in hosts if find_chip(host).match != "listed"] == []
    unified = [name for name in cpu_names() if find_chip(name).gpu]
    machines = {name: describe_machine(cpu=name) for name in unified}
    assert [n for n, m in machines.items() if not m.gpus[0].unified or m.cpu.name != n] == []
