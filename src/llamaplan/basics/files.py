"""Where state lives, and writes that never leave half a file."""

import os
import shutil
import tempfile
from pathlib import Path

import platformdirs

from llamaplan.domain import InputError


def data_folder() -> Path:
    """The store, saved machines and installed engines."""
    home = os.environ.get("LLAMAPLAN_HOME")
    return Path(home).expanduser().absolute() if home else platformdirs.user_data_path("llamaplan")


def cache_folder() -> Path:
    """What can be made again: Hub headers, stand-ins and engine probes."""
    if os.environ.get("LLAMAPLAN_HOME"):
        return data_folder() / "cache"
    return platformdirs.user_cache_path("llamaplan")


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace the file (through a symlink, keeping its mode), or leave it as it was."""
    path = path.resolve()
    data = content.encode() if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout; a folder fails here
            path.write_bytes(data)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".llamaplan-") as scratch:
            draft = Path(scratch) / path.name
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(path)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Free some space or choose another place."
        ) from error
