"""Changes to one value of a YAML text, which leave every other line as it was written."""

import io
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from llamaplan.domain import InputError
from llamaplan.launchers.yaml_values import YamlError, as_mapping, read_yaml


def with_entry(text: str, path: tuple[str, str], changes: Mapping[str, object]) -> str:
    """Those keys of one entry in a group. It is refused if anything else would change."""
    group, name = path

    def parts(own: str) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        config = dict(as_mapping(read_yaml(own)))
        entries = dict(as_mapping(config.pop(group, None)))
        return dict(as_mapping(entries.pop(name, None))), [config, entries]

    entry, rest = parts(text)
    try:
        if name not in as_mapping(as_mapping(read_yaml(text)).get(group)):
            text = with_value(text, path, dict(changes))
        else:
            for key in (key for key in changes if entry.get(key) != changes[key]):
                text = with_value(text, (*path, key), changes[key])
        if parts(text) == (entry | dict(changes), rest):
            return text
    except YamlError:
        pass
    raise InputError(
        f"The entry {name} cannot be written without changing others, as happens when they share "
        "a YAML anchor. The file was left as it was. Give another --name, or drop -o and paste the "
        "entry in."
    )


def unmistakable(text: str) -> str:
    """Quoted where a reader of YAML 1.1, such as podman-compose's, would take it for a switch."""
    from ruamel.yaml.scalarstring import SingleQuotedScalarString

    is_switch = text.lower() in ("on", "off", "yes", "no", "y", "n")
    return SingleQuotedScalarString(text) if is_switch else text


def literal_block(text: str) -> object:
    from ruamel.yaml.scalarstring import LiteralScalarString

    return LiteralScalarString(text)


def with_value(text: str, path: Sequence[str], value: object) -> str:
    """`path` leads through mappings, which are made where missing. None removes the key."""
    lines, node = text.split("\n"), read_yaml(text)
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


def _is_block(node: Any) -> bool:
    return isinstance(node, Mapping) and bool(node) and not node.fa.flow_style()  # type: ignore[attr-defined]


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
    from ruamel.yaml import YAML

    writer, stream = YAML(), io.StringIO()
    writer.width = 2**30
    writer.indent(mapping=2, sequence=4, offset=2)
    writer.dump(data, stream)
    return textwrap.indent(stream.getvalue(), " " * column)
