"""Pasted shell text: the line that starts an engine, and its words."""

import re
import shlex

from llamaplan.dialects.words import is_flag
from llamaplan.domain import InputError

# A binary, or one of llama.cpp's server images.
PROGRAM = re.compile(
    r"(?<![\w-])llama(?:-(server|sweep-bench|batched-bench|bench|cli|fit-params)(?:\.exe)?"
    r"|\.cpp:server[\w-]*)(?![\w.-])",
    re.IGNORECASE,
)
VARIABLE = re.compile(r"(?:\$env:)?([A-Za-z_][A-Za-z0-9_]*)=(.*)", re.DOTALL)
_EXPORT = re.compile(r"(?:\$ +)?(?:export +|set +|\$env:)(?=\w)", re.IGNORECASE)
_CONTINUED = re.compile(r"(?:(?<=\s)[\^`]|\\)$")
_OPERATOR = re.compile(r"\s([|;&<#]|[12]?>)|;(\s|$)")
_BUILD_STEP = re.compile(r"(--target|\bmake|\bninja)\s[^&;|]{0,200}$")
_QUESTION = re.compile(r"(-h|--help|--version|--list-devices)\b")


def find_command(text: str) -> tuple[dict[str, str], str]:
    """Variables exported above the first command, and that command on one line.

    A command behind a # counts only when there is no other: the # may be root's prompt.
    """
    lines = [line.strip() for line in text.split("\n")]
    for usable in ([line for line in lines if not line.startswith("#")], lines):
        environment: dict[str, str] = {}
        joined = _joined([line.removeprefix("#").strip() for line in usable if line])
        for line in joined:
            if is_flag(line) or _starts_engine(line):
                return environment, line
            if exported := _EXPORT.match(line):
                environment |= _variables(line[exported.end() :])
    raise InputError(
        "No llama-server or llama-bench command with flags is in that text. "
        "Paste the whole command, or its flags alone."
    )


def _joined(lines: list[str]) -> list[str]:
    """A line goes on in the next after a continuation mark, or where that starts with a flag."""
    commands: list[list[str]] = []
    is_continued = False
    for line in lines:
        line = re.sub(r"^>+ ", "", line).strip() if is_continued else line  # the shell's own prompt
        if not commands or not (is_continued or (is_flag(line) and _is_open(commands[-1]))):
            commands.append([])
        is_continued = bool(_CONTINUED.search(line))
        commands[-1].append(_without_comment(line[:-1] if is_continued else line))
    return [" ".join(parts) for parts in commands]


def _is_open(parts: list[str]) -> bool:
    return is_flag(parts[-1]) or bool(PROGRAM.search(parts[-1]))


def _without_comment(line: str) -> str:
    comment = re.search(r"\s#", _unquoted(line))
    is_prompt = comment and PROGRAM.search(line, comment.end())
    return line[: comment.start()] if comment and not is_prompt else line


def _starts_engine(line: str) -> bool:
    found = PROGRAM.search(line)
    if found is None or _BUILD_STEP.search(line[max(found.start() - 220, 0) : found.start()]):
        return False
    rest = line[found.end() :].lstrip("\"' \\")
    return bool(re.match("[-–—]", rest)) and not _QUESTION.match(rest)


def _variables(text: str) -> dict[str, str]:
    words = split_words(before_operator(re.sub(" ?= ?", "=", text), 0))
    return {found[1]: found[2] for word in words if (found := VARIABLE.fullmatch(word))}


def split_words(line: str) -> list[str]:
    """By the rules of a POSIX shell, or of Windows where the line looks like it."""
    line = re.sub(r"(?<=\s)\\(?=\s)", "", line).strip().strip("`")  # a flattened continuation
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if re.search(r"(?i)\.exe\b|(?<!\S)([a-z]:|\.)\\\w", _unquoted(line)):
        lexer.escape = ""
    try:
        return list(lexer)
    except ValueError as error:
        raise InputError(
            f"The command cannot be split into words ({str(error).lower()}). "
            "Check that it was pasted whole."
        ) from None


def before_operator(line: str, start: int) -> str:
    """A pipe, a redirection or a comment after `start` ends the command."""
    operator = _OPERATOR.search(_unquoted(line), start)
    return line[: operator.start()] if operator else line


def _unquoted(line: str) -> str:
    """With whatever is in quotes blanked out, character for character."""
    return re.sub("'[^']*+'|\"[^\"]*+\"", lambda quoted: "_" * len(quoted[0]), line)
