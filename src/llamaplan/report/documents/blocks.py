"""What a document is made of, whatever its format. All text in here is plain text."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True, slots=True)
class Paragraph:
    text: str
    is_lead: bool = False


@dataclass(frozen=True, slots=True)
class Fact:
    """`import` reads the labels Model, Engine, CPU, RAM, GPU and Cores, and skips the remark."""

    label: str
    value: str = ""  # shown as code
    remark: str = ""


@dataclass(frozen=True, slots=True)
class Facts:
    facts: tuple[Fact, ...]


@dataclass(frozen=True, slots=True)
class Code:
    line: str


@dataclass(frozen=True, slots=True)
class Table:
    """Only a table of measurements may have a heading that is exactly `t/s`."""

    headings: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    word_columns: int = 1  # the first ones; the rest hold numbers


@dataclass(frozen=True, slots=True)
class Mark:
    series: str
    x: float  # unused by bars
    y: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Chart:
    kind: Literal["bars", "lines", "front"]
    title: str
    marks: tuple[Mark, ...]


@dataclass(frozen=True, slots=True)
class Charts:
    """Side by side. Markdown leaves them out, so a table holds the same figures."""

    charts: tuple[Chart, ...]
    caption: str


Block = Heading | Paragraph | Facts | Code | Table | Charts


@dataclass(frozen=True, slots=True)
class Document:
    title: str
    blocks: tuple[Block, ...]
