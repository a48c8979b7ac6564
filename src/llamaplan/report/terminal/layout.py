"""The pieces of terminal output. Users' text only ever enters as plain text."""

from collections.abc import Iterable, Sequence

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from llamaplan.basics.text import printable
from llamaplan.dialects import shell_line
from llamaplan.domain import Shell
from llamaplan.domain.verdict_warnings import beside_verdict

BLANK = Text()


def line(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)


def table(
    headings: Sequence[str], rows: Iterable[Sequence[str | Text]], *, left: int = 1
) -> RenderableType:
    """The first `left` columns hold words; the rest hold numbers."""
    grid = Table(box=None, pad_edge=False, header_style="dim", show_header=any(headings))
    for index, heading in enumerate(headings):
        is_words = index < left
        grid.add_column(line(heading), justify="left" if is_words else "right", overflow="fold")
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else line(cell) for cell in row))
    return indented(grid)


def indented(content: RenderableType) -> RenderableType:
    return Padding(content, (0, 0, 0, 2), expand=False)


def section(title: str, *content: RenderableType) -> RenderableType:
    return Group(BLANK, line(title, "bold"), *content)


def command(
    words: Sequence[str], variables: Iterable[tuple[str, str]] = (), shell: Shell = "sh"
) -> RenderableType:
    """On one line however long, since a wrapped command breaks when it is pasted."""
    return Segments([Segment(printable(shell_line(words, variables, shell))), Segment.line()])


def bullets(title: str, texts: Sequence[str], style: str = "") -> RenderableType:
    return section(title, marked("-", texts, style)) if texts else Group()


def doubts(warnings: Iterable[str]) -> RenderableType:
    """Those that belong right under the verdict."""
    texts, _ = beside_verdict(warnings)
    return marked("!", texts, "yellow") if texts else Group()


def other_warnings(warnings: Iterable[str]) -> RenderableType:
    _, texts = beside_verdict(warnings)
    return bullets("Warnings", texts, "yellow")


def marked(mark: str, texts: Sequence[str], style: str) -> RenderableType:
    grid = Table.grid(padding=(0, 1))
    grid.add_column()
    grid.add_column(overflow="fold")
    for text in texts:
        grid.add_row(mark, line(text, style))
    return grid


def with_saved_id(view: RenderableType, result_id: str) -> RenderableType:
    return Group(view, BLANK, line(f"Saved as {result_id}.", "dim")) if result_id else view
