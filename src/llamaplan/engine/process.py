"""Child processes that have a time limit and cannot outlive us."""

import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from llamaplan.dialects.passthrough import KEY_VARIABLE
from llamaplan.domain import EngineError
from llamaplan.engine.transcript import Transcript, tail

MAX_OUTPUT_BYTES = 256 * 2**20
HIDDEN_VARIABLES = ("LLAMA_ARG_", KEY_VARIABLE)  # how their names start
_POLL_S = 0.2
# Leads the child's process group. Its input closes when we end, even by SIGKILL.
_WATCHDOG = "import os; os.read(0, 1); os.killpg(0, 9)"
_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Finished:
    returncode: int
    stdout: str  # the end of it, where it is long
    stderr: str
    seconds: float
    transcript: Transcript
    timed_out: bool = False


class Child:
    def __init__(self, process: subprocess.Popen[bytes], transcript: Transcript) -> None:
        self.process, self._transcript = process, transcript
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
            if self._transcript.size_bytes > MAX_OUTPUT_BYTES:
                break
        return False

    def result(self, *, timed_out: bool = False) -> Finished:
        transcript, status = self._transcript, self.process.poll() or 0
        stdout, stderr = tail(transcript.stdout), tail(transcript.stderr)
        return Finished(status, stdout, stderr, self.seconds, transcript, timed_out)


def engine_environment(variables: Iterable[tuple[str, str]] = ()) -> dict[str, str]:
    """Ours, less the hidden flags that llama-server would read and llama-bench would not."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(HIDDEN_VARIABLES)}
    return inherited | {"GGML_NO_BACKTRACE": "1"} | dict(variables)


@contextmanager
def start(
    command: Sequence[str | Path],
    *,
    variables: Iterable[tuple[str, str]] = (),
    folder: Path | None = None,
) -> Iterator[Child]:
    """Leaving the block ends the child and all that it started."""
    words, variables = [str(word) for word in command], tuple(variables)
    with ExitStack() as stack:
        try:
            transcript = Transcript(words, variables)
            _log.info("Starting: %s", transcript.command_line)
            process = stack.enter_context(
                _guarded(
                    words,
                    stdin=subprocess.DEVNULL,
                    stdout=stack.enter_context(transcript.stdout.open("wb")),
                    stderr=stack.enter_context(transcript.stderr.open("wb")),
                    env=engine_environment(variables),
                    cwd=folder or transcript.folder,  # ik writes llama.log where it runs
                )
            )
        except OSError as error:
            raise EngineError(
                f"Cannot start {command[0]}: {error.strerror}. "
                "Check that it is a program for this system, and that the disk has room."
            ) from error
        yield Child(process, transcript)


@contextmanager
def _guarded(words: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """It ends with the block or with us, and so does all that it starts."""
    with ExitStack() as stack:
        if sys.platform == "win32":
            from llamaplan.engine.windows_job import CREATE_SUSPENDED, job

            adopt = stack.enter_context(job())
            options["creationflags"] = CREATE_SUSPENDED
        else:
            options["process_group"] = stack.enter_context(_watched_group())
        process = subprocess.Popen(words, **options)
        stack.callback(process.wait)
        stack.callback(process.kill)
        if sys.platform == "win32":
            adopt(process.pid)
        yield process


@contextmanager
def _watched_group() -> Iterator[int]:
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
        finished = child.result(timed_out=not child.wait(limit_s, done))
    _log.info("Ended after %.1f s, with status %d", finished.seconds, finished.returncode)
    return finished


def hand_over(command: Sequence[str], variables: Iterable[tuple[str, str]]) -> int:
    """Become the command, so that a service manager's signals reach it. Windows waits instead."""
    environment = os.environ | dict(variables)
    try:
        if sys.platform != "win32":
            os.execvpe(command[0], list(command), environment)
        with _guarded(command, env=environment) as process:
            return process.wait()
    except OSError as error:
        raise EngineError(
            f"Cannot start {command[0]}: {error.strerror}. Check --engine."
        ) from error
