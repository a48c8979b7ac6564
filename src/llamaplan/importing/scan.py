"""One pass over a text's lines, which sorts its results into blocks."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from llamaplan.dialects import Tool
from llamaplan.importing.cells import Unreadable
from llamaplan.importing.commands import PastedCommand, command_and_output, command_at
from llamaplan.importing.found import Skipped, StatedBuild
from llamaplan.importing.limits import MAX_LINES, MAX_ROWS, check_limit
from llamaplan.importing.names import stated_build
from llamaplan.importing.nearby import NearbyFacts, with_bullet, with_log_line
from llamaplan.importing.records import Record, take_records
from llamaplan.importing.rows import Row, read_row, tool_of
from llamaplan.importing.server_log import LoggedRequest, ServerLog, answered_request
from llamaplan.importing.tables import (
    TableHeader,
    holds_result,
    is_rule,
    looks_like_row,
    read_header,
    unflattened,
)

_FOOTER = re.compile(r"build: *([0-9a-f]{7,40}|unknown) \((\d{1,6})\)", re.IGNORECASE)
_HEADING = re.compile(r"#{1,6} ")
_SPEED_MEMBER = re.compile(r'"(?:avg_ts|speed_pp|prompt_ms)" *:')
_CUT_OFF = "the record is cut off"
_NO_HEADER = (
    "no header above it has the columns of llama-bench (test, t/s), sweep-bench or batched-bench"
)


@dataclass(slots=True)
class ResultBlock:
    """A table, a run of records, or one server's requests."""

    tool: Tool
    nearby: NearbyFacts
    section: int  # the line of the Markdown heading above it
    rows: list[Row] = field(default_factory=list)
    requests: list[LoggedRequest] = field(default_factory=list)
    footer: StatedBuild | None = None


class Scan:
    def __init__(self, text: str) -> None:
        self.blocks: list[ResultBlock] = []
        self.commands: list[PastedCommand] = []
        self.skipped: list[Skipped] = []
        self.nearby = NearbyFacts()
        self._table: tuple[TableHeader, ResultBlock] | None = None
        self._log = ServerLog()
        self._row_count = self._section = 0
        self._is_listing_gpus = False
        self._records, rest = take_records(text)
        self._lines = list(self._numbered_lines(rest))
        check_limit(len(self._lines), MAX_LINES, "lines")
        index = 0
        while index < len(self._lines):
            index = self._read(index)

    def _numbered_lines(self, text: str) -> Iterator[tuple[int, str]]:
        for number, whole in enumerate(text.split("\n"), 1):
            line = whole.lstrip(" >").rstrip(" ")  # a leading tab is an empty cell
            if number in self._records and line.startswith(("{", "[", "data:")):
                line = ""  # it may hold a model's answer
            if number in self._records or line.strip('\t,;"| '):
                for part in unflattened(line):
                    yield from ((number, piece) for piece in command_and_output(part))

    def _read(self, index: int) -> int:
        """Returns the index of the next line to read."""
        number, line = self._lines[index]
        for record in self._records.pop(number, ()):
            with self._row(number):
                self._read_record(number, record)
        if not line or is_rule(line):
            return index + 1
        if _HEADING.match(line):
            self._section = number
        if footer := _FOOTER.match(line.lstrip('`*"')):
            self._read_footer(stated_build(footer[2], footer[1]))
        is_above_rule = index + 1 < len(self._lines) and is_rule(self._lines[index + 1][1])
        if header := read_header(line):
            self._table = header, self._new_block(header.tool)
        elif is_above_rule and "|" in line and not holds_result(line):
            self._table = None  # the header of some other table
        elif not line.startswith("|") and (found := command_at(self._lines, index)):
            command, end = found
            self.commands.append(command)
            self.nearby = self.nearby.under(command)
            self._table, self._log = None, ServerLog()
            return end
        elif not footer:
            self._read_line(number, line)
        return index + 1

    def _read_line(self, number: int, line: str) -> None:
        if self._table and self._table[0].claims(line):
            header, block = self._table
            with self._row(number):
                block.rows.append(read_row(number, header.record(line), header.decimal_mark))
        elif looks_like_row(line):
            self._skip(number, _NO_HEADER)
        elif _SPEED_MEMBER.search(line):
            self._skip(number, _CUT_OFF)
        elif listed := with_bullet(self.nearby, line, new_list=not self._is_listing_gpus):
            self._is_listing_gpus |= listed.hardware.gpus is not self.nearby.hardware.gpus
            self.nearby = listed
        else:
            self.nearby = with_log_line(self.nearby, line)
            try:
                if request := self._log.read(number, line):
                    self._count_row()
                    self._block("server").requests.append(request)
            except Unreadable as cause:
                self._skip(number, str(cause))

    def _read_record(self, number: int, record: Record) -> None:
        if not record.is_whole:
            raise Unreadable(_CUT_OFF)
        if "prompt_ms" in record.members or "predicted_ms" in record.members:
            request = answered_request(number, record.members)
            self._block("server").requests.append(request)
        else:
            row = read_row(number, record.members)
            self._block(tool_of(record.members) or "bench").rows.append(row)

    def _read_footer(self, build: StatedBuild) -> None:
        for block in reversed(self.blocks):
            if block.footer or block.nearby.command is not self.nearby.command:
                break
            block.footer = build

    def _block(self, tool: Tool) -> ResultBlock:
        """The last one, while nothing around it has changed."""
        last = self.blocks[-1] if self.blocks else None
        if last and last.tool == tool and last.nearby == self.nearby:
            return last
        return self._new_block(tool)

    def _new_block(self, tool: Tool) -> ResultBlock:
        self._count_row()
        self._is_listing_gpus = False
        self.blocks.append(ResultBlock(tool, self.nearby, self._section))
        return self.blocks[-1]

    @contextmanager
    def _row(self, number: int) -> Iterator[None]:
        try:
            yield
        except Unreadable as cause:
            self._skip(number, str(cause))
        else:
            self._count_row()

    def _skip(self, number: int, cause: str) -> None:
        self._count_row()
        self.skipped.append(Skipped(number, cause))

    def _count_row(self) -> None:
        self._row_count += 1
        check_limit(self._row_count, MAX_ROWS, "rows")
