"""The folder that keeps a result with its patches."""

import json
import os
import shlex
import tempfile
import time
from pathlib import Path
from typing import Any

from llamaplan.basics.files import data_folder, write_atomically
from llamaplan.domain import InputError
from llamaplan.evolving.results import Evolution


def output_folder(given: Path | None, source: Path) -> Path:
    """Checked before the work, so that hours of it are not lost to a typing error."""
    default = data_folder() / "evolve" / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
    folder = Path(os.path.realpath((given or default).expanduser()))
    if folder.is_relative_to(source):
        raise InputError(f"{folder} is inside the checkout, which stays as it is. Change --out.")
    try:
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} is not empty. Give --out a new or an empty folder.")
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Change --out.") from error
    return folder


def save(evolution: Evolution, as_json: dict[str, Any]) -> None:
    folder = evolution.folder
    for number, attempt in enumerate(evolution.attempts, 1):
        if attempt.log:
            write_atomically(folder / "logs" / f"candidate-{number}.log", attempt.log)
        for patch in attempt.change.patches:
            if patch.generated:
                write_atomically(folder / "proposals" / patch.name, patch.diff)
    if evolution.winner:
        change = evolution.winner.change
        for path, patch in zip(winning_patch_files(evolution), change.patches, strict=True):
            write_atomically(path, patch.diff)
        if change.options:
            write_atomically(folder / "winner" / "options.txt", shlex.join(change.options) + "\n")
    write_atomically(folder / "result.json", json.dumps(as_json, indent=2) + "\n")


def winning_patch_files(evolution: Evolution) -> list[Path]:
    """In the order in which they apply."""
    patches = evolution.winner.change.patches if evolution.winner else ()
    return [evolution.folder / "winner" / f"{n:02}-{p.name}" for n, p in enumerate(patches, 1)]
