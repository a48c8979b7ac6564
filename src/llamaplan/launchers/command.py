"""The command in a launcher or a paste, as flags, with whatever could not be resolved."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from llamaplan.basics.text import last_name, printable
from llamaplan.dialects import Flags, Tool, flag_name, flags_where, parse_flags
from llamaplan.dialects.binding import bound_nodes_of
from llamaplan.dialects.drafting import CHOOSING_FLAGS
from llamaplan.dialects.passthrough import (
    ADDRESS_FLAGS,
    FILE_FLAGS,
    is_secret_flag,
    is_speed_variable,
    is_switch,
)
from llamaplan.dialects.settings_table import BY_FLAG
from llamaplan.dialects.signs import family_of_command, family_of_tool
from llamaplan.dialects.tool_flags import CLI_ONLY_FLAGS, MODEL_FLAGS
from llamaplan.dialects.words import PASTED_FLAG, is_flag
from llamaplan.domain import CodedWarning, Family, InputError, Warn
from llamaplan.launchers.calls import Call, Origin, as_written, unresolved_in, without_unresolved
from llamaplan.launchers.docker import host_path
from llamaplan.launchers.forms import calls_of

MAX_COMMAND_CHARACTERS = 500_000
_MOST_NAMES_SHOWN = 20
_MOST_VALUES = 2  # of any flag
_SPEED_IS_SAME_FLAGS = (*ADDRESS_FLAGS, *FILE_FLAGS, *MODEL_FLAGS, "-a", "--alias", "--log-file")
_NOWHERE = Origin()


@dataclass(frozen=True, slots=True)
class Command:
    flags: Flags
    tool: Tool
    family: Family | None  # None when nothing in the command tells
    call: Call | None = None
    left_out: tuple[str, ...] = ()  # what could not be resolved, and may hold flags
    warnings: tuple[CodedWarning, ...] = ()


def parse_command(
    text: str, *, family: Family | None = None, entry: str | None = None, origin: Origin = _NOWHERE
) -> Command:
    """`family` settles its dialect. `entry` names or counts one of several."""
    if len(text) > MAX_COMMAND_CHARACTERS:
        raise InputError(
            f"The command is over {MAX_COMMAND_CHARACTERS:,} characters. Paste the command alone."
        )
    return chosen_command(calls_of(text, origin), family, entry)


def chosen_command(calls: Sequence[Call], family: Family | None, entry: str | None) -> Command:
    if not calls:
        raise InputError(
            "No llama-server or llama-bench command with flags is in that text. "
            "Paste the whole command, or its flags alone. `llamaplan doctor FILE` reads a file."
        )
    calls = _distinct(calls)
    names = [call.name for call in calls]
    if entry is None and (len(calls) == 1 or not all(names) or len(set(names)) < len(names)):
        command = command_of(calls[0], family)
        others = (Warn.FIRST_COMMAND_TAKEN(count=len(calls)),) if calls[1:] else ()
        return replace(command, warnings=(*others, *command.warnings))
    numbers = [str(number) for number in range(1, len(calls) + 1)]
    for keys in (names, [name.lower() for name in names], numbers):
        if entry in keys:
            return command_of(calls[keys.index(entry)], family)
    shown = [name[:60] or number for name, number in zip(names, numbers, strict=True)]
    listed = ", ".join(shown[:_MOST_NAMES_SHOWN]) + (", ..." if shown[_MOST_NAMES_SHOWN:] else "")
    cause = f"has {len(calls)} entries" if entry is None else f"has no entry '{entry[:60]}'"
    raise InputError(printable(f"The launcher {cause}. Choose one with --entry: {listed}."))


def entry_names(calls: Sequence[Call]) -> list[str]:
    """What `entry` takes for each."""
    names = [call.name for call in _distinct(calls)]
    return [
        name if name and names.count(name) == 1 else str(number)
        for number, name in enumerate(names, 1)
    ]


def _distinct(calls: Sequence[Call]) -> list[Call]:
    return list({(call.name, call.arguments): call for call in reversed(calls)}.values())[::-1]


def command_of(call: Call, family: Family | None = None) -> Command:
    name = last_name(as_written(call.program[-1])).lower() if call.program else ""
    name = re.sub(r"^.*llama-|\.exe$", "", name)
    tool: Tool = next((known for known in get_args(Tool) if known == name), "server")
    place = (*call.program, *([call.container.image.replace("-", "_")] if call.container else ()))
    family = family or family_of_tool(tool) or family_of_command(place, call.arguments)
    gaps = _Gaps([*map(as_written, call.unread)], [])
    arguments = list(gaps.arguments(call))
    if name == "cli":
        arguments = list(flags_where(arguments, lambda flag: flag not in CLI_ONLY_FLAGS))
    stray = _first_stray(arguments)
    flags = parse_flags(
        arguments[:stray], tool=tool, family=family, environment=gaps.environment(call)
    )
    if joined := next((w for w in flags.settings.extra if re.match(r"--?[a-z][\w-]* \S", w)), None):
        raise InputError(
            printable(f"The engine would get '{joined[:80]}' as one word, and refuse it. ")
            + "Give each flag and each value as a word of its own."
        )
    wrapper = tuple(map(as_written, call.wrapper))
    if nodes := bound_nodes_of(wrapper):
        settings = replace(flags.settings, bound_nodes=nodes)
        flags, wrapper = replace(flags, settings=settings, given=flags.given | {"bound_nodes"}), ()
    left_out = tuple(dict.fromkeys(gaps.left_out))
    warnings = list(call.warnings)
    if arguments[stray:]:
        warnings.append(Warn.STRAY_WORD(word=arguments[stray][:40]))
    if left_out:
        warnings.append(Warn.NOT_RESOLVED(names=", ".join(left_out[:_MOST_NAMES_SHOWN])))
    if unset := list(dict.fromkeys(gaps.unset))[:_MOST_NAMES_SHOWN]:
        warnings.append(Warn.VALUE_UNSET(names=", ".join(unset)))
    if wrapper:
        warnings.append(Warn.LAUNCHER_LEFT_OUT(launcher=" ".join(wrapper)))
    if call.container and call.container.limits:
        limits = as_written(", ".join(call.container.limits))
        warnings.append(Warn.LIMITS_NOT_MODELLED(limits=limits))
    return Command(flags, tool, family, call, left_out, tuple(warnings))


def _first_stray(arguments: Sequence[str]) -> int:
    """Where prose follows a command: the first word that no flag can take as its value."""
    room = 0
    for index, word in enumerate(arguments):
        flag = flag_name(word)
        if PASTED_FLAG.match(word):
            is_known = flag in BY_FLAG or flag in _SPEED_IS_SAME_FLAGS or is_switch(flag)
            room = 0 if "=" in word else 1 if is_known else _MOST_VALUES
        elif room == 0 or word == "#":
            return index
        else:
            room -= 1
    return len(arguments)


@dataclass
class _Gaps:
    """Sorts what is unresolved by what its absence does to a prediction."""

    left_out: list[str]  # may have changed it
    unset: list[str]  # a path, a port or a key, which is kept as it was written

    def arguments(self, call: Call) -> Iterator[str]:
        if call.program and not without_unresolved(call.program[0]):  # a macro may hold flags too
            self.left_out += [name for name in unresolved_in(call.program[0]) if "${" in name]
        for previous, word in zip(("", *call.arguments), call.arguments, strict=False):
            own, has_value, value = word.partition("=")
            flag = flag_name(own if is_flag(word) else previous if "=" not in previous else "")
            if call.container and flag in FILE_FLAGS and (has_value or not is_flag(word)):
                inside = value if is_flag(word) else word
                word = word.removesuffix(inside) + host_path(call.container, inside)
            names = unresolved_in(word)
            if names and (not is_flag(flag) or is_switch(flag) or "\0" in flag):
                self.left_out += names
                continue
            if names and (flag in _SPEED_IS_SAME_FLAGS or is_secret_flag(flag)):
                is_home = names == ["~"] and previous in FILE_FLAGS  # the shell still expands it
                self.unset += [] if is_home else names
            elif names and (flag in BY_FLAG or flag in CHOOSING_FLAGS):
                raise InputError(
                    printable(
                        f"The value of {flag} needs {names[0]}, which the text does not settle. "
                    )
                    + "Put the value in its place."
                )
            else:
                self.left_out += names
            yield as_written(word)

    def environment(self, call: Call) -> dict[str, str]:
        variables, container = {}, call.container
        if container and container.gpu_ids:
            variables["CUDA_VISIBLE_DEVICES"] = container.gpu_ids
        for name, value in call.environment.items():
            names = unresolved_in(value)
            if name.upper() == "PATH" or (name in variables and container):
                continue
            if container and name in ("LLAMA_ARG_MODEL", "LLAMA_ARG_MMPROJ"):
                value = host_path(container, value)
            if names and name.endswith("LIBRARY_PATH"):  # it adds to whatever was there
                variables[name] = without_unresolved(value).strip(":")
            elif names and is_speed_variable(name) and name != "LLAMA_ARG_MODEL":
                self.left_out += [f"{name}={as_written(value)}"]
            elif not names or name.startswith(("LLAMA_", "HF_")):
                self.unset += unresolved_in(value)
                variables[as_written(name)] = as_written(value)
        return variables
