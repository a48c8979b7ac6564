"""The flags or the pasted command that a user gives."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from llamaplan.cost import Setup
from llamaplan.domain import Build, InputError
from llamaplan.flags import Command, Flags, parse_command, parse_flags, portable, split_words

FlagsLike = Sequence[str] | str


@dataclass(frozen=True, slots=True)
class Given:
    flags: Flags
    warnings: tuple[str, ...] = ()


def read_flags(flags: FlagsLike, build: Build) -> Given:
    words = split_words(flags) if isinstance(flags, str) else list(flags)
    if words and not words[0].startswith(("-", "–", "—")):
        raise InputError(
            f"The flags start with '{words[0]}', which is no flag. After -- put llama-server's "
            "flags alone; --command takes a whole command."
        )
    return _for_build(parse_flags(words, ik=build.is_ik), build, [])


def read_command(text: str, build: Build) -> Given:
    command = parse_command(text, family=build.family)
    return _for_build(command.flags, build, _command_warnings(command))


def _command_warnings(command: Command) -> list[str]:
    warnings = []
    if command.launcher:
        warnings.append(
            f"'{' '.join(command.launcher)}' is not modelled, and is left out of the command here."
        )
    if command.flags.varied:
        warnings.append(
            f"Of the values listed for {', '.join(command.flags.varied)}, the first is taken."
        )
    return warnings


def _for_build(flags: Flags, build: Build, warnings: list[str]) -> Given:
    settings, lost = portable(flags.settings, build)
    if lost:
        warnings.append(f"{build.label} has no equivalent of: {', '.join(lost)}.")
    return Given(Flags(settings, flags.given, flags.model, flags.tests), tuple(warnings))


def own_model_words(setup: Setup, given: Given) -> tuple[str, str] | None:
    """The user's own -m or -hf names their file, which a catalogue entry only describes."""
    name = given.flags.model
    if name is None or setup.model.path is not None:
        return None
    if name.lower().endswith(".gguf") or not re.fullmatch(r"[\w.-]+/[\w.-]+(:[\w.-]+)?", name):
        return "-m", name
    return None if setup.build.is_ik else ("-hf", name)
