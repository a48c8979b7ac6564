"""What every launcher is made from."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from llamaplan.basics.text import printable
from llamaplan.domain import InputError, Prediction, Tuning
from llamaplan.engine import program
from llamaplan.flags import flag_groups, shell_line

_FILE_FLAGS = ("-m", "--model", "--mmproj", "-md", "--lora", "--chat-template-file")


@dataclass(frozen=True, slots=True)
class Launch:
    name: str
    source: Prediction
    origin: str  # "tuning 1f2e3d4c"
    program: str
    groups: tuple[tuple[str, ...], ...]  # each flag with its values

    @property
    def environment(self) -> tuple[tuple[str, str], ...]:
        return self.source.environment

    @property
    def words(self) -> tuple[str, ...]:
        return (self.program, *(word for group in self.groups for word in group))

    @property
    def comments(self) -> list[str]:
        """Lines that start with #. None ends in a backslash, which would continue it."""
        texts = [f"{self.source.model.label} on {self.source.build.label}: llamaplan {self.origin}"]
        texts += [
            f"First, on {remote.address}: {shell_line(remote.command)}"
            for remote in self.source.remote_commands
        ]
        return [f"# {printable(text)}".rstrip("\\ ") for text in texts]

    def without(self, *flags: str) -> list[tuple[str, ...]]:
        return [group for group in self.groups if group[0].partition("=")[0] not in flags]


def launch_of(result: Prediction | Tuning, name: str | None) -> Launch:
    source, kind = (result.winner, "tuning") if isinstance(result, Tuning) else (result, "plan")
    if name is None:
        name = re.sub(r"[^\w.]+", "-", source.model.label).strip("-.") or "model"
    if not name or name != printable(name).strip():
        raise InputError(
            "The name is empty, starts or ends with a space, or holds a control character. "
            "Give --name a plain one, such as qwen-coder."
        )
    server, *flags = source.command
    if server == "llama-server" and source.build.folder:  # a service has another PATH
        server = str(program(source.build.folder, server))
    groups = tuple(tuple(group) for group in flag_groups(flags))
    launch = Launch(name, source, f"{kind} {result.id}".strip(), server, groups)
    for word in (name, *launch.words, *(value for _, value in launch.environment)):
        if re.search("[\0\ud800-\udfff]", word):
            raise InputError(
                f"{word!a} is not text in UTF-8, so no launcher can hold it. Rename it."
            )
    for variable, _ in launch.environment:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", variable):
            raise InputError(f"{variable!r} is no name for a variable. Plan again without it.")
    return launch


def cannot_hold(holder: str, word: str, reason: str) -> InputError:
    return InputError(
        f"{holder} cannot hold {word!r}: {reason}. Change that, or use --format shell."
    )


def cautions(result: Prediction | Tuning, launch: Launch) -> Iterator[str]:
    """What may keep any launcher of this result from working."""
    if isinstance(result, Tuning) and not result.verified:
        yield "This tuning was not verified in llama-server at its full context."
    elif isinstance(result, Prediction) and not result.fits:
        yield "These settings are predicted not to fit in memory."
    for flag, *values in launch.groups:
        if flag in _FILE_FLAGS and values and not Path(values[0]).is_absolute():
            yield f"{flag} {values[0]} is no full path. Put the file's full path in its place."
        elif flag in ("--api-key", "-hft", "--hf-token"):
            yield f"The command holds a key ({flag}). Keep any file that has it private."
        elif flag == "-hf":
            yield "The server downloads the model when it first starts, unless it already has."
