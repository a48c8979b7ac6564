"""Try changes to an engine's source, and keep what is right and faster."""

from llamaplan.evolving.changes import Change, Patch
from llamaplan.evolving.proposer import Proposing
from llamaplan.evolving.results import Attempt, Evolution, Gates, Verdict
from llamaplan.evolving.saving import winning_patch_files
