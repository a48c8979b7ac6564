"""Find the user's engine, and ask it what it is."""

import hashlib
import json
import logging
import os
import re
import shutil
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from llamaplan.basics.files import cache_folder, data_folder, write_atomically
from llamaplan.dialects.versions import probed_build
from llamaplan.domain import Build, EngineError, InputError
from llamaplan.engine.outcomes import failure
from llamaplan.engine.process import run
from llamaplan.machine import ListedDevice

_PROBE_VERSION = 1
_PROBE_LIMIT_S = 60  # a GPU driver can take long to wake
_SUBFOLDERS = (".", "bin", "build/bin", "build/bin/Release", "Library/bin")
_log = logging.getLogger(__name__)
_DEVICE_ROW = re.compile(r"^ +(\w+): (.{1,300}) \((\d+) MiB, (\d+) MiB free\)", re.MULTILINE)


def program(folder: Path, name: str) -> Path:
    return folder / (f"{name}.exe" if sys.platform == "win32" else name)


def tool(build: Build, name: str) -> Path:
    if build.folder is None or not program(build.folder, name).is_file():
        raise EngineError(
            f"This needs {name}, and {build.folder or build.label} has none. "
            f"Build that target too, or give --engine a folder that holds it."
        )
    return program(build.folder, name)


def has_tool(build: Build, name: str) -> bool:
    return build.folder is not None and program(build.folder, name).is_file()


def installed_prefix() -> Path:
    return data_folder() / "engines" / "conda-forge"


def binaries_in(path: Path) -> Path | None:
    """The folder of binaries in a checkout, a build folder or a prefix; or a binary's own."""
    base = path.parent if path.is_file() else path
    folders = (base / name for name in _SUBFOLDERS)
    return next((f.absolute() for f in folders if program(f, "llama-server").is_file()), None)


def engine_folder(given: str | Path) -> Path:
    folder = binaries_in(Path(given).expanduser())
    if folder is None:
        raise InputError(
            f"No llama-server is in '{given}'. Give --engine the folder of an engine's binaries, "
            "or one of llama.cpp, llama.cpp@BUILD and ik_llama.cpp."
        )
    return folder


def default_folder() -> Path | None:
    """On PATH, or else the one that llamaplan installed."""
    if found := shutil.which("llama-server"):
        on_path, real = Path(found).absolute().parent, Path(found).resolve().parent
        return on_path if program(on_path, "llama-bench").is_file() else real
    prefix = installed_prefix()
    return binaries_in(prefix) if (prefix / "complete").exists() else None


def probe_build(folder: Path) -> Build:
    fingerprint = _fingerprint(folder)
    cache = cache_folder() / "engines" / f"{fingerprint}-v{_PROBE_VERSION}.json"
    with suppress(OSError, ValueError, KeyError, TypeError):
        return _build_from(folder, fingerprint, json.loads(cache.read_text("utf-8")))
    texts = _ask(folder)
    with suppress(InputError):  # a cache that cannot be written only costs time
        write_atomically(cache, json.dumps(texts))
    return _build_from(folder, fingerprint, texts)


def _fingerprint(folder: Path) -> str:
    files = [path for path in folder.iterdir() if re.search("llama|ggml", path.name)]
    # ik's libraries stay in the build tree, beside bin.
    files += [*folder.parent.glob("src/*llama.*"), *folder.parent.glob("ggml/src/*ggml.*")]
    stamps = sorted((str(f), f.stat().st_size, f.stat().st_mtime_ns) for f in files if f.exists())
    return hashlib.sha256(repr(stamps).encode()).hexdigest()[:12]


def _ask(folder: Path) -> dict[str, str]:
    server, bench = program(folder, "llama-server"), program(folder, "llama-bench")
    helped = run([server, "--help"], limit_s=_PROBE_LIMIT_S)
    if "--ctx-size" not in helped.stdout + helped.stderr:
        raise EngineError(
            f"{server} does not answer --help as llama-server does ({failure(helped).message}). "
            "Repair that build, or give --engine another."
        )
    questions: dict[str, list[str | Path]] = {
        "version": [server, "--version"],
        # It prints system_info before it finds that the model is missing.
        "system": [server, "-m", os.devnull, "--host", "127.0.0.1", "--port", "0", "-v"],
    }
    if bench.is_file():
        questions["bench"] = [bench, "--help"]
    answers = {name: run(words, limit_s=_PROBE_LIMIT_S) for name, words in questions.items()}
    answers["server"] = helped
    return {"bench": ""} | {name: done.stdout + done.stderr for name, done in answers.items()}


def _build_from(folder: Path, fingerprint: str, texts: dict[str, str]) -> Build:
    version = re.search(r"version: (?:\S+ \(build )?(\d+)(?:, commit | \()(\w+)", texts["version"])
    packaged = [path.name.split("-")[1] for path in folder.parent.glob("conda-meta/llama.cpp-*")]
    # A build made outside a git checkout, or in a shallow one, calls itself 0 or 1.
    numbers = [int(n) for n in [*packaged, version[1] if version else ""] if n.isdecimal()]
    number = next((n for n in numbers if n > 1000), None)
    commit = version[2] if version and version[2] != "unknown" else f"local-{fingerprint[:6]}"
    build = replace(
        probed_build(number, commit, _options(texts["server"])),
        cpu_features=_features(texts["system"]),
        folder=folder,
        bench_options=_options(texts["bench"]),
    )
    _log.info("The engine in %s is %s, of the dialect %s", folder, build.label, build.dialect)
    return build


def _features(log: str) -> tuple[str, ...] | None:
    info = re.search(r"system[_ ]info.{0,2000}", log)
    if info is None:
        return None
    features = tuple(re.findall(r"([A-Z][A-Z0-9_]+) = 1", info[0]))
    return (*features, "BLAS") if re.search(r"- BLAS +:", log) else features


def _options(help_text: str) -> frozenset[str]:
    return frozenset(re.findall(r"(?<![\w-])--?[A-Za-z][\w-]*", help_text))


def list_devices(build: Build) -> list[ListedDevice] | None:
    """None for ik, which has no such flag."""
    if "--list-devices" not in build.server_options:
        return None
    listed = run([tool(build, "llama-server"), "--list-devices"], limit_s=_PROBE_LIMIT_S)
    if listed.timed_out or listed.returncode:
        raise EngineError(
            f"The engine cannot list its devices ({failure(listed).message}). "
            "Check the GPU driver, or describe the machine with --cpu, --ram and --gpu."
        )
    return [
        ListedDevice(name, description, float(total), float(free))
        for name, description, total, free in _DEVICE_ROW.findall(listed.stdout + listed.stderr)
        if int(total)
    ]


def has_gpu_backend(build: Build) -> bool:
    """For ik, whose system_info is the only sign."""
    return bool({"BLAS", "CUDA", "VULKAN"} & set(build.cpu_features or ()))
