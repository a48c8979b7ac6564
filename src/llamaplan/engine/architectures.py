"""Whether an engine's own library has an architecture. A fork's number does not tell."""

import mmap
from contextlib import suppress
from functools import lru_cache

from llamaplan.domain import Build

_LIBRARIES = ("libllama.*", "llama.dll", "../lib/libllama.*", "../src/libllama.*", "llama-server*")
_IN_EVERY_TABLE = b"starcoder2\0"


@lru_cache(maxsize=1024)
def has_architecture(build: Build, architecture: str) -> bool | None:
    """None where no file with the engine's table of names is found."""
    if build.folder is None:
        return None
    for path in (path for pattern in _LIBRARIES for path in build.folder.glob(pattern)):
        with (
            suppress(OSError, ValueError),
            path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            if content.find(_IN_EVERY_TABLE) >= 0:
                return content.find(architecture.encode(errors="replace") + b"\0") >= 0
    return None
