"""The JSON objects in a text, found one by one: a list that is unclosed, or that has log lines
or a `nan` inside it, is what the engines really print, and no JSON parser takes those."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from llamaplan.importing.limits import MAX_RECORD_CHARACTERS, MAX_ROWS, check_limit

# An object up to its end or to the first object inside it. `{1,2}` is part of an -ot regex.
_OBJECT = re.compile(r"\{(?=\s*+[\"']\w)(?:[^{}]++|\{[\d,]++\})*+\}?")
_MEMBER = re.compile(
    r"""["'](\w++)["']\s*+:\s*+(?:"((?:[^"\\\n]++|\\.)*+)"|'([^'\n]*+)'|(\[[^\[\]]*+\]|[^,\s}]++))"""
)
_RESULT_KEY = re.compile(
    r"[\"'](?:avg_ts|build_commit|speed_pp|n_kv_max|prompt_ms|predicted_ms)[\"']", re.IGNORECASE
)


@dataclass(frozen=True, slots=True)
class Record:
    members: dict[str, str]
    is_whole: bool


def take_records(text: str) -> tuple[dict[int, list[Record]], str]:
    """The objects that hold results, by first line, and the text without them."""
    records: dict[int, list[Record]] = {}
    line, position, taken = 1, 0, 0

    def take(match: re.Match[str]) -> str:
        nonlocal line, position, taken
        if not _RESULT_KEY.search(match[0]):
            return match[0]
        taken += 1
        check_limit(taken, MAX_ROWS, "rows")
        line += text.count("\n", position, match.start())
        position = match.start()
        is_whole = match[0].endswith("}")
        check_limit(len(match[0]) * is_whole, MAX_RECORD_CHARACTERS, "characters in one record")
        head = match[0][:MAX_RECORD_CHARACTERS]
        records.setdefault(line, []).append(Record(_members(head), is_whole))
        # What follows an object that was cut off may be a table.
        end = len(match[0]) if is_whole else max(_member_ends(head), default=0)
        return "\n" * match[0].count("\n", 0, end) + match[0][end:]

    return records, _OBJECT.sub(take, text) if _RESULT_KEY.search(text) else text


def _member_ends(text: str) -> Iterator[int]:
    return (member.end() for member in _MEMBER.finditer(text))


def _unescaped(text: str) -> str:
    try:
        # The round trip through bytes drops half a surrogate pair, which nothing could print.
        return str(json.loads(f'"{text}"', strict=False)).encode(errors="replace").decode()
    except ValueError:  # a Windows path or a regex that was printed as it is
        return text


def _members(text: str) -> dict[str, str]:
    return {
        key.lower(): _unescaped(double).strip() or single or bare
        for key, double, single, bare in _MEMBER.findall(text)
        if bare != "null"
    }
