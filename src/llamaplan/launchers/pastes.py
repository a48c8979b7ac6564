"""A command as people paste it: among prose and logs, behind prompts, or bent by a forum."""

import re
from collections.abc import Iterator
from typing import Literal

from llamaplan.basics.text import plain
from llamaplan.dialects.unified import PROGRAM, with_separate_tools
from llamaplan.dialects.words import PASTED_FLAG
from llamaplan.domain import Shell
from llamaplan.launchers.calls import malformed

_IN_PLAIN_QUOTES = r"""(?<![^\W\d])'[^'\n]*+'|(?<!\\)"(?:\\.|[^"\\\n])*+\""""
_APOSTROPHE = r"(?<=\S)’(?=\S)"
_FENCED = re.compile(r"^[ \t>]*+(?:```|~~~)[\w -]*+\n(.*?)(?:^[ \t>]*+(?:```|~~~)|\Z)", re.M | re.S)
_PROMPT = re.compile(
    r"(?:\([\w .-]{1,40}\) )?(?:PS [^>]{0,200}>|[A-Z]:\\[^>]{0,200}>"
    r"|\[?[\w.-]{1,40}@[^$#%]{1,200}[$#%] |[$%❯➜] |>+ )\s*"
)
_CONTINUED = re.compile(r"(?:\^|(?<=\s)`|\\)$")
_MARKS: dict[Shell, str] = {"sh": "\\", "cmd": "^", "powershell": "`"}
_COMMENTS: dict[Shell, str] = {"sh": "#", "cmd": r"(?i)@?rem\b|::", "powershell": "#"}
_SETS = re.compile(
    r"(?i)(?:export +|declare +|local +|alias +|@?set +(?:/a +)?\"?|\$(?:env:)?)?\w+ *[-+*/]?="
    r"|\(\(|(?:read -|printf -v|unset|let|set -[gl]?x) ?\S|\[(?:system\.)?environment\]::"
    r"|: +\"?\$\{|(?:cd|source|\.) +\S+$|@?setlocal\b"
)
_STARTS = re.compile(
    r"(?i)(?:exec |& ?|nohup |start )?\"?[$%]|start-process|invoke-expression|eval "
    r"|.{0,40}\b(?:docker|podman) run\b"
    r"|.*\s(?:-m|--model|-hf)[ =]"
)
_SH_PIECE = re.compile(
    rf"""\$\((?:[^()]|\([^()]*+\))*+\)|{_IN_PLAIN_QUOTES}|\\.|(?P<special>[()]|(?<=\S)\|(?=\S))"""
    r"|(?P<gap>(?<=\s)<[\w ./-]{1,60}>)"
)
_MOST_LINE_CHARACTERS = 100_000
_MOST_LINES_OF_A_VALUE, _MOST_OPEN_VALUES = 200, 20

LineKind = Literal["sets", "starts", "flags"]


def tidied(text: str) -> str:
    """As `plain`, but what stands in plain quotes, and an apostrophe in a word, stay."""
    pieces = re.split(f"({_IN_PLAIN_QUOTES}|{_APOSTROPHE})", re.sub(r"\r+\n?", "\n", text))
    return "".join(own if index % 2 else plain(own) for index, own in enumerate(pieces))


def without_inline_comments(text: str) -> str:
    """sh's way to a remark between continued lines: `# like this`."""
    return re.sub(r"(?<!\S)`#[^`\n]*+`(?!\S)", "", text)


def code_blocks(text: str) -> list[str]:
    return _FENCED.findall(text)


def as_script(text: str, shell: Shell) -> str:
    """The lines that set variables or start an engine, each mended and on the line where it was.

    A command behind a # counts only when there is no other: the # may be root's prompt.
    """
    text = without_inline_comments(text)
    lines = [_without_prompt(line[:_MOST_LINE_CHARACTERS].strip()) for line in text.split("\n")]
    is_comment = re.compile(_COMMENTS[shell] + "|#").match
    for usable in (
        ["" if is_comment(line) else line for line in lines],
        [line.removeprefix("#").strip() for line in lines],
    ):
        found = list(_statements(usable, shell))
        kinds = {kind for _, kind, _ in found}
        if kinds & {"starts", "flags"}:
            break
    script = [""] * len(lines)
    for index, kind, statement in found:
        if kind == "flags" and "starts" not in kinds:
            script[index] = f"llama-server {statement}"
        elif kind != "flags":
            script[index] = statement
    return "\n".join(script)


def _without_prompt(line: str) -> str:
    prompt = _PROMPT.match(line)
    return "" if line in (">", ">>") else line[prompt.end() :] if prompt else line


