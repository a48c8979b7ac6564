"""Lines as table cells: Markdown, CSV with any separator, and tables copied from a page."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass

from llamaplan.dialects import Tool
from llamaplan.importing.cells import Unreadable
from llamaplan.importing.limits import MAX_COLUMNS
from llamaplan.importing.rows import column_name, tool_of

_SEPARATORS = ("|", "\t", ";", ",", "  ")
_SPEED_TITLE = re.compile(r"t/s|avg[_ -]ts|speed_pp", re.IGNORECASE)
_PIPE = re.compile(r"(?<!\\)\|")
# The pipes of an -ot regex in a cell have no space beside them.
_SPACED_PIPE = re.compile(r"(?<!\S)\||(?<!\\)\|(?!\S)")
_ROW_JOINT = re.compile(r"(?<=\|)[ \t]{0,3}(?=\|)")
_RULE_CELL = re.compile(r"\| ?:?---")
_RESULT = re.compile(
    r"(?<![a-z0-9])(?:pp|tg) ?\d++(?: ?@ ?\w{1,12})?[\s|;,\"]++\d++[.,]\d", re.IGNORECASE
)
_NUMBERS_ONLY = re.compile(r"[\d.,]++(?:[\s|;]++[\d.,]++){6,9}")


@dataclass(frozen=True, slots=True)
class TableHeader:
    separator: str
    names: tuple[str, ...]
    tool: Tool

    @property
    def decimal_mark(self) -> str:
        """Spreadsheets separate by semicolons where the comma is the decimal mark."""
        return "," if self.separator == ";" else "."

    def claims(self, line: str) -> bool:
        """Whether the line is meant as a row, as opposed to prose or a log line between rows."""
        if looks_like_row(line):
            return True
        if self.separator == "|" or "n_kv_max =" in line:  # logs are full of pipes and commas
            return False
        enough = line.count(self.separator) >= max(len(self.names) // 2, 3)
        return (enough or line.startswith('"')) and bool(re.search(r"\d", line))

    def record(self, line: str) -> dict[str, str]:
        width = len(self.names)
        cells = _split(line, self.separator)
        if self.separator == "|" and len(cells) != width:
            spaced = _pipe_cells(line, _SPACED_PIPE)
            cells = spaced if len(spaced) == width else cells
        if len(cells) < width or any(cells[width:]):
            raise Unreadable(f"it has {len(cells)} cells, and its table's header has {width}")
        return dict(zip(self.names, cells, strict=False))


def read_header(line: str) -> TableHeader | None:
    """None unless the line heads a table of results."""
    if not _SPEED_TITLE.search(line):
        return None
    for separator in _SEPARATORS:
        names = [column_name(title) for title in _split(line, separator)]
        if tool := tool_of(names):
            while not names[-1]:
                names.pop()
            return TableHeader(separator, tuple(names), tool)
    return None


def is_rule(line: str) -> bool:
    return "|" in line and "-" in line and not line.strip("|-:+= \t")


def holds_result(line: str) -> bool:
    """A test's label beside a speed, or the numbers of a row of sweep-bench or batched-bench."""
    return bool(_RESULT.search(line) or _NUMBERS_ONLY.fullmatch(line.strip("| \t")))


def looks_like_row(line: str) -> bool:
    return (line.startswith("|") and line.count("|") > 1) or holds_result(line)


def unflattened(line: str) -> Iterator[str]:
    """The lines that a forum joined into this one. A rule tells how many cells a row has."""
    if not _RULE_CELL.search(line) or is_rule(line):
        yield line
        return
    pieces, pipes = _ROW_JOINT.split(line), 0
    for piece, following in zip(pieces, [*pieces[1:], ""], strict=True):
        if is_rule(piece):
            pipes = piece.count("|")
            yield piece
            continue
        borders = [match.start() for match in _SPACED_PIPE.finditer(piece)]
        if len(borders) < max(pipes, 2):
            borders = [match.start() for match in _PIPE.finditer(piece)]
        header_pipes = following.count("|") if is_rule(following) else 0
        row_end = borders[pipes - 1] + 1 if 0 < pipes <= len(borders) - header_pipes else 0
        header_start = borders[-header_pipes] if 0 < header_pipes <= len(borders) else len(piece)
        parts = piece[:row_end], piece[row_end:header_start], piece[header_start:]
        yield from filter(None, map(str.strip, parts))


def _split(line: str, separator: str) -> list[str]:
    if separator == "|":
        return _pipe_cells(line, _PIPE)
    if separator == "  ":
        cells = re.split(r"(?<![±\s])\s{2,}(?![±\s])", line.strip(), maxsplit=MAX_COLUMNS)
    else:
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error:  # an enormous cell
            cells = [line]
    return [cell.strip() for cell in cells[: MAX_COLUMNS + 1]]


def _pipe_cells(line: str, border: re.Pattern[str]) -> list[str]:
    cells = border.split(line.strip(), maxsplit=MAX_COLUMNS)
    cells = cells[not cells[0] : len(cells) - (not cells[-1])]
    return [_without_emphasis(cell.strip()).replace("\\|", "|") for cell in cells]


def _without_emphasis(cell: str) -> str:
    return cell.replace("**", "").strip("` ")
