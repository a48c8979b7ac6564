"""Speculation and paging on this machine's engine: measured beside predicted.

python benchmarks/levers.py pair MODEL.gguf DRAFT.gguf
python benchmarks/levers.py ngram MODEL.gguf
python benchmarks/levers.py mtp
python benchmarks/levers.py paged CGROUP

The engine is that of LLAMAPLAN_ENGINE. Predictions use the shipped constants. Settings take turns,
and a gain is the median of each round's own ratio. CGROUP is the folder of an empty memory cgroup
that you may write to.
"""

import os
import sys
import tempfile
import time
from dataclasses import replace
from math import exp
from pathlib import Path
from statistics import mean, median

from llamaplan import load_model, this_machine
from llamaplan.cost import Setup, Timing, memory_of, resolve, shipped
from llamaplan.cost.acceptance import DraftedText
from llamaplan.cost.time.uncertainty import prior_width, with_levers
from llamaplan.dialects import parse_flags
from llamaplan.domain import Disk, Probe
from llamaplan.engine import EngineRunner, probe_build
from llamaplan.engine.sample_text import sample_text
from llamaplan.model import slice_model, write_stand_in

ENGINE = Path(os.environ["LLAMAPLAN_ENGINE"])
BUILD, MACHINE = probe_build(ENGINE), this_machine(ENGINE)
ROUNDS, LIMIT_S = 5, 900
ANSWER = Probe("tg", 128, 512)


def layout_of(model, flags, draft=None, machine=MACHINE):
    settings = parse_flags(f"-c 2048 -np 1 -fit off -fa on {flags}".split()).settings
    return resolve(Setup(model, machine, BUILD, draft=draft), settings)


def measured(runner, layout, probe):
    run = runner.measure(layout, [probe], 1, LIMIT_S)
    if not run.ok:
        sys.exit(run.cause)
    return run.points[0]


def in_turns(runner, layouts, probe=ANSWER):
    """For each layout: its points, and its gain over the first."""
    runner.keep_alike(layouts, [probe])
    rounds = [[measured(runner, layout, probe) for layout in layouts] for _ in range(ROUNDS)]
    return [
        ([row[n] for row in rounds], median(row[n].tps / row[0].tps for row in rounds))
        for n in range(len(layouts))
    ]


def predicted_gain(layout, acceptance=None, probe=ANSWER):
    setup = replace(layout.setup, text=DraftedText(stated=acceptance))
    return Timing(replace(layout, setup=setup), shipped().rates).draft_gain(probe)


def print_gain(name, layout, points, gain):
    chance = mean(point.acceptance for point in points)
    figures = (chance, gain, predicted_gain(layout, chance), predicted_gain(layout))
    print(f"| {name} | " + " | ".join(f"{figure:.2f}" for figure in figures) + " |")


def pair(path, draft_path):
    model, draft = load_model(path), load_model(draft_path)
    lengths = (1, 3, 6)
    flags = f"-md {draft.path.absolute()} --spec-type draft-simple --spec-draft-p-min 0"
    layouts = [layout_of(model, f"{flags} --spec-draft-n-max {n}", draft) for n in lengths]
    runner = EngineRunner({model: model.path.absolute()})
    _, *results = in_turns(runner, [layout_of(model, ""), *layouts])
    for tokens, layout, result in zip(lengths, layouts, results, strict=True):
        print_gain(f"{tokens} drafts", layout, *result)


def ngram(path):
    model = load_model(path)
    layouts = [layout_of(model, ""), layout_of(model, "--spec-type ngram-mod")]
    texts = {"copying": sample_text()[:700] * 20, "new text": sample_text()}
    for name, text in texts.items():
        runner = EngineRunner({model: model.path.absolute()}, text)
        print_gain(name, layouts[1], *in_turns(runner, layouts)[1])


def mtp():
    """A step's time, in plain steps. At an acceptance of 0, a step yields one token."""
    moe = load_model("qwen3.6-35b-a3b-mtp")
    models = {
        "qwen3.5-2b": load_model("qwen3.5-2b-mtp"),
        "8 blocks of qwen3.6-35b-a3b": slice_model(moe, range(8), vocab_size=49664, keeps_mtp=True),
    }
    lengths, probe = (1, 3, 6), Probe("tg", 64, 64)
    for name, model in models.items():
        layouts = [
            layout_of(model, f"--spec-type draft-mtp --spec-draft-n-max {n}") for n in lengths
        ]
        with tempfile.TemporaryDirectory() as scratch:
            path = write_stand_in(model, Path(scratch) / "m.gguf", filled=True)
            _, *results = in_turns(
                EngineRunner({model: path}), [layout_of(model, ""), *layouts], probe
            )
        for tokens, layout, (points, gain) in zip(lengths, layouts, results, strict=True):
            step = points[0].step_tokens / gain
            print(
                f"| {name} | {tokens} | {step:.2f} | {1 / predicted_gain(layout, 0, probe):.2f} |"
            )


def paged(cgroup):
    model, probe = (
        slice_model(load_model("qwen3-30b-a3b"), range(12), vocab_size=32768),
        Probe("tg", 96, 32),
    )
    limit = next(
        p for n in ("memory.max", "memory.limit_in_bytes") if (p := Path(cgroup, n)).exists()
    )
    with tempfile.TemporaryDirectory() as scratch:
        path = write_stand_in(model, Path(scratch) / "m.gguf", filled=True)
        disk = Disk("disk", cold_read_gbs(path))
        print(f"{model.size_bytes / 2**30:.1f} GiB, read at {disk.read_gbs:.2f} GB/s")
        Path(cgroup, "cgroup.procs").write_text(str(os.getpid()))
        for share in (2.0, 0.8, 0.5):
            cap_mib = int(share * model.size_bytes / 2**20)
            margin_mib = MACHINE.ram.size_gib * 1024 - cap_mib
            machine = replace(MACHINE, disk=disk, ram_margin_mib=margin_mib)
            layout = layout_of(model, "--no-repack", machine=machine)
            drop_pages(path)
            limit.write_text(str(cap_mib * 2**20))
            runner = EngineRunner({model: path})
            runner.keep_alike([layout], [replace(probe, sequences=2)])  # llama-bench would repack
            run = runner.measure(layout, [probe], 3, LIMIT_S)
            timing = Timing(layout, shipped().rates)
            tps = probe.tokens / timing.seconds(probe)
            width = with_levers(prior_width(timing, probe, shipped()), timing, probe)
            samples = ", ".join(f"{s:.1f}" for point in run.points for s in point.samples_tps)
            paged_gib = memory_of(layout).host.paged_mib / 1024
            print(
                f"| {cap_mib / 1024:.1f} | {paged_gib:.1f} | {samples or run.cause} | "
                f"{tps:.1f} ({tps / exp(width):.1f}-{tps * exp(width):.1f}) |"
            )


def drop_pages(path):
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def cold_read_gbs(path):
    drop_pages(path)
    started = time.perf_counter()
    with path.open("rb", buffering=0) as file:
        while file.read(2**23):
            pass
    return path.stat().st_size / (time.perf_counter() - started) / 1e9


if __name__ == "__main__":
    {"pair": pair, "ngram": ngram, "mtp": mtp, "paged": paged}[sys.argv[1]](*sys.argv[2:])