def _statements(lines: list[str], shell: Shell) -> Iterator[tuple[int, LineKind, str]]:
    end, open_values = 0, 0
    for start, line in enumerate(lines):
        if start < end or not line:
            continue
        if _SETS.match(line) and not _CONTINUED.search(line) and shell != "cmd":
            end = _end_of_value(lines, start)
            open_values += end == start
            if open_values > _MOST_OPEN_VALUES:
                raise malformed(shell, start + 1, "a quote or bracket is not closed")
            if end > start + 1:
                yield start, "sets", "\n".join(lines[start:end])
                continue
        joined, end = _joined(lines, start)
        if PASTED_FLAG.match(joined):
            yield start, "flags", _mended(joined, shell)
        elif _names_engine(joined) or (_STARTS.match(joined) and not _SETS.match(joined)):
            yield start, "starts", _mended(_without_prose(joined), shell)
        elif _SETS.match(joined):
            yield start, "sets", re.sub(r"^(export \w+) ?= ?", r"\1=", joined)


def _end_of_value(lines: list[str], start: int) -> int:
    """An array or a quoted text may go on over several lines. `start` if it never ends."""
    if not re.match(r"[^=]{1,100}=\s*(@?\(|[\"'])", lines[start]):
        return start + 1
    for end in range(start + 1, min(start + _MOST_LINES_OF_A_VALUE, len(lines)) + 1):
        rest = re.sub(
            r"""'[^']*+'|"(?:\\"(?!$)|[^"])*+"|#.*""", "", "\n".join(lines[start:end]), flags=re.M
        )
        if rest.count("(") <= rest.count(")") and not re.search("[\"']", rest):
            return end
        if len(rest) > _MOST_LINE_CHARACTERS // 10:
            break
    return start


def _joined(lines: list[str], start: int) -> tuple[str, int]:
    """A line goes on in the next after a continuation mark, or where that starts with a flag."""
    parts: list[str] = []
    is_continued, end = True, start
    for index in range(start, len(lines)):
        if not (line := lines[index]):
            continue
        is_open = parts and (PASTED_FLAG.match(parts[-1]) or _names_engine(parts[-1] + " -m"))
        is_output = parts and re.match(r"```|[\d.]{8,} [A-Z] |\w+: ", line)
        if is_output or not (is_continued or (PASTED_FLAG.match(line) and is_open)):
            break
        is_continued, end = bool(_CONTINUED.search(line)), index + 1
        parts.append(_without_comment(line[:-1] if is_continued else line))
    return " ".join(parts), end


def _without_comment(line: str) -> str:
    comment = re.search(r"\s#", re.sub(_IN_PLAIN_QUOTES, lambda q: "_" * len(q[0]), line))
    is_prompt = comment and PROGRAM.search(line, comment.end())
    if comment and is_prompt and not PROGRAM.search(line[: comment.start()]):
        return line[comment.end() :]
    return line[: comment.start()] if comment else line


def _names_engine(line: str) -> bool:
    line = with_separate_tools(line)
    follows = re.compile(r"""["'\s\\]*+(?:[-–—$%@]|$)""")
    return any(follows.match(line, found.end()) for found in PROGRAM.finditer(line))


def _without_prose(line: str) -> str:
    found = PROGRAM.search(line)
    before, after = (line[: found.start()], line[found.start() :]) if found else ("", line)
    if before.count("`") % 2 or before.endswith("```"):  # inline code
        before, after = before.rpartition("`")[2], after.partition("`")[0]
    # An apostrophe would open a quote, and a first word such as "if" a statement.
    before = re.sub(r"(?<=\w)'(?=\w)", "", before)
    return re.sub(r"^(?:[-*] )?(?:(?:if|for|while|case|then|do|done)\b)?", "", before) + after


def _mended(line: str, shell: Shell) -> str:
    line = re.sub(
        rf"(?<=\s)[\\{re.escape(_MARKS[shell])}](?=\s)", "", line
    )  # a flattened continuation

    def escaped(found: re.Match[str]) -> str:
        """A forum drops the quotes around a regex, and a writer leaves <gaps>."""
        return (
            f"\\{found[0]}" if found["special"] else f"'{found[0]}'" if found["gap"] else found[0]
        )

    if shell == "cmd":  # which has no single quotes, so they were meant for another shell
        return re.sub(
            r"""("[^"]*+")|(?<=\s)'([^'"]*+)'(?!\S)""", lambda m: m[1] or f'"{m[2]}"', line
        )
    return _SH_PIECE.sub(escaped, line) if shell == "sh" and "=(" not in line[:40] else line
