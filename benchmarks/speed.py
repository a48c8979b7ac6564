"""llamaplan's own time and memory: planning, one prediction, growth with size, and refusals.

python benchmarks/speed.py        (Linux)
"""

import os
import resource
import sqlite3
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from itertools import count
from pathlib import Path
from statistics import median

from awkward_lines import UNITS, awkward_line

from llamaplan import import_results
from llamaplan.store import Store

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from llamaplan import describe_machine, load_model, plan
from llamaplan.cost import Setup, Timing, memory_of, resolve, shipped
from llamaplan.domain import Build, Override, Probe
from llamaplan.importing import MAX_IMPORT_BYTES, read_results
from llamaplan.launchers.command import parse_command
from llamaplan.model import synthetic_model, write_stand_in

PARTS = {
    "cpu": "EPYC 9554",
    "ram": "768GB DDR5-4800 12ch",
    "gpus": ["RTX 5090", "RTX 4090", "2x RTX 3090"],
}
OPTIONS = [
    "--cpu",
    PARTS["cpu"],
    "--ram",
    PARTS["ram"],
    *(w for g in PARTS["gpus"] for w in ("--gpu", g)),
]
OWNERS = {
    "this machine": (),
    "an 8 GB laptop with 16 GB": (
        "--gpu",
        "RTX 4060 Laptop",
        "--cpu",
        "i7-13700H",
        "--ram",
        "16GB",
    ),
    "an RTX 5070 Ti with 64 GB": ("--gpu", "RTX 5070 Ti", "--ram", "64GB DDR5-6000"),
    "two RTX 3090s with 256 GB": ("--gpu", "2x RTX 3090", "--cpu", "5975WX", "--ram", "256GB"),
    "a Strix Halo with 128 GB": ("--cpu", "Strix Halo", "--ram", "128GB"),
    "a Mac with 24 GB": ("--cpu", "M4 Pro", "--ram", "24GB"),
    "four GPUs with 768 GB": OPTIONS,
}
CAP_BYTES = 300 * 10**6
# The kernel's own peak for a child includes what its parent held when it forked.
REPORTING_PEAK = (
    "import atexit, sys; from llamaplan.cli import main;"
    "atexit.register(lambda: print(open('/proc/self/status').read(), file=sys.stderr)); main()"
)


def whole_process(*words):
    """Seconds, peak MB and exit status, under a cap on its data."""
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", REPORTING_PEAK, *map(str, words)],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES)),
    )
    peak_kib = int(done.stderr.partition("VmHWM:")[2].split()[0])
    return time.perf_counter() - started, peak_kib * 1024 / 1e6, done.returncode


def seconds(function):
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def predictor(model, machine):
    """Flags to placement, memory, pp and tg."""
    setup, settings = Setup(model, machine, Build()), plan(model, machine=machine).settings

    def predict(more_rules=()):
        layout = resolve(setup, replace(settings, overrides=settings.overrides + more_rules))
        timing = Timing(layout, shipped().rates)
        return memory_of(layout).rows, [timing.seconds(Probe(t, 512, 8192)) for t in ("pp", "tg")]

    return predict


def growth(name, small, large):
    ratio = median(seconds(large) / seconds(small) for _ in range(9))
    print(f"| Ten times the {name} | {ratio:.1f}x the time |")


def growths(folder, machine):
    models = [
        synthetic_model(blocks=n, expert_count=128, expert_length=2048, embedding_length=2048)
        for n in (90, 900)
    ]
    roomy = replace(machine, ram=replace(machine.ram, size_gib=4096))
    growth("tensors, predicting", *(predictor(model, roomy) for model in models))
    growth("tensors, planning", *(lambda m=m: plan(m, machine=roomy) for m in models))
    headers = [write_stand_in(m, folder / f"{m.block_count}.gguf", filled=False) for m in models]
    growth("tensors, reading a header", *(lambda path=path: load_model(path) for path in headers))
    commands = ["llama-server" + r" -ot 'blk\.1\.ffn=CPU'" * n for n in (50, 500)]
    growth("flags, parsing", *(lambda text=text: parse_command(text) for text in commands))
    tables = [
        "| test | t/s |\n|---|---|\n" + "".join(f"| tg128 @ d{d} | 9.5 ± 0.1 |\n" for d in range(n))
        for n in (200, 2000)
    ]
    growth("rows, importing", *(lambda text=text: read_results(text) for text in tables))
    lines = [[awkward_line(unit, length) for unit in UNITS] for length in (20_000, 200_000)]
    growth(
        "length of awkward lines, importing",
        *(lambda texts=texts: [read_results(text) for text in texts] for texts in lines),
    )


