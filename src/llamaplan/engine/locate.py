"""Where an engine's tools are."""

import sys
from pathlib import Path

from llamaplan.basics.files import data_folder
from llamaplan.dialects.unified import SUBCOMMANDS, UNIFIED
from llamaplan.domain import Build, EngineError, InputError

COMPLETE = "complete"  # the last file that an install writes
_SUBFOLDERS = (".", "bin", "build/bin", "build/bin/Release", "Library/bin")


def program(folder: Path, name: str) -> Path:
    return folder / (f"{name}.exe" if sys.platform == "win32" else name)


def tool_in(folder: Path, name: str) -> tuple[str, ...] | None:
    """The words that start it: its own binary, or else the unified one with a subcommand."""
    if program(folder, name).is_file():
        return (str(program(folder, name)),)
    if name in SUBCOMMANDS and program(folder, UNIFIED).is_file():
        return str(program(folder, UNIFIED)), SUBCOMMANDS[name]
    return None


def tool(build: Build, name: str) -> tuple[str, ...]:
    words = tool_in(build.folder, name) if build.folder else None
    if words is None:
        raise EngineError(
            f"This needs {name}, and {build.folder or build.label} has none. "
            f"Build that target too, or give --engine a folder that holds it."
        )
    return words


def has_tool(build: Build, name: str) -> bool:
    return build.folder is not None and tool_in(build.folder, name) is not None


def conda_prefix() -> Path:
    return data_folder() / "engines" / "conda-forge"


def releases_folder() -> Path:
    return data_folder() / "engines" / "releases"


def binaries_in(path: Path) -> Path | None:
    """The folder of binaries in a checkout, a build folder or a prefix; or a binary's own."""
    base = path.parent if path.is_file() else path
    folders = (base / name for name in _SUBFOLDERS)
    return next((f.absolute() for f in folders if tool_in(f, "llama-server")), None)


def engine_folder(given: str | Path) -> Path:
    folder = binaries_in(Path(given).expanduser())
    if folder is None:
        raise InputError(
            f"No llama-server or llama is in '{given}'. Give --engine the folder of an engine's "
            "binaries, or one of llama.cpp, llama.cpp@BUILD and ik_llama.cpp."
        )
    return folder
