"""Whole models with their experts in RAM, and the compute buffer of the card that they stream to.

A hole in the allocator is then as large as a tensor of experts, which no slice shows.
`python tests/streaming_cases.py RECENT_BUILD GGML_SOURCE` records tests/data/streamed.jsonl anew.
"""

import json
import os
import sys
import tempfile
from contextlib import chdir
from dataclasses import replace
from itertools import product
from pathlib import Path

from layouts import CHECKED_NAMES, model_named
from server_cases import hollow_backend

from llamaplan.cost import Setup, memory_of, resolve
from llamaplan.dialects import parse_flags
from llamaplan.domain import Build, Device
from llamaplan.engine import dry_run, probe_build
from llamaplan.machine import describe_machine
from llamaplan.model import write_stand_in

RECORD = Path(__file__).parent / "data" / "streamed.jsonl"
FLAGS = "-c 32768 -np 1 -b 4096 -fa on -fit off --no-repack -ngl 999 -dev Hollow0"


def predicted_mib(case):
    card = Device("test", "CUDA", 10**6, 100, 10, 10, engine_name="Hollow0")
    machine = replace(describe_machine(ram="2TB"), gpus=(card,))
    setup = Setup(model_named(case["model"]), machine, Build(date="2026-08"), is_bench=True)
    settings = parse_flags(f"{FLAGS} {case['flags']}".split()).settings
    return memory_of(resolve(setup, settings)).rows[0].compute_mib


def asked_cases(build, backend, name):
    model = model_named(name)
    path = write_stand_in(model, Path("sparse.gguf").absolute(), filled=False)
    variables = (("GGML_BACKEND_PATH", str(backend)), ("HOLLOW_CARDS", "1000000"))
    for ubatch, blocks in product((512, 2048, 4096), (999, model.block_count // 2)):
        flags = f"-ub {ubatch} --n-cpu-moe {blocks}"
        settings = parse_flags(f"{FLAGS} {flags}".split()).settings
        card, _ = dry_run(build, path, replace(settings, environment=variables))
        yield {"model": name, "flags": flags, "compute_mib": card.compute_mib}


def record(build, ggml):
    with tempfile.TemporaryDirectory() as folder, chdir(folder), RECORD.open("w") as out:
        backend = hollow_backend(build, ggml)
        for name in (name for name in CHECKED_NAMES if model_named(name).expert_count):
            out.writelines(json.dumps(case) + "\n" for case in asked_cases(build, backend, name))


if __name__ == "__main__":
    os.environ["LLAMAPLAN_HOME"] = tempfile.mkdtemp()
    record(probe_build(Path(sys.argv[1])), Path(sys.argv[2]).absolute())
