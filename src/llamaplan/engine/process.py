"""Child processes that have a time limit and cannot outlive us."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from llamaplan.domain import EngineError

MAX_OUTPUT_BYTES = 256 * 2**20
_KEPT_OUTPUT_BYTES = 4 * 2**20
_POLL_S = 0.2
# Leads the child's process group. Its input closes when we end, even by SIGKILL.
_WATCHDOG = "import os; os.read(0, 1); os.killpg(0, 9)"


@dataclass(frozen=True, slots=True)
class Finished:
    returncode: int
    stdout: str
    stderr: str
    seconds: float
    timed_out: bool = False


class Child:
    def __init__(self, process: subprocess.Popen[bytes], outputs: Sequence[IO[bytes]]) -> None:
        self.process, self._outputs = process, outputs
        self._started = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def wait(self, limit_s: float, done: Callable[["Child"], bool] = lambda child: False) -> bool:
        """Until it ends or `done` holds. False when it ran out of time, or flooded its output."""
        while self.seconds < limit_s:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(min(_POLL_S, max(limit_s - self.seconds, 0)))
                return True
            if done(self):
                return True
            if sum(os.fstat(file.fileno()).st_size for file in self._outputs) > MAX_OUTPUT_BYTES:
                break
        return False

    def result(self, *, timed_out: bool = False) -> Finished:
        stdout, stderr = (_tail(Path(file.name)) for file in self._outputs)
        return Finished(self.process.poll() or 0, stdout, stderr, self.seconds, timed_out)


def _tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _KEPT_OUTPUT_BYTES, 0))
        return file.read(_KEPT_OUTPUT_BYTES).decode(errors="replace")


def engine_environment(variables: Iterable[tuple[str, str]] = ()) -> dict[str, str]:
    """Ours, less the hidden flags that llama-server would read and llama-bench would not."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("LLAMA_ARG_")}
    return inherited | {"GGML_NO_BACKTRACE": "1"} | dict(variables)


@contextmanager
def start(
    command: Sequence[str | Path],
    *,
    variables: Iterable[tuple[str, str]] = (),
    folder: Path | None = None,
) -> Iterator[Child]:
    """Leaving the block ends the child and all that it started."""
    with ExitStack() as stack:
        try:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="llamaplan-")))
            outputs = [stack.enter_context((scratch / name).open("wb")) for name in ("out", "err")]
            group = stack.enter_context(_guarded_group())
            process = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=outputs[0],
                stderr=outputs[1],
                env=engine_environment(variables),
                cwd=folder or scratch,  # ik writes llama.log where it runs
                process_group=group,
            )
        except OSError as error:
            raise EngineError(
                f"Cannot start {command[0]}: {error.strerror}. "
                "Check that it is a program for this system, and that the disk has room."
            ) from error
        stack.callback(process.wait)
        stack.callback(process.kill)
        yield Child(process, outputs)


@contextmanager
def _guarded_group() -> Iterator[int | None]:
    if sys.platform == "win32":
        yield None
        return
    command = [sys.executable, "-I", "-S", "-c", _WATCHDOG]
    with subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0) as watchdog:
        try:
            yield watchdog.pid
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(watchdog.pid, signal.SIGKILL)


def run(
    command: Sequence[str | Path],
    *,
    limit_s: float,
    variables: Iterable[tuple[str, str]] = (),
    folder: Path | None = None,
    done: Callable[[Child], bool] = lambda child: False,
) -> Finished:
    """`done` is asked several times a second, so it may also observe the child."""
    with start(command, variables=variables, folder=folder) as child:
        return child.result(timed_out=not child.wait(limit_s, done))


def hand_over(command: Sequence[str], variables: Iterable[tuple[str, str]]) -> int:
    """Become the command, so that a service manager's signals reach it. Windows waits instead."""
    environment = os.environ | dict(variables)
    try:
        if sys.platform != "win32":
            os.execvpe(command[0], list(command), environment)
        return subprocess.run(command, env=environment, check=False).returncode
    except OSError as error:
        raise EngineError(
            f"Cannot start {command[0]}: {error.strerror}. Check --engine."
        ) from error
