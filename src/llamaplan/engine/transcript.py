"""What a child was started with and what it printed, and the log that a failed one leaves."""

import logging
import os
import shutil
import tempfile
import time
import weakref
from collections.abc import Sequence
from pathlib import Path

from llamaplan.basics.files import data_folder
from llamaplan.basics.sizes import MIB
from llamaplan.dialects import shell_line
from llamaplan.dialects.passthrough import hide_secret_variables, hide_secret_words

MAX_LOGS_BYTES = 512 * MIB  # beyond this the oldest go, but never the newest
_TAIL_BYTES = 4 * MIB
_log = logging.getLogger(__name__)


class Transcript:
    """Its files last for as long as it is referred to."""

    def __init__(self, command: Sequence[str], variables: Sequence[tuple[str, str]]) -> None:
        self.program = Path(command[0]).stem
        self.command_line = shell_line(hide_secret_words(command), hide_secret_variables(variables))
        self.folder = Path(tempfile.mkdtemp(prefix="llamaplan-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        self.stdout, self.stderr = self.folder / "stdout", self.folder / "stderr"

    @property
    def size_bytes(self) -> int:
        return self.stdout.stat().st_size + self.stderr.stat().st_size

    def keep(self, ending: str) -> Path | None:
        """The log's path. None when it cannot be written, which must not hide the failure."""
        folder, stamp = data_folder() / "logs", time.strftime("%Y%m%d-%H%M%S")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            handle, name = tempfile.mkstemp(".log", f"{stamp}-{self.program}-", folder)
            with os.fdopen(handle, "wb") as log:
                log.write(f"$ {self.command_line}\n{ending}\n".encode(errors="replace"))
                for path in (self.stdout, self.stderr):
                    log.write(f"\n--- {path.name} ---\n".encode())
                    with path.open("rb") as output:
                        shutil.copyfileobj(output, log)
            _drop_old_logs(folder, Path(name))
        except OSError as error:
            _log.info("The log of %s is not kept: %s", self.program, error)
            return None
        return Path(name)


def tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        return file.read(_TAIL_BYTES).decode(errors="replace").replace("\r\n", "\n")


def _drop_old_logs(folder: Path, newest: Path) -> None:
    total_bytes = 0
    for path in sorted(folder.glob("*.log"), key=lambda log: -log.stat().st_mtime_ns):
        total_bytes += path.stat().st_size
        if total_bytes > MAX_LOGS_BYTES and path != newest:
            path.unlink(missing_ok=True)
