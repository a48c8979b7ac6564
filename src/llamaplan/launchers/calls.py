"""What reading any launcher gives: each start of an engine, with the words that would reach it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from llamaplan.domain import CodedWarning, InputError, Shell

MAX_VALUE_CHARACTERS = 500_000
_UNRESOLVED = re.compile("\0([^\0]*)\0")  # no argument can hold that character


@dataclass(frozen=True, slots=True)
class Origin:
    """What is known of where a launcher runs. None is not known."""

    file: Path | None = None
    home: str | None = None
    cpus: int | None = None  # as nproc counts them

    @property
    def folder(self) -> str:
        return str(self.file.absolute().parent) if self.file else "."


@dataclass(frozen=True, slots=True)
class Container:
    image: str
    mounts: tuple[tuple[str, str], ...] = ()  # the host's path, then the container's
    has_gpus: bool = False
    gpu_ids: str = ""  # "0,2", where it gets only some
    start: tuple[str, ...] = ()  # `docker run` and its options, up to the image
    limits: tuple[str, ...] = ()  # on its CPUs and memory, as written


@dataclass(frozen=True, slots=True)
class Call:
    program: tuple[str, ...]  # with any subcommand. Empty where only flags were given.
    arguments: tuple[str, ...]
    environment: Mapping[str, str] = field(default_factory=dict)
    wrapper: tuple[str, ...] = ()  # such as taskset and its options
    container: Container | None = None
    name: str = ""  # of its entry, service or function
    folder: str = ""  # that it starts in, where the launcher says
    unread: tuple[str, ...] = ()  # files that may set its variables
    warnings: tuple[CodedWarning, ...] = ()
    shell: Shell | None = None  # where it was written for one of Windows's


def unresolved(written: str) -> str:
    """Stands in a word for a value that the text does not give. No splitting parts it."""
    shown = re.sub(r"\s+", "\u00a0", as_written(written)[:80])
    return "\0" + re.sub("[\"'\\\\]", "", shown) + "\0"


def unresolved_in(word: str) -> list[str]:
    return [as_written(found[0]) for found in _UNRESOLVED.finditer(word)]


def as_written(word: str) -> str:
    return _UNRESOLVED.sub(lambda found: found[1].replace("\u00a0", " "), word).replace("\0", "")


def without_unresolved(word: str) -> str:
    return _UNRESOLVED.sub("", word)


def check_length(characters: int) -> None:
    """Variables that double each other would fill the memory."""
    if characters > MAX_VALUE_CHARACTERS:
        raise InputError(
            f"A value in the launcher grows past {MAX_VALUE_CHARACTERS:,} characters. "
            "Paste the command alone."
        )


def malformed(form: str, line: int, cause: str) -> InputError:
    return InputError(
        f"Line {line} cannot be read as {form}: {cause}. Check that it was pasted whole."
    )


def is_for_windows(call: Call) -> bool:
    return call.shell == "cmd" or "".join(call.program[:1]).lower().endswith(".exe")
