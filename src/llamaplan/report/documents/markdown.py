"""A document as Markdown that forums show and `import` reads back."""

import re

from llamaplan.basics.text import printable
from llamaplan.report.documents.blocks import (
    Block,
    Code,
    Document,
    Fact,
    Facts,
    Heading,
    Paragraph,
    Table,
)

# Markup; an underscore at a word's edge; a mention; what would be linked or become an emoji.
_ACTIVE = re.compile(
    r"[\\`*\[\]<>|&#~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|@(?=\w)|:(?=//|\w+:)|(?<=www)\."
)


def markdown(document: Document) -> str:
    parts = [f"# {_text(document.title)}", *map(_block, document.blocks)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _block(block: Block) -> str:
    if isinstance(block, Heading):
        return f"{'#' * block.level} {_text(block.text)}"
    if isinstance(block, Paragraph):
        text = _not_a_list(_text(block.text))
        return f"**{text}**" if block.is_lead else text
    if isinstance(block, Facts):
        return "\n".join(map(_fact, block.facts))
    if isinstance(block, Code):
        fence = _fence(block.line, 3)
        return f"{fence}sh\n{printable(block.line)}\n{fence}"
    return _table(block) if isinstance(block, Table) else ""


def _fact(fact: Fact) -> str:
    parts = [f"- {_text(fact.label)}:", fact.value and _code(fact.value), _text(fact.remark)]
    return " ".join(filter(None, parts))


def _table(table: Table) -> str:
    rule = ["---" if i < table.word_columns else "---:" for i in range(len(table.headings))]
    rows = [map(_text, table.headings), rule, *(map(_text, row) for row in table.rows)]
    lines = (" | ".join(row) for row in rows)
    if "t/s" in table.headings:
        return "\n".join(f"| {line} |" for line in lines)
    # With outer pipes, `import` would list each row as a result that it had to skip.
    return "\n".join(_not_a_list(line).rstrip() for line in lines)


def _not_a_list(line: str) -> str:
    return re.sub(r"^(\d*)([-+.)])(?= |$)", r"\1\\\2", line)


def _text(text: str) -> str:
    return _ACTIVE.sub(r"\\\g<0>", printable(text).strip())


def _code(text: str) -> str:
    fence, pad = _fence(text, 1), " " if "`" in text else ""
    return f"{fence}{pad}{printable(text)}{pad}{fence}"


def _fence(text: str, least: int) -> str:
    """More backticks than the text has in a row."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
