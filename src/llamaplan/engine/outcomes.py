"""Why a run failed, from what it printed; the exit status only breaks ties."""

import logging
import re
from dataclasses import replace

from llamaplan.basics.text import plain, printable
from llamaplan.domain import Outcome, Run
from llamaplan.engine.process import Finished

_SIGNS: tuple[tuple[Outcome, str], ...] = (
    (
        "rejected_flag",
        r"error: (invalid|unknown) (argument|parameter)|error while handling argument"
        r"|Available buffer types|(?i:quantized V cache|V cache quantization) (requires|was)",
    ),
    (
        "out_of_memory",
        r"out of memory|unable to allocate .{0,60}buffer|failed to allocate|OutOfDeviceMemory"
        r"|OutOfMemory|memory allocation of size \d+ failed|std::bad_alloc|failed to fit"
        r"|Unable to auto-fit",
    ),
    (
        "bad_model",
        r"unknown model architecture|invalid ggml type|failed to open GGUF|illegal split file"
        r"|not within the file bounds|error loading model|gguf_init_from_file: failed",
    ),
    ("crashed", r"Failed to connect to|RPC server (version mismatch|crashed)|GGML_ASSERT"),
)
_KILLED = (-9, 137)
_log = logging.getLogger(__name__)


def failure(finished: Finished, known: Run | None = None) -> Run:
    """For a run that did not give what was asked. Its log is kept, and the message says where.

    `known` is the cause, where the caller has found it.
    """
    run = known or diagnosis(finished)
    log = finished.transcript.keep(f"{run.outcome}: {run.message}")
    message = printable(f"{run.message}; its command and log are in {log}") if log else run.message
    _log.info("Failed (%s): %s", run.outcome, message)
    return replace(run, seconds=finished.seconds, message=message)


def diagnosis(finished: Finished) -> Run:
    lines = plain(finished.stdout[-20_000:] + "\n" + finished.stderr[-200_000:]).splitlines()
    if finished.timed_out:
        return Run("timeout", (), finished.seconds, f"stopped after {finished.seconds:.0f} s")
    for outcome, sign in _SIGNS:
        for line in lines:
            if re.search(sign, line[:1000]):
                return Run(outcome, (), finished.seconds, _tidy(line))
    if finished.returncode in _KILLED:
        message = "killed by the system, as happens when RAM runs out"
        return Run("out_of_memory", (), finished.seconds, message)
    last = next((_tidy(line) for line in reversed(lines) if line.strip()), "no output")
    if finished.returncode == 0:
        return Run("bad_output", (), finished.seconds, f"no result in its output: {last}")
    return Run("crashed", (), finished.seconds, f"exit status {finished.returncode}: {last}")


def _tidy(line: str) -> str:
    return printable(re.sub(r"^[\d.]+ [A-Z] ", "", line.strip())[:200])
