"""The programs and libraries that a build leaves in its tree."""

import hashlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from llamaplan.engine import program

# llama-server tells the dialect and the devices; the other two judge a change.
TOOLS = ("llama-bench", "llama-perplexity", "llama-server")
_LIBRARY = re.compile(r".+\.(so(\.\d+)*|dylib|dll|metallib)")
_SEARCH_VARIABLE = {"darwin": "DYLD_LIBRARY_PATH", "win32": "PATH"}.get(
    sys.platform, "LD_LIBRARY_PATH"
)


def has_tools(folder: Path) -> bool:
    return all(program(folder, name).is_file() for name in TOOLS)


def tools_folder(tree: Path) -> Path | None:
    """The newest, in case the checkout came with binaries of its own."""
    benches = [path for path in _files(tree) if path.stem == TOOLS[0] and has_tools(path.parent)]
    return max(benches, key=lambda path: path.stat().st_mtime_ns).parent if benches else None


def fingerprint(tree: Path, tools: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(_files(tree)):
        if path.parent == tools or _LIBRARY.fullmatch(path.name):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def library_variables(
    tree: Path, given: tuple[tuple[str, str], ...]
) -> tuple[tuple[str, str], ...]:
    """The tree's own libraries first: a search path to the user's build would outrank RUNPATH."""
    folders = sorted({str(path.parent) for path in _files(tree) if _LIBRARY.fullmatch(path.name)})
    if not folders:
        return given
    inherited = dict(given).get(_SEARCH_VARIABLE) or os.environ.get(_SEARCH_VARIABLE)
    search_path = os.pathsep.join(filter(None, [*folders, inherited]))
    return tuple((dict(given) | {_SEARCH_VARIABLE: search_path}).items())


def _files(tree: Path) -> Iterator[Path]:
    return (path for path in tree.rglob("*") if "CMakeFiles" not in path.parts and path.is_file())
