"""A copy of the user's checkout through which no build can reach the original."""

import os
import re
import shutil
from pathlib import Path

from llamaplan.basics.sizes import MIB
from llamaplan.domain import InputError

CMAKE_CACHE = "CMakeCache.txt"
OBJECT_SUFFIXES = (".o", ".obj")
# A worktree's .git is a pointer to the user's repository.
_NEVER_COPIED = (".git", CMAKE_CACHE, "CMakeFiles")
# What CMake writes beside CMakeFiles in a build within the source: they name the original.
_GENERATED = ("Makefile", "build.ninja", "cmake_install.cmake", "bin")
_WEIGHT_SUFFIXES = (".gguf", ".safetensors", ".bin", ".pth")
_LARGEST_COPIED_WEIGHTS_BYTES = 16 * MIB  # the source has small ones of its own


def source_folder(given: Path) -> Path:
    source = Path(os.path.realpath(given.expanduser()))
    if not source.is_dir():
        raise InputError(f"{given} is not a folder. Give --source the top of an engine's checkout.")
    return source


def copy_checkout(source: Path, target: Path) -> None:
    """File times are kept. `source` is resolved."""

    def copy(folder: Path, into: Path, above: tuple[Path, ...]) -> None:
        into.mkdir()
        for entry in folder.iterdir():
            real, new = Path(os.path.realpath(entry)), into / entry.name
            if _is_left_out(entry, at_top=folder == source):
                continue
            if entry.is_symlink() and real.is_relative_to(source):
                inside = os.path.relpath(target / real.relative_to(source), into)
                new.symlink_to(inside, real.is_dir())
            elif real.is_file():  # what a link reaches outside is copied, so it is safe too
                shutil.copy2(real, new)
            elif real.is_dir() and not any(seen.is_relative_to(real) for seen in above):
                copy(entry, new, (*above, real))

    copy(source, target, (source,))


def _is_left_out(entry: Path, *, at_top: bool) -> bool:
    if entry.name in _NEVER_COPIED or entry.suffix in OBJECT_SUFFIXES:
        return True
    if entry.name in _GENERATED and (entry.parent / "CMakeFiles").is_dir():
        return True
    if entry.is_file():
        is_large = entry.stat().st_size > _LARGEST_COPIED_WEIGHTS_BYTES
        return is_large and entry.suffix in _WEIGHT_SUFFIXES
    if (entry / "CMakeLists.txt").exists():
        return False
    if at_top and re.fullmatch(r"(cmake-)?build([-_.].*)?", entry.name):
        return True
    return (entry / CMAKE_CACHE).exists() or (entry / "pyvenv.cfg").exists()
