"""People's tables and logs, read as runs and matched to a model, a machine and a build. Pure."""

from llamaplan.importing.found import Reading, Skipped, StatedSeries
from llamaplan.importing.limits import MAX_IMPORT_BYTES
from llamaplan.importing.series import read_results
