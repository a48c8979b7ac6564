"""The catalogue's data files, in a format that reads in a millisecond.

`= a | b` names the columns. `@ key=value; key=value` starts a group whose rows share those values,
and `+` continues that line. A row's optional last cell holds pairs of its own.
"""

from functools import cache
from pathlib import Path

CatalogueRow = dict[str, str]


@cache
def read_table(name: str) -> tuple[CatalogueRow, ...]:
    rows: list[CatalogueRow] = []
    columns: list[str] = []
    shared: CatalogueRow = {}
    for line in (Path(__file__).parents[1] / "data" / name).read_text("utf-8").splitlines():
        if not line or line[0] == "#":
            continue
        if line[0] == "=":
            columns = _cells(line[1:])
        elif line[0] == "@":
            shared = _pairs(line[1:])
        elif line[0] == "+":
            shared |= _pairs(line[1:])
        else:
            cells = _cells(line)
            own = _pairs(cells.pop()) if len(cells) > len(columns) else {}
            rows.append(shared | dict(zip(columns, cells, strict=True)) | own)
    return tuple(rows)


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.split("|")]


def _pairs(text: str) -> CatalogueRow:
    return dict(pair.strip().split("=", 1) for pair in text.split(";"))
