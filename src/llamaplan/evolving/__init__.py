"""Try changes to an engine's source, and keep what is right and faster."""

from llamaplan.evolving.changes import Change, Patch
from llamaplan.evolving.proposer import Proposing
from llamaplan.evolving.results import Attempt, Evolution, Gates, Verdict
from llamaplan.evolving.saving import winning_patch_files

__all__ = [
    "Attempt",
    "Change",
    "Evolution",
    "Gates",
    "Patch",
    "Proposing",
    "Verdict",
    "winning_patch_files",
]
