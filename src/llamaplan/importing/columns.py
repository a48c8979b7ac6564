"""The cells of the columns that echo a setting, as values of their flags."""

from collections.abc import Mapping

from llamaplan.dialects.echo import COLUMNS, Column
from llamaplan.importing import cells

_COUNT_FLAGS = ("-ngl", "--n-cpu-moe", "-fitt", "-fitc", "-c", "-b", "-ub", "-t", "-tb", "-amb")
# Echoed values that mean that the flag was not given.
_UNSET = {
    "-ot": "none",
    "-fitt": "0",
    "-fitc": "0",
    "-tb": "-1",
    "--poll": "50",
    "--cpu-mask": "0x0",
}
_FLASH_WORDS = {"-1": "auto"}

Echo = tuple[tuple[Column, str | None], ...]  # None: the column says that the flag was not given


def echoed_settings(record: Mapping[str, str]) -> Echo:
    return tuple(
        (COLUMNS[name], _value(COLUMNS[name].flag, cell))
        for name, cell in sorted(record.items())
        if name in COLUMNS and cell
    )


def _value(flag: str, cell: str) -> str | None:
    if flag != "-ser":  # whose "7,0" is a pair
        cell = cells.without_zero_decimals(cell)
    if flag in _COUNT_FLAGS:
        cell = str(cells.count(cell))
    elif flag == "-ts":  # shares are joined by slashes, so a comma is a decimal mark
        cell = cell.replace(",", ".")
    elif flag == "-fa":
        cell = _FLASH_WORDS.get(cell, cell)
    return None if cell.lower() == _UNSET.get(flag) else cell
