"""Random memory cases, and what llama-fit-params says of them.

`python tests/memory_cases.py CONDA_BUILD RECENT_BUILD...` records tests/data/fit_print.jsonl anew.
The conda build needs the software Vulkan driver beside it. The recent ones need RPC, and the first
that loads a model answers for it.
"""

import json
import os
import random
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path

from engine_parts import rpc_server, vulkan_variables
from layouts import CHECKED_NAMES

from llamaplan.cost import Setup, memory_of, resolve
from llamaplan.dialects import parse_flags
from llamaplan.domain import Build, Device, EngineError
from llamaplan.engine import dry_run, probe_build
from llamaplan.machine import describe_machine
from llamaplan.model import layer_period, load_model, slice_model, write_stand_in
from llamaplan.workflows.support.loadable import is_loadable

RECORD = Path(__file__).parent / "data" / "fit_print.jsonl"
RULES = [
    "exps={0}",
    r"blk\.[1-5]\.ffn_.*={0}",
    r"1\.ffn_down={0}",
    r"^blk\.(2|3)\.={1}",
    r"ffn_(up|gate)_exps={0},blk\.1.\.attn={1}",
    r"^output\.weight=CPU",
]


@cache
def model_of(spec, small):
    """The software GPU refuses tensors over 128 MiB, so its models are cut down."""
    model = load_model(spec)
    if not small:
        return model
    blocks = range(max(2 * layer_period(model), 8))
    experts = min(model.expert_count, max(16, model.experts_used)) or None
    return slice_model(model, blocks, vocab_size=8192, expert_count=experts)


def random_flags(rng, model, buffers):
    flash = rng.random() < 0.75
    cache_type = rng.choice(["f16", "f16", "q8_0", "q4_0"]) if flash else "f16"
    small = "Vulkan0" in buffers  # no buffer of the software GPU may pass 128 MiB either
    ubatch = rng.choice([64, 128, 256] if small else [128, 512, 512, 1024, 2048, 4096])
    context = rng.choice([700, 1024] if small else [1000, 4096, 20000, 32768, 65536])
    flags = [
        *("-c", context, "-np", rng.choice([1, 1, 1, 2, 4])),
        *("-b", max(ubatch, 2048), "-ub", ubatch, "-fa", "on" if flash else "off"),
        *("-ctk", cache_type, "-ctv", cache_type, "-fit", "off"),
    ]
    if buffers:
        flags += [
            "-ngl",
            rng.choice([999, 999, model.block_count, rng.randint(1, model.block_count)]),
        ]
        if len(buffers) > 1:
            flags += ["-ts", ",".join(str(rng.randint(1, 9)) for _ in buffers)]
        if rng.random() < 0.4:
            flags += ["-ot", rng.choice(RULES).format("CPU", buffers[-1])]
        if rng.random() < 0.5:
            flags += ["--n-cpu-moe", rng.randint(1, model.block_count)]
        flags += ["-nkvo"] * (rng.random() < 0.12)
    flags += ["--swa-full"] * (rng.random() < 0.1)
    return [str(word) for word in flags]


def predicted_memory(case):
    flags = parse_flags(case["flags"]).settings
    gpu = Device("test", "Vulkan", 10**7, 100, 10, 10)
    gpus = [replace(gpu, backend="RPC", address=address) for address in flags.rpc_servers]
    machine = replace(describe_machine(ram="2TB"), gpus=(*gpus, *[gpu] * case["vulkan"]))
    features = ("BLAS",) if case["vulkan"] else None
    build = Build(number=case["build"], date=case["date"], cpu_features=features)
    return memory_of(
        resolve(Setup(model_of(case["model"], case["small"]), machine, build, is_bench=True), flags)
    ).rows


def asked_case(build, folder, rng, spec, *, servers=(), vulkan=0):
    model = model_of(spec, bool(vulkan))
    path = folder / f"{spec}-{vulkan > 0}.gguf".replace(":", "-")
    if not path.exists():
        write_stand_in(model, path, filled=False)
    buffers = [f"RPC0[{address}]" for address in servers] + [f"Vulkan{n}" for n in range(vulkan)]
    flags = ["--rpc", ",".join(servers)] * bool(servers) + random_flags(rng, model, buffers)
    variables = vulkan_variables(build.folder, vulkan) if vulkan else {}
    settings = replace(parse_flags(flags).settings, environment=tuple(variables.items()))
    try:
        rows = dry_run(build, path, settings)
    except EngineError as error:  # the engine aborts on a few settings of its own accord
        print(spec, *flags, error)
        return None
    return {
        "model": spec,
        "small": bool(vulkan),
        "build": build.number,
        "date": build.date or "2026-08",
        "vulkan": vulkan,
        "flags": flags,
        "mib": [[row.device, row.weights_mib, row.context_mib, row.compute_mib] for row in rows],
    }


def record(conda, *recents):
    rng = random.Random(1)
    with ExitStack() as stack, RECORD.open("w") as out:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        rpc = {r: [stack.enter_context(rpc_server(r.folder)) for _ in range(3)] for r in recents}
        for name in CHECKED_NAMES:
            spec = f"{name}:{'MXFP4' if 'oss' in name else rng.choice(['Q4_K_M', 'Q8_0'])}"
            recent = next(build for build in recents if is_loadable(load_model(spec), build))
            cases = [
                asked_case(recent, folder, rng, spec, servers=rpc[recent][:n])
                for n in (0, 1, 1, 1, 2, 2, 2, 3)
            ]
            small = model_of(spec, True)
            is_small = max(t.size_bytes for t in small.tensors) < 120 * 2**20
            # The conda build leaves these in RAM whatever is asked, and later ones do not.
            has_latent_experts = any(".ffn_latent_" in t.name for t in small.tensors)
            if is_loadable(small, conda) and is_small and not has_latent_experts:
                cases += [
                    asked_case(conda, folder, rng, spec, vulkan=n) for n in (1, 1, 1, 1, 2, 2)
                ]
            out.writelines(json.dumps(case) + "\n" for case in cases if case)


if __name__ == "__main__":
    os.environ["LLAMAPLAN_HOME"] = tempfile.mkdtemp()
    record(*(probe_build(Path(folder)) for folder in sys.argv[1:]))
