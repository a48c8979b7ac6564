from dataclasses import replace

import pytest

from llamaplan.domain import InputError
from llamaplan.machine import describe_machine, load_machine, save_machine, saved_machines

SHORT = 'cpu = "EPYC 9554"\nram = "192GB DDR5-4800"\ngpus = ["2x RTX 3090"]\ncores = 32\n'
MACHINE = describe_machine(cpu="EPYC 9554", ram="192GB DDR5-4800", gpus=["2x RTX 3090"], cores=32)


def test_saved_machines_round_trip_but_are_never_local():
    machine = describe_machine(base=MACHINE, rpc=["a.test:1 cpu EPYC 7532 256GB"])
    machine = replace(machine, name="“big” box")
    save_machine(replace(machine, is_local=True), "big-box")
    assert saved_machines() == ["big-box"]
    assert load_machine("Big-Box") == machine
    with pytest.raises(InputError, match="one of big-box"):
        load_machine("small-box")


@pytest.mark.parametrize(
    "data",
    [
        f"version = 1\n{SHORT}".encode(),
        SHORT.encode("utf-8-sig"),
        SHORT.replace("\n", "\r\n").encode("utf-16"),
        SHORT.replace(' "', " “").replace('"', "”").encode(),
        SHORT.upper().encode(),
    ],
)
def test_short_form_as_people_save_it(tmp_path, data):
    path = tmp_path / "my machine.toml"
    path.write_bytes(data)
    assert load_machine(path) == MACHINE


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"version = 2\n{SHORT}", "Upgrade"),
        (f'{SHORT}psu = "750W"', "'psu' is unknown"),
        (f'{SHORT}disk = "2TB"', "no disk's rate"),
        (f'{SHORT}CPU = "9950X"', "twice"),
        ("cpu = EPYC", "not valid TOML"),
        ("cpu = true", "text in quotes"),
        ("", "No part"),
        ("cpu = " + "[" * 5000, "nested"),
    ],
    ids=lambda value: value[:12],
)
def test_bad_short_files_name_the_cause(tmp_path, text, cause):
    (tmp_path / "m.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_machine(tmp_path / "m.toml")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("cores = 32", "kores = 32", "cpu.kores"),
        ("cores = 32", "cores = true", "cpu.cores"),
        ("size_gib = 192.0", "size_gib = nan", "ram.size_gib"),
        ("bandwidth_gbs = 936.0", "bandwidth_gbs = 0", "gpus.0.bandwidth_gbs"),
        ('backend = "CUDA"', 'backend = "RPC"', "address"),
    ],
)
def test_bad_full_files_name_the_field(tmp_path, old, new, cause):
    path = save_machine(MACHINE, tmp_path / "m.toml")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        load_machine(path)
