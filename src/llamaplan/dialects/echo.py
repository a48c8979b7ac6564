"""The settings that an engine prints back, in its tables, records and logs."""

from collections.abc import Mapping
from typing import NamedTuple

from llamaplan.dialects.passthrough import PASSED_COLUMNS
from llamaplan.dialects.settings_table import SETTINGS
from llamaplan.domain import Settings


class Column(NamedTuple):
    flag: str  # that reads its cells
    field: str  # of Settings


COLUMNS = {
    name: Column(flag, field)
    for field, columns in [
        ("extra", PASSED_COLUMNS),  # first, so that a flag that gets a row leaves `extra`
        *((row.name, row.columns) for row in SETTINGS),
    ]
    for flag, names in columns.items()
    for name in names.split()
}


def misread_setting(record: Mapping[str, object], settings: Settings) -> str | None:
    """llama-bench takes some wrong values without complaint; its echo shows them."""
    for row in SETTINGS:
        column, asked = row.checked_column, getattr(settings, row.name)
        if column is None or column not in record or asked is None:
            continue
        if COLUMNS[column].flag in row.off_flags.split():
            asked = not asked
        if record[column] != asked:
            return f"llama-bench ran with {column} = {record[column]}, not {asked}"
    return None