def refusals(folder):
    def file(name, start, size=0):
        (folder / name).write_bytes(start)
        os.truncate(folder / name, max(size, len(start)))
        return folder / name

    def gguf(tensors, value, keys=1):
        return b"GGUF" + struct.pack("<IQQQ", 3, tensors, keys, 1) + b"k" + value

    def importing_repeated(unit):
        path = file(unit.hex(), unit * (MAX_IMPORT_BYTES // len(unit)))
        return "import", path, "--model", "gpt-oss-20b"

    strings = struct.pack("<IIQ", 9, 8, 4_000_000) + bytes(8 * 4_000_000)
    late_fault = strings + struct.pack("<QcIQ", 1, b"l", 8, 2**30)
    model = ("predict", "gpt-oss-20b", *OPTIONS)
    cases = {
        "tensor count": ("plan", file("a", gguf(2**40, b""), 2**31)),
        "string length": ("plan", file("b", gguf(1, struct.pack("<IQ", 8, 2**30)), 2**31)),
        "string length, after 4 million strings": ("plan", file("f", gguf(0, late_fault, keys=2))),
        "array length": ("plan", file("c", gguf(1, struct.pack("<IIQ", 9, 8, 2**27)), 2**31)),
        "nesting": (
            "plan",
            file("d", gguf(1, struct.pack("<I", 9) + struct.pack("<IQ", 9, 1) * 10**5)),
        ),
        "import size": ("import", file("e", b"| test |", 2**31), "--model", "gpt-oss-20b"),
        "import lines": importing_repeated(b"a\n"),
        "import blank lines": importing_repeated(b"\n"),
        "import cells": importing_repeated(b"|"),
        "import rows": importing_repeated(b"| tg128 | 1.00 |\n"),
        "import records": importing_repeated(b'{"avg_ts": 1}'),
        "devices": ("plan", "gpt-oss-20b", "--gpu", "100000x RTX 3090"),
        "context": (*model, "--ctx", "999999m"),
        "regex cost": (*model, "--", "-ot", "(.*.*)*(.*.*)*(.|.|.)*[0-9]{9}=CPU"),
    }
    for name, words in cases.items():
        taken_s, peak_mb, status = whole_process(*words)
        assert status == 2, name
        print(f"| Refusing past the limit on {name} | {taken_s:.2f} s, {peak_mb:.0f} MB |")


def long_history():
    table = "| test | t/s |\n|---|---|\n| pp512 | 95.0 ± 0.1 |\n| tg128 | 9.5 ± 0.1 |"
    import_results(table, model="qwen3-30b-a3b:Q4_K_M", machine=describe_machine(gpus=["none"]))
    with closing(sqlite3.connect(Store().path)) as db, db:
        db.execute(
            "WITH RECURSIVE copies(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM copies LIMIT 19999)"
            " INSERT INTO measurements SELECT n, machine, build, model, body"
            " FROM measurements, copies"
        )
    for words in (["history"], ["history", "--json", "--limit", "1000"]):
        taken_s, peak_mb, status = sorted(whole_process(*words) for _ in range(3))[1]
        assert status == 0
        print(
            f"| `{' '.join(words)}` with 20,000 stored runs | {taken_s:.2f} s, {peak_mb:.0f} MB |"
        )


def recommendations():
    for name, parts in OWNERS.items():
        runs = [whole_process("recommend", *parts) for _ in range(5)]
        assert {status for _, _, status in runs} == {0}
        taken_s, peak_mb = median(run[0] for run in runs), max(run[1] for run in runs)
        print(f"| `recommend` for {name} | {taken_s:.2f} s, {peak_mb:.0f} MB |")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["LLAMAPLAN_HOME"] = scratch
        # As after `pip install`, modules are compiled once and not at every start.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        whole_process("import", "--help")
        print("| What | Measured |\n|---|---|")
        runs = [whole_process("plan", "kimi-k2:Q4_K_M", *OPTIONS) for _ in range(7)]
        assert {status for _, _, status in runs} == {0}
        taken_s, peak_mb = median(run[0] for run in runs), max(run[1] for run in runs)
        print(f"| `plan` for Kimi-K2 on four GPUs | {taken_s:.2f} s, {peak_mb:.0f} MB |")
        recommendations()
        machine = describe_machine(**PARTS)
        predict, numbers = predictor(load_model("kimi-k2:Q4_K_M"), machine), count()
        usual = median(seconds(predict) for _ in range(500))
        print(f"| One prediction for it | {1000 * usual:.2f} ms |")
        first = median(
            seconds(lambda: predict((Override(f"x{next(numbers)}", "CPU"),))) for _ in range(50)
        )
        print(f"| The same with an `-ot` regex not seen before | {1000 * first:.1f} ms |")
        growths(Path(scratch), machine)
        refusals(Path(scratch))
        long_history()


if __name__ == "__main__":
    main()
