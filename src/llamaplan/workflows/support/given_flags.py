"""The flags or the pasted command that a user gives."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from llamaplan.cost import Setup
from llamaplan.dialects import Command, Flags, parse_command, parse_flags, portable, split_words
from llamaplan.domain import Build, CodedWarning, InputError, Warn

FlagsLike = Sequence[str] | str


@dataclass(frozen=True, slots=True)
class GivenFlags:
    flags: Flags
    warnings: tuple[CodedWarning, ...] = ()


def read_flags(flags: FlagsLike, build: Build) -> GivenFlags:
    words = split_words(flags) if isinstance(flags, str) else list(map(str, flags))
    if words and not words[0].startswith(("-", "–", "—")):
        raise InputError(
            f"The flags start with '{words[0]}', which is no flag. After -- put llama-server's "
            "flags alone; --command takes a whole command."
        )
    return _for_build(parse_flags(words, family=build.family), build, [])


def read_command(text: str, build: Build) -> GivenFlags:
    command = parse_command(text, family=build.family)
    return _for_build(command.flags, build, _command_warnings(command))


def _command_warnings(command: Command) -> list[CodedWarning]:
    warnings = []
    if command.launcher:
        warnings.append(Warn.LAUNCHER_LEFT_OUT(launcher=" ".join(command.launcher)))
    if command.flags.varied:
        warnings.append(Warn.FIRST_VALUE_TAKEN(flags=", ".join(command.flags.varied)))
    return warnings


def _for_build(flags: Flags, build: Build, warnings: list[CodedWarning]) -> GivenFlags:
    settings, lost = portable(flags.settings, build)
    if lost:
        warnings.append(Warn.FLAGS_LOST(engine=build.label, flags=", ".join(lost)))
    return GivenFlags(Flags(settings, flags.given, flags.model, flags.tests), tuple(warnings))


def own_model_words(setup: Setup, given: GivenFlags) -> tuple[str, str] | None:
    """The user's own -m or -hf names their file, which a catalogue entry only describes."""
    name = given.flags.model
    if name is None or setup.model.path is not None:
        return None
    if name.lower().endswith(".gguf") or not re.fullmatch(r"[\w.-]+/[\w.-]+(:[\w.-]+)?", name):
        return "-m", name
    return ("-hf", name) if setup.traits.downloads_models else None
