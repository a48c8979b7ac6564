"""What to run on a machine."""

from dataclasses import dataclass
from typing import Literal

from llamaplan.domain.machine import Machine
from llamaplan.domain.prediction import Prediction
from llamaplan.domain.warnings import CodedWarning

Task = Literal["coding", "chat"]
Role = Literal["capable", "fastest", "unrated", "largest"]


@dataclass(frozen=True, slots=True)
class Quality:
    rating: int | None  # of the model, by public votes. None: it has none for this task
    plus_minus: int | None
    kld: float  # of the quant, estimated from its bits
    score: float | None  # the rating, less a deduction for `kld`
    source: str


@dataclass(frozen=True, slots=True)
class Choice:
    model: str  # a catalogue name. The plan may be for its release with an MTP block.
    quant: str
    parameters: int
    quality: Quality
    plan: Prediction
    is_usable: bool  # as fast as was asked
    download_command: tuple[str, ...]
    roles: tuple[Role, ...] = ()  # why it is on the short list


@dataclass(frozen=True, slots=True)
class Recommendation:
    choices: tuple[Choice, ...]  # the best first
    machine: Machine
    task: Task | None
    min_tg_tps: float
    unrated: tuple[str, ...] = ()  # further models without a rating, whose files are small enough
    warnings: tuple[CodedWarning, ...] = ()
