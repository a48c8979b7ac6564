"""Changes to one value of a YAML text, which leave every other line as it was written."""

import io
import re
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.error import YAMLWarning


def load(text: str) -> Any:
    """With the place of each key."""
    with warnings.catch_warnings(action="ignore", category=YAMLWarning):
        return YAML().load(text)


def with_value(text: str, path: Sequence[str], value: object) -> str:
    """`path` leads through mappings, which are made where missing. None removes the key."""
    lines, node = text.split("\n"), load(text)
    if node is None:
        return text + _dump({path[0]: _nested(None, path[1:], value)}, 0)
    if not _is_block(node):
        return _dump(_nested(node, path, value), 0)
    parent_line = None
    while True:
        key, *path = path
        places = node.lc.data or {}  # a key that is only inherited has none
        if key not in places:
            first_line, column, *_ = min(places.values(), default=[node.lc.line, node.lc.col])
            # Above the old first key's comments, unless they are the heading of the file.
            start = end = first_line if parent_line is None else parent_line + 1
            break
        start, column, *_ = places[key]
        # An alias leads to a mapping that is written further up.
        if not (path and _is_block(node[key]) and node[key].lc.line >= start):
            end = _end_of_value(lines, start, column)
            break
        node, parent_line = node[key], start
    new = _nested(node.get(key), path, value)
    written = [] if new is None else _dump({key: new}, column).split("\n")[:-1]
    if written and end > start and (remark := re.search(r"\s+#[^'\"]*$", lines[start])):
        written[0] += remark[0]
    return "\n".join([*lines[:start], *written, *lines[end:]])


def _is_block(node: object) -> bool:
    return isinstance(node, CommentedMap) and bool(node) and not node.fa.flow_style()


def _nested(old: Any, path: Sequence[str], value: object) -> object:
    if not path:
        return value
    changed = dict(old or {})
    changed[path[0]] = _nested(changed.get(path[0]), path[1:], value)
    if changed[path[0]] is None:
        del changed[path[0]]
    return changed


def _end_of_value(lines: list[str], start: int, column: int) -> int:
    end = start + 1
    for index in range(start + 1, len(lines)):
        content = lines[index].lstrip()
        if not content or content.startswith("#"):
            continue
        indent = len(lines[index]) - len(content)
        if indent < column or (indent == column and not content.startswith("- ")):
            break
        end = index + 1
    return end


def _dump(data: object, column: int) -> str:
    writer, stream = YAML(), io.StringIO()
    writer.width = 2**30
    writer.indent(mapping=2, sequence=4, offset=2)
    writer.dump(data, stream)
    return textwrap.indent(stream.getvalue(), " " * column)
