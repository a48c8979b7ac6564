"""Random settings of llama-server on sparse stand-ins, and the buffers that it logs for them.

`python tests/server_cases.py RECENT_BUILD GGML_SOURCE [SEED FILE]` records
tests/data/server_buffers.jsonl anew. GGML_SOURCE is that build's `ggml` folder, whose headers
fakes/hollow_cards.c needs.
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack, chdir
from dataclasses import replace
from functools import cache
from pathlib import Path

from engine_parts import rpc_server
from layouts import CHECKED_NAMES

from llamaplan.cost import Setup, memory_of, resolve
from llamaplan.dialects import parse_flags
from llamaplan.domain import Build, Device
from llamaplan.engine import probe_build
from llamaplan.engine.server import ServerError, serving
from llamaplan.machine import describe_machine
from llamaplan.model import layer_period, load_model, slice_model, synthetic_model, write_stand_in

RECORD = Path(__file__).parent / "data" / "server_buffers.jsonl"
MTP_MODELS = ("qwen3.6-35b-a3b-mtp", "qwen3.5-122b-a10b-mtp", "qwen3-next-80b-a3b-mtp")
OWN_MTP = ("qwen3.8-27b", "glm-5.2", "hy3", "mimo-v2.5", "nemotron-3.5-lightning-30b-a3b")
BUFFER = re.compile(r"(\S+) +(KV|RS|DSV4 \w+ state|compute) buffer size = +([\d.]+) MiB")
MOST_EXPERT_BYTES = 300e6  # of one tensor, since the server reads the whole file


@cache
def model_of(name):
    """A few blocks, with the whole vocabulary."""
    model = load_model(f"{name}:{'MXFP4' if 'oss' in name else 'Q4_K_M'}")
    largest = max((t.size_bytes for t in model.tensors if t.is_routed_expert), default=1)
    experts = min(model.expert_count, int(model.expert_count * MOST_EXPERT_BYTES / largest))
    blocks = range(max(2 * layer_period(model), 8))
    experts = max(experts, model.experts_used) or None
    return slice_model(
        model, blocks, expert_count=experts, keeps_mtp=name in (*MTP_MODELS, *OWN_MTP)
    )


@cache
def draft_of(name):
    shape = {"embedding_length": 1024, "heads": 16, "kv_heads": 8, "head_length": 128}
    vocab_size = model_of(name).vocab_size
    return synthetic_model(
        blocks=6, expert_count=0, expert_length=3072, vocab_size=vocab_size, **shape
    )


def random_flags(rng, name, devices):
    model = model_of(name)
    flash = rng.random() < 0.9
    cache_type = rng.choice(["f16", "f16", "q8_0", "q4_0"]) if flash else "f16"
    ubatch = rng.choice([256, 512, 512, 1024, 2048, 4096])
    context = rng.choice([8192, 32768, 32768, 65536, 131072] if flash else [4096, 8192])
    flags = [
        *("-c", context, "-b", max(ubatch, 2048), "-ub", ubatch, "-fa", "on" if flash else "off"),
        *("-ctk", cache_type, "-ctv", cache_type, "-fit", "off"),
        *rng.choice(["", "-np 1", "-np 1", "-np 2", "-np 4", "-np 3 -kvu"]).split(),
    ]
    if devices:
        flags += ["-ngl", 999 if rng.random() < 0.8 else rng.randint(2, model.block_count)]
        if devices > 1:
            flags += ["-ts", ",".join(str(rng.randint(2, 5)) for _ in range(devices))]
        if model.expert_count and rng.random() < 0.6:
            flags += ["--n-cpu-moe", rng.choice([99, rng.randint(1, model.block_count)])]
        flags += ["-nkvo"] * (rng.random() < 0.05)
    speculation = []
    if name in (*MTP_MODELS, *OWN_MTP) and rng.random() < 0.85:
        speculation = ["--spec-type", "draft-mtp"]
    elif rng.random() < 0.25:
        speculation = ["-md", "draft.gguf", "--spec-type", "draft-simple"]
        speculation += ["-ngld", 0] * (devices > 0 and rng.random() < 0.2)
    elif rng.random() < 0.1:
        flags += ["--spec-type", "ngram-mod"]
    if speculation:
        flags += [*speculation, *rng.choice([[], ["--spec-draft-n-max", rng.randint(1, 8)]])]
        flags += ["-ctkd", "q8_0", "-ctvd", "q8_0"] * (flash and rng.random() < 0.2)
    return [str(word) for word in flags]


def layout_for(case):
    flags = parse_flags(case["flags"]).settings
    card = Device("test", "Vulkan", 10**6, 100, 10, 10)
    gpus = [replace(card, backend="RPC", address=address) for address in flags.rpc_servers]
    gpus += [replace(card, engine_name=f"Hollow{n}") for n in range(case["cards"])]
    machine = replace(describe_machine(ram="2TB"), gpus=tuple(gpus))
    draft = draft_of(case["model"]) if flags.draft_model else None
    setup = Setup(model_of(case["model"]), machine, Build(date=case["date"]), draft=draft)
    return resolve(setup, flags)


def predicted_mib(case):
    rows = memory_of(layout_for(case)).rows
    return {row.device: [row.context_mib, row.compute_mib] for row in rows}


def logged_mib(log, servers):
    """Context and compute by device, the draft's added to the model's."""
    names = {f"RPC0[{address}]": f"RPC{n}" for n, address in enumerate(servers)} | {"CPU": "Host"}
    sizes = defaultdict(lambda: [0.0, 0.0])
    for context in log.split("constructing llama_context")[1:]:
        caches, *reservations = context.split("reserving ...")  # the last replaces the others
        for buffer, kind, mib in BUFFER.findall(caches + reservations[-1]):
            sizes[names.get(buffer, buffer)][kind == "compute"] += float(mib)
    return {device: [round(mib, 2) for mib in pair] for device, pair in sizes.items()}


def asked_case(build, rng, name, *, cards=0, servers=(), backend=""):
    """Stand-ins are written to the current folder. None where the server does not start."""
    path = Path(f"{name}.gguf").absolute()
    if not path.exists():
        write_stand_in(model_of(name), path, filled=False)
    flags = random_flags(rng, name, cards + len(servers))
    if cards:  # naming them makes the server load their backend
        names = [f"RPC{n}" for n in range(len(servers))] + [f"Hollow{n}" for n in range(cards)]
        flags += ["-dev", ",".join(names)]
    flags = ["--rpc", ",".join(servers)] * bool(servers) + flags
    if "-md" in flags:
        write_stand_in(draft_of(name), Path("draft.gguf").absolute(), filled=False)
    settings = parse_flags([*flags, "--no-warmup", "--no-repack", "-lv", "4"]).settings
    variables = {"GGML_BACKEND_PATH": backend, "HOLLOW_CARDS": " 1000000" * cards} if cards else {}
    settings = replace(settings, environment=tuple(variables.items()))
    try:
        with serving(build, path, settings, 120) as (child, _):
            log = child.result().stderr
    except ServerError as error:
        print(name, *flags, error)
        return None
    case = {"model": name, "date": build.date or "2026-08", "cards": cards, "flags": flags}
    return case | {"mib": logged_mib(log, servers)}


def hollow_backend(build, ggml):
    """Compiled into the current folder."""
    source, backend = Path(__file__).parent / "fakes/hollow_cards.c", Path.cwd() / "hollow.so"
    headers = [f"-I{ggml / 'include'}", f"-I{ggml / 'src'}"]
    library = [f"-L{build.folder}", "-lggml-base"]
    subprocess.run(
        ["cc", "-shared", "-fPIC", *headers, source, *library, "-o", backend], check=True
    )
    return backend


def record(build, ggml, seed=2, file=RECORD):
    rng = random.Random(int(seed))
    with ExitStack() as stack, Path(file).open("w", buffering=1) as out:
        stack.enter_context(chdir(stack.enter_context(tempfile.TemporaryDirectory())))
        backend = hollow_backend(build, ggml)
        server = stack.enter_context(rpc_server(build.folder))
        for name in (*MTP_MODELS * 2, *CHECKED_NAMES):
            rigs = [{"cards": count} for count in (0, 1, 1, 1, 2, rng.choice([2, 3]))]
            if model_of(name).size_bytes < 3e9:
                rigs.append({"cards": rng.randint(0, 1), "servers": [server]})
            for rig in rigs:
                if case := asked_case(build, rng, name, backend=str(backend), **rig):
                    out.write(json.dumps(case) + "\n")
            Path(f"{name}.gguf").unlink()


if __name__ == "__main__":
    os.environ["LLAMAPLAN_HOME"] = tempfile.mkdtemp()
    record(probe_build(Path(sys.argv[1])), Path(sys.argv[2]).absolute(), *sys.argv[3:])
