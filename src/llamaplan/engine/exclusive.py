"""One benchmark at a time on a machine, with a scratch folder that never outlasts it."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from llamaplan.basics.files import cache_folder
from llamaplan.basics.progress import Progress, Update
from llamaplan.domain import EngineError, InputError

LOCK_WAIT_S = 20.0


def lock_path() -> Path:
    default = Path(tempfile.gettempdir()) / "llamaplan-benchmark.lock"
    return Path(os.environ.get("LLAMAPLAN_LOCK") or default)


def scratch_folder() -> Path | None:
    """Only while someone holds the lock."""
    return _scratch_path() if _scratch_path().is_dir() else None


def _scratch_path() -> Path:
    return cache_folder() / "scratch"


@contextmanager
def exclusive_scratch(progress: Progress) -> Iterator[Path]:
    """The system frees the lock when its holder dies; the next holder clears what it left."""
    from filelock import FileLock, Timeout

    lock = FileLock(lock_path(), mode=0o666)
    scratch = _scratch_path()
    try:
        try:
            lock.acquire(timeout=0)
        except Timeout:
            progress(Update("Waiting for another llamaplan to finish measuring", lasting=True))
            lock.acquire(timeout=LOCK_WAIT_S)
    except (Timeout, PermissionError):
        raise EngineError(
            "Another llamaplan is measuring on this machine, and two at once would spoil both. "
            f"Run this again when it has finished (it holds {lock_path()})."
        ) from None
    try:
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            scratch.mkdir(parents=True)
        except OSError as error:
            raise InputError(
                f"Cannot create {scratch}: {error.strerror}. Free some space, or set "
                "LLAMAPLAN_HOME to another folder."
            ) from error
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        lock.release()
