"""A whole command as people paste it: prompt, variables, continuations and all."""

import re
from dataclasses import dataclass, replace
from typing import get_args

from llamaplan.basics.text import plain
from llamaplan.dialects.binding import bound_nodes_of
from llamaplan.dialects.parse import Flags, parse_flags
from llamaplan.dialects.shell import PROGRAM, VARIABLE, before_operator, find_command, split_words
from llamaplan.dialects.signs import family_of_command, family_of_tool
from llamaplan.dialects.tool_flags import CLI_ONLY_FLAGS, Tool
from llamaplan.dialects.unified import with_separate_tools
from llamaplan.dialects.words import flags_where, is_flag
from llamaplan.domain import Family, InputError

MAX_COMMAND_CHARACTERS = 500_000
_LAUNCHERS = ("numactl", "taskset", "nice", "chrt", "docker", "podman")


@dataclass(frozen=True, slots=True)
class Command:
    flags: Flags
    tool: Tool
    family: Family | None  # None when nothing in the command tells
    launcher: tuple[str, ...] = ()  # such as taskset and its options


def parse_command(text: str, *, family: Family | None = None) -> Command:
    """The first engine command in the text, or bare flags. `family` settles its dialect."""
    if len(text) > MAX_COMMAND_CHARACTERS:
        raise InputError(
            f"The command is over {MAX_COMMAND_CHARACTERS:,} characters. Paste the command alone."
        )
    environment, line = find_command(with_separate_tools(plain(text)))
    line = re.sub(r"(\$env:\w+) = ", r"\1=", line)
    found = PROGRAM.search(line)
    words = split_words(before_operator(line, found.end() if found else 0))
    if "--%" in words:
        raise InputError("What follows PowerShell's --% is not read. Paste the flags without it.")
    start = next((i for i, word in enumerate(words) if PROGRAM.search(word)), -1)
    if words and is_flag(words[0]):
        start, found = -1, None
    before, arguments = words[: max(start, 0)], words[start + 1 :]
    for word in before:
        if variable := VARIABLE.fullmatch(word.rstrip(";")):
            environment[variable[1]] = variable[2]
    launch_at = next((i for i, word in enumerate(before) if word in _LAUNCHERS), len(before))
    name = (found[1] or "server").lower() if found else "server"
    tool: Tool = next((known for known in get_args(Tool) if known == name), "server")
    family = family or family_of_tool(tool) or family_of_command(words[: start + 1], arguments)
    if name == "cli":
        arguments = list(flags_where(arguments, lambda flag: flag not in CLI_ONLY_FLAGS))
    flags = parse_flags(arguments, tool=tool, family=family, environment=environment)
    launcher = tuple(before[launch_at:])
    if nodes := bound_nodes_of(launcher):
        settings = replace(flags.settings, bound_nodes=nodes)
        flags, launcher = replace(flags, settings=settings, given=flags.given | {"bound_nodes"}), ()
    return Command(flags, tool, family, launcher)
