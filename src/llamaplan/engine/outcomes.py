"""Why a run failed, from what it printed; the exit status only breaks ties."""

import re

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
        r"|not within the file bounds|error loading model",
    ),
    ("crashed", r"Failed to connect to|RPC server (version mismatch|crashed)|GGML_ASSERT"),
)
_KILLED = (-9, 137)


def failure(finished: Finished) -> Run:
    """For a run that did not give what was asked."""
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
