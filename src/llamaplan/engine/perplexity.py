"""The logits that llama-perplexity saves, and how far two sets of them lie apart.

The tool can print the divergence itself, but llama.cpp's logger often loses its last lines at
exit. The saved file is always whole, and it shows a NaN on either side.
"""

import struct
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from llamaplan.dialects import bench_flags, environment, flags_where, server_flags
from llamaplan.dialects.render import without_server_settings
from llamaplan.domain import Build, Run, Settings
from llamaplan.engine.jobs import EngineJob
from llamaplan.engine.locate import tool
from llamaplan.engine.outcomes import failure
from llamaplan.engine.process import run

_HEADER = struct.Struct("<8siii")  # magic, context, vocabulary, chunks
_LOWEST_LOG_PROBABILITY = -16.0  # the file clips what lies below


@dataclass(frozen=True, slots=True)
class Passage:
    """How a text is fed: `chunks` of `context` tokens, of which the second halves are scored."""

    context: int
    chunks: int
    micro_batch: int


@dataclass(frozen=True, eq=False)
class _Logits:
    tokens: bytes
    vocab_size: int
    rows: NDArray[np.uint16]  # for each scored token: a scale, an offset, then 16-bit steps

    @property
    def scales(self) -> NDArray[np.float32]:
        return np.ascontiguousarray(self.rows[:, :4]).view(np.float32)

    def log_probabilities(self, row: int) -> NDArray[np.float64]:
        scale, offset = np.array(self.rows[row, :4]).view(np.float32).tolist()
        steps = self.rows[row, 4 : 4 + self.vocab_size].astype(np.float64)
        return np.asarray(steps * scale + offset)


def save_logits(job: EngineJob, text: Path, passage: Passage, target: Path) -> Run:
    """The job's settings must hold an explicit placement. An "ok" run left whole, finite logits."""
    build, settings = job.build, job.settings
    target.unlink(missing_ok=True)
    command: list[str | Path] = [
        *tool(build, "llama-perplexity"),
        *("-m", str(job.path), "-f", str(text)),
        *_flags(settings, build, passage),
        *("--chunks", str(passage.chunks), "--kl-divergence-base", target),
    ]
    done = run(command, limit_s=job.limit_s, variables=environment(settings, build))
    logits = None if done.timed_out or done.returncode else _read(target)
    if logits is None:
        return failure(done)
    if not np.isfinite(logits.scales).all():
        return failure(done, Run("bad_output", message="its logits hold NaN or infinity"))
    return Run("ok", (), done.seconds)


def mean_kl(reference: Path, other: Path) -> float | None:
    """In nats per token. None when the two files do not score the same tokens."""
    ours, theirs = _read(reference), _read(other)
    if not ours or not theirs:
        return None
    if (ours.tokens, ours.rows.shape) != (theirs.tokens, theirs.rows.shape):
        return None
    total = 0.0
    for row in range(len(ours.rows)):
        log_p, log_q = ours.log_probabilities(row), theirs.log_probabilities(row)
        total += float((np.exp(log_p) * (log_p - log_q))[log_p > _LOWEST_LOG_PROBABILITY].sum())
    return max(total / len(ours.rows), 0.0)


def _flags(settings: Settings, build: Build, passage: Passage) -> list[str]:
    """The server's spellings, less what only a server takes."""
    timed = bench_flags(settings, build)
    own = replace(
        without_server_settings(settings),
        context=passage.context,
        batch=passage.context,  # more would score several chunks as parallel sequences
        ubatch=passage.micro_batch,
        slots=None,
        extra=flags_where(settings.extra, lambda flag: flag in timed),
    )
    return server_flags(own, build)


def _read(path: Path) -> _Logits | None:
    """None for a file that is missing, cut off or of another format."""
    try:
        with path.open("rb") as file:
            magic, context, vocab_size, chunks = _HEADER.unpack(file.read(_HEADER.size))
            if magic != b"_logits_" or min(context - 2, vocab_size, chunks) < 1:
                return None
            start = _HEADER.size + 4 * context * chunks
            shape = (chunks * (context - 1 - context // 2), 4 + vocab_size + vocab_size % 2)
            if path.stat().st_size != start + 2 * shape[0] * shape[1]:
                return None
            tokens = file.read(start - _HEADER.size)
        return _Logits(tokens, vocab_size, np.memmap(path, np.uint16, "r", start, shape))
    except (OSError, struct.error):
        return None
