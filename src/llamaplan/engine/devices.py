"""An engine's devices, in its own words: which it sees, which share the RAM, which it takes."""

import hashlib
import json
import re
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from llamaplan.basics.files import cache_folder, write_atomically
from llamaplan.domain import Build, EngineError, InputError, Settings
from llamaplan.engine.families import can_dry_run, dry_run
from llamaplan.engine.locate import tool
from llamaplan.engine.outcomes import failure
from llamaplan.engine.probe import PROBE_LIMIT_S, START_WITHOUT_MODEL, fingerprint_of
from llamaplan.engine.process import run
from llamaplan.machine import ListedDevice
from llamaplan.model import synthetic_model, write_stand_in

_LISTED = re.compile(r"^ +(\w+): (.{1,300}) \((\d+) MiB, (\d+) MiB free\)", re.MULTILINE)
_USED = re.compile(r"^(\w+): using device \w+ - (\d+) MiB free", re.MULTILINE)
# What the backends print as they start. ROCm's is CUDA's code, with a chip for a capability.
_CUDA_LINE = re.compile(r"Device (\d+): (.{1,300}?), (?:compute capability|(gfx\w+))(.{0,200})")
_VULKAN_LINE = re.compile(r"ggml_vulkan: (\d+) = (.{1,300}) \(.{1,100}?\) \| uma: ([01])")


@dataclass(frozen=True, slots=True)
class Listing:
    devices: tuple[ListedDevice, ...] | None  # None: it has a GPU backend, and names no device
    log: str = ""


def list_devices(build: Build) -> Listing:
    if not build.server_options:  # never probed, so the driver must tell
        return Listing(None)
    if "--list-devices" not in build.server_options:
        return _from_start_up(build)
    listed = run([*tool(build, "llama-server"), "--list-devices"], limit_s=PROBE_LIMIT_S)
    if listed.timed_out or listed.returncode:
        raise EngineError(
            f"The engine cannot list its devices ({failure(listed).message}). "
            "Check the GPU driver, or describe the machine with --cpu, --ram and --gpu."
        )
    log = listed.stdout + listed.stderr
    rows = [
        ListedDevice(name, description, float(total), float(free))
        for name, description, total, free in _LISTED.findall(log)
        if int(total)
    ]
    is_plain = all(row.engine_name.startswith(("CUDA", "MTL", "Metal", "RPC")) for row in rows)
    if not is_plain and "--list-devices" in build.bench_options:  # the server is silent on these
        log += run([*tool(build, "llama-bench"), "--list-devices"], limit_s=PROBE_LIMIT_S).stderr
    if not is_plain and len(rows) > 1 and (taken := _taken_unasked(build, rows)):
        rows = [replace(row, used_unasked=row.engine_name in taken) for row in rows]
    return Listing(tuple(_with_kind(row, log) for row in rows), log)


def _from_start_up(build: Build) -> Listing:
    """ik has no --list-devices, and takes every device that it finds."""
    done = run([*tool(build, "llama-server"), *START_WITHOUT_MODEL], limit_s=PROBE_LIMIT_S)
    log = done.stdout + done.stderr
    rows = []
    for name, free_mib in dict(_USED.findall(log)).items():
        if name != "CPU" and int(free_mib):
            found = _line_of(name, log)
            total = re.search(r"VRAM: (\d+) MiB", found[0]) if found else None
            sizes_mib = float(total[1]) if total else 0.0, float(free_mib)
            row = ListedDevice(name, found[2] if found else "", *sizes_mib, used_unasked=True)
            rows.append(_with_kind(row, log))
    has_failed = "failed to initialize" in log
    is_for_gpus = {"BLAS", "CUDA", "VULKAN"} & set(build.cpu_features or ())
    return Listing(None if is_for_gpus and not (rows or has_failed) else tuple(rows), log)


def _line_of(name: str, log: str) -> re.Match[str] | None:
    backend = name.rstrip("0123456789")
    pattern = {"Vulkan": _VULKAN_LINE, "CUDA": _CUDA_LINE, "ROCm": _CUDA_LINE}.get(backend)
    lines = [line for line in pattern.finditer(log) if backend + line[1] == name] if pattern else []
    # A build with both numbers the cards of each from 0.
    lines.sort(key=lambda line: ("gfx" in line[0]) != (backend == "ROCm"))
    return lines[0] if lines else None


def _with_kind(row: ListedDevice, log: str) -> ListedDevice:
    line = _line_of(row.engine_name, log)
    if line is None:
        return row
    if line.re is _VULKAN_LINE:
        return replace(row, is_integrated=line[3] == "1")
    return replace(row, chip=line[3] or "")


def _taken_unasked(build: Build, rows: list[ListedDevice]) -> list[str]:
    """The devices in a dry run of a tiny model. Empty if the engine cannot be asked."""
    if build.folder is None or not can_dry_run(build):
        return []
    names = [fingerprint_of(build.folder), *((row.engine_name, row.description) for row in rows)]
    key = hashlib.sha256(repr(names).encode()).hexdigest()[:12]
    cache = cache_folder() / "engines" / f"{key}-default-devices-v1.json"
    with suppress(OSError, ValueError, TypeError):
        return list(json.loads(cache.read_text("utf-8")))
    taken = []
    with suppress(EngineError, InputError), tempfile.TemporaryDirectory() as scratch:
        path = write_stand_in(synthetic_model(), Path(scratch) / "tiny.gguf", filled=False)
        used = {row.device for row in dry_run(build, path, Settings(context=256, gpu_layers=99))}
        taken = [row.engine_name for row in rows if row.engine_name in used]
        write_atomically(cache, json.dumps(taken))
    return taken
