"""A whole command as people paste it: prompt, variables, continuations and all."""

from dataclasses import dataclass

from llamaplan.basics.text import plain
from llamaplan.domain import Family, InputError
from llamaplan.flags.options import CLI_ONLY_FLAGS, IK_ONLY_EXTRAS
from llamaplan.flags.parse import Flags, Tool, is_flag, parse_flags
from llamaplan.flags.render import flag_groups
from llamaplan.flags.shell import PROGRAM, VARIABLE, before_operator, find_command, split_words

MAX_COMMAND_CHARACTERS = 500_000
_IK_FLAGS = (IK_ONLY_EXTRAS - {"--draft", "--draft-max", "--draft-min"}) | set(
    "-fmoe -no-fmoe -mla -amb -rtr --run-time-repack -mqkv --merge-qkv -ser -gp -tgb".split()  # noqa: SIM905
)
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
    environment, line = find_command(plain(text))
    found = PROGRAM.search(line)
    words = split_words(before_operator(line, found.end() if found else 0))
    start = next((i for i, word in enumerate(words) if PROGRAM.search(word)), -1)
    if words and is_flag(words[0]):
        start, found = -1, None
    before, arguments = words[: max(start, 0)], words[start + 1 :]
    for word in before:
        if variable := VARIABLE.fullmatch(word.rstrip(";")):
            environment[variable[1]] = variable[2]
    launch_at = next((i for i, word in enumerate(before) if word in _LAUNCHERS), len(before))
    name = (found[1] or "server").lower() if found else "server"
    tool: Tool = "bench" if name == "bench" else "server"
    tool = "sweep-bench" if name == "sweep-bench" else tool
    if family is None and (
        "ik_llama" in " ".join(words[: start + 1]).lower()
        or _IK_FLAGS.intersection(word.lower() for word in arguments)
        or tool == "sweep-bench"
    ):
        family = "ik_llama.cpp"
    if name == "cli":
        arguments = [
            w for group in flag_groups(arguments) if group[0] not in CLI_ONLY_FLAGS for w in group
        ]
    flags = parse_flags(arguments, tool=tool, ik=family == "ik_llama.cpp", environment=environment)
    return Command(flags, tool, family, tuple(before[launch_at:]))
