"""What an import stored, and what it could not."""

from dataclasses import dataclass

from llamaplan.domain import CodedWarning, Measurement
from llamaplan.importing.found import Skipped


@dataclass(frozen=True, slots=True)
class Missing:
    what: str
    option: str  # that supplies it


@dataclass(frozen=True, slots=True)
class Imported:
    added: tuple[Measurement, ...]
    already_stored: tuple[Measurement, ...]  # each with only the points that the text repeats
    skipped: tuple[Skipped, ...]
    missing: tuple[Missing, ...]
    notes: tuple[str, ...]
    warnings: tuple[CodedWarning, ...] = ()  # one for each run that is set aside
    set_aside: tuple[str, ...] = ()  # their ids, in that order
