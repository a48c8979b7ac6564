"""What became of each change."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from llamaplan.domain import CodedWarning, Evidence, Gain, InputError, ModelInfo, Request
from llamaplan.evolving.changes import Change

# The gates in their order, then the two ways to pass them all.
Verdict = Literal[
    "does_not_apply",
    "does_not_build",
    "build_too_slow",
    "changes_nothing",
    "does_not_run",
    "wrong_output",
    "not_faster",
    "faster",
    "kept",
]

REAL_WEIGHTS_MAX_KL = 0.02
# A stand-in's blocks add little to its logits, so errors in them show far less.
STAND_IN_MAX_KL = 1e-5


@dataclass(frozen=True, slots=True)
class Gates:
    build_limit_s: float = 1800.0
    max_kl: float | None = None  # None: by the kind of weights
    min_gain: float = 1.02
    rounds: int = 6

    def __post_init__(self) -> None:
        if self.max_kl is not None and not 0 <= self.max_kl < float("inf"):
            raise InputError(f"--max-kl must be 0 or more. The default is {REAL_WEIGHTS_MAX_KL}.")
        if not 1 <= self.min_gain < float("inf"):
            raise InputError("--min-gain is a ratio of 1 or more: 1.05 asks for 5% more speed.")
        if self.rounds < 3:
            raise InputError("An interval needs at least 3 rounds. Raise --rounds.")

    def kl_bound(self, *, stand_in: bool) -> float:
        if self.max_kl is not None:
            return self.max_kl
        return STAND_IN_MAX_KL if stand_in else REAL_WEIGHTS_MAX_KL


@dataclass(frozen=True, slots=True)
class Attempt:
    change: Change
    verdict: Verdict
    reason: str
    kl: tuple[tuple[str, float], ...] = ()  # for each pass of the output check that it reached
    gain: Gain | None = None  # over the unchanged engine
    request_s: tuple[float, ...] = ()  # in each round
    unchanged_request_s: tuple[float, ...] = ()  # in the same rounds
    log: str = field(default="", repr=False)  # of a failed build


class RejectedError(Exception):
    """A change failed a gate. It never leaves this package."""

    def __init__(
        self, verdict: Verdict, reason: str, kl: tuple[tuple[str, float], ...] = (), log: str = ""
    ) -> None:
        super().__init__(reason)
        self.verdict, self.reason, self.kl, self.log = verdict, reason, kl, log

    def attempt(self, change: Change) -> Attempt:
        return Attempt(change, self.verdict, self.reason, self.kl, log=self.log)


@dataclass(frozen=True, slots=True)
class Evolution:
    source: Path
    build_command: str
    model: ModelInfo
    stand_in: bool
    request: Request
    flags: tuple[str, ...]  # of llama-server: the settings that every build ran with
    gates: Gates
    attempts: tuple[Attempt, ...]
    warnings: tuple[CodedWarning, ...]
    seconds: float
    folder: Path  # where it is saved

    @property
    def winner(self) -> Attempt | None:
        return next((attempt for attempt in self.attempts if attempt.verdict == "kept"), None)

    @property
    def max_kl(self) -> float:
        return self.gates.kl_bound(stand_in=self.stand_in)

    @property
    def evidence(self) -> Evidence:
        return "rehearsed" if self.stand_in else "measured"
