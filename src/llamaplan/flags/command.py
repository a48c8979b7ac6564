"""A whole command as people paste it: prompt, variables, continuations and all."""

import re
import shlex
from dataclasses import dataclass

from llamaplan.basics.text import plain
from llamaplan.domain import Family, InputError
from llamaplan.flags.options import IK_ONLY_EXTRAS
from llamaplan.flags.parse import Flags, Tool, is_flag, parse_flags

MAX_COMMAND_CHARACTERS = 500_000
PROGRAM = re.compile(
    r"(?<![\w-])llama-(server|sweep-bench|batched-bench|bench|cli|fit-params)(?:\.exe)?(?![\w.-])",
    re.IGNORECASE,
)
_IK_FLAGS = (IK_ONLY_EXTRAS - {"--draft", "--draft-max", "--draft-min"}) | set(
    "-fmoe -no-fmoe -mla -amb -rtr --run-time-repack -mqkv --merge-qkv -ser -gp -tgb".split()  # noqa: SIM905
)
_VARIABLE = re.compile(r"(?:\$env:)?([A-Za-z_][A-Za-z0-9_]*)=(.*)", re.DOTALL)
_EXPORT = re.compile(r"(?:\$ +)?(?:export +|set +|\$env:)(\w+) ?= ?(.*?);?", re.IGNORECASE)
_SHELL_OPERATOR = re.compile(r"\s([|;&<#]|[12]?>)|;(\s|$)")
_LAUNCHERS = ("numactl", "taskset", "nice", "chrt", "docker", "podman")


@dataclass(frozen=True, slots=True)
class Command:
    flags: Flags
    tool: Tool
    family: Family | None  # None when nothing in the command tells
    launcher: tuple[str, ...] = ()  # such as numactl and its options


def parse_command(text: str, *, family: Family | None = None) -> Command:
    """The first engine command in the text, or bare flags. `family` settles its dialect."""
    if len(text) > MAX_COMMAND_CHARACTERS:
        raise InputError(
            f"The command is over {MAX_COMMAND_CHARACTERS:,} characters. Paste the command alone."
        )
    environment, line = _find_command(plain(text))
    found = PROGRAM.search(line)
    words = split_words(_before_operator(line, found.end() if found else 0))
    start = next((i for i, word in enumerate(words) if PROGRAM.search(word)), -1)
    if words and is_flag(words[0]):
        start, found = -1, None
    before, arguments = words[: max(start, 0)], words[start + 1 :]
    for word in before:
        if variable := _VARIABLE.fullmatch(word.rstrip(";")):
            environment[variable[1]] = variable[2]
    launch_at = next((i for i, word in enumerate(before) if word in _LAUNCHERS), len(before))
    name = found[1].lower() if found else "server"
    tool: Tool = "bench" if name == "bench" else "server"
    tool = "sweep-bench" if name == "sweep-bench" else tool
    if family is None and (
        "ik_llama" in " ".join(words[: start + 1]).lower()
        or _IK_FLAGS.intersection(word.lower() for word in arguments)
        or tool == "sweep-bench"
    ):
        family = "ik_llama.cpp"
    flags = parse_flags(arguments, tool=tool, ik=family == "ik_llama.cpp", environment=environment)
    return Command(flags, tool, family, tuple(before[launch_at:]))


def _find_command(text: str) -> tuple[dict[str, str], str]:
    """Variables exported above the command, and the command on one line."""
    text = re.sub(r"[ \t][\^`][ \t]{0,80}\n|\\[ \t]{0,80}\n", " ", text)
    lines = [line.strip() for line in text.split("\n")]
    environment: dict[str, str] = {}
    for index, line in enumerate(lines):
        found = PROGRAM.search(line)
        following = lines[index + 1] if index + 1 < len(lines) else ""
        rest = line[found.end() :].lstrip("\"' \\") if found else ""
        if is_flag(line) or (found and re.match("[-–—]", rest or following)):
            end = index + 1
            while end < len(lines) and is_flag(lines[end]):  # continuations were lost
                end += 1
            return environment, " ".join(lines[index:end])
        if exported := _EXPORT.fullmatch(line):
            environment[exported[1]] = exported[2].strip("\"'")
    raise InputError(
        "No llama-server or llama-bench command with flags is in that text. "
        "Paste the whole command, or its flags alone."
    )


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


def _before_operator(line: str, start: int) -> str:
    """A pipe, a redirection or a comment after the program ends the command."""
    operator = _SHELL_OPERATOR.search(_unquoted(line), start)
    return line[: operator.start()] if operator else line


def _unquoted(line: str) -> str:
    """With whatever is in quotes blanked out, character for character."""
    return re.sub("'[^']*+'|\"[^\"]*+\"", lambda quoted: "_" * len(quoted[0]), line)
