"""Limits, far above real use, that bound the time and memory of one import."""

from llamaplan.domain import InputError

MAX_IMPORT_BYTES = 8 * 2**20
MAX_LINES = 200_000
MAX_ROWS = 10_000
MAX_CELLS = 1_000_000
MAX_SERIES = 500
MAX_RECORD_CHARACTERS = 100_000
MAX_SAMPLES = 100  # of one row; its mean is read from its own field
MAX_COLUMNS = 200
MAX_COMMAND_CHARACTERS = 20_000


def check_limit(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise InputError(
            f"The text holds over {limit:,} {things}, the limit of one import. "
            "Check that it is the right file, or import it in parts."
        )
