"""What every launcher is made from."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from llamaplan.basics.text import is_full_path, printable
from llamaplan.dialects import flag_groups, flag_name, shell_line
from llamaplan.dialects.binding import binding_words
from llamaplan.dialects.passthrough import (
    FILE_FLAGS,
    is_secret_flag,
    is_secret_variable,
    is_speed_variable,
)
from llamaplan.dialects.unified import SUBCOMMANDS, UNIFIED
from llamaplan.domain import CodedWarning, InputError, Prediction, Tuning, Warn
from llamaplan.engine.locate import program


@dataclass(frozen=True, slots=True)
class Launch:
    name: str
    source: Prediction
    origin: str  # "tuning 1f2e3d4c"
    program: str
    groups: tuple[tuple[str, ...], ...]  # what leads to the server, then each flag with its values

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
        return [group for group in self.groups if flag_name(group[0]) not in flags]


def launch_of(result: Prediction | Tuning, name: str | None) -> Launch:
    source, kind = (result.winner, "tuning") if isinstance(result, Tuning) else (result, "plan")
    if name is None:
        name = re.sub(r"[^\w.]+", "-", source.model.label).strip("-.") or "model"
    if not name or name != printable(name).strip():
        raise InputError(
            "The name is empty, starts or ends with a space, or holds a control character. "
            "Give --name a plain one, such as qwen-coder."
        )
    binding = binding_words(source.settings)
    server, *flags = source.command[len(binding) :]
    subcommand = (flags.pop(0),) if flags[:1] == [SUBCOMMANDS["llama-server"]] else ()
    if server in ("llama-server", UNIFIED) and source.build.folder:  # a service has another PATH
        server = str(program(source.build.folder, server))
    groups = tuple(tuple(group) for group in (subcommand, *flag_groups(flags)) if group)
    if binding:
        server, groups = binding[0], ((*binding[1:], server), *groups)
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


def cannot_merge(cause: str) -> InputError:
    return InputError(
        f"The file to merge into was left as it was: {cause}. Mend it, or give -o another file."
    )


def overriding_variables(launch: Launch, variables: Mapping[str, object]) -> list[str]:
    """Those that bear on speed or placement, and that the plan does not count on."""
    planned = dict(launch.environment)
    return [
        f"{name}={value}"
        for name, value in variables.items()
        if is_speed_variable(name) and name not in planned
    ]


def cautions(result: Prediction | Tuning, launch: Launch) -> Iterator[CodedWarning]:
    """What may keep any launcher of this result from working."""
    if isinstance(result, Tuning) and not result.verified:
        yield Warn.TUNING_NOT_VERIFIED()
    elif isinstance(result, Prediction) and not result.fits:
        yield Warn.DOES_NOT_FIT()
    for flag, *values in launch.groups:
        if flag in FILE_FLAGS and values and not is_full_path(values[0]):
            yield Warn.RELATIVE_PATH(flag=flag, path=values[0])
        elif is_secret_flag(flag):
            yield Warn.HOLDS_KEY(flag=flag_name(flag))
        elif flag == "-hf":
            yield Warn.SERVER_DOWNLOADS(source=" ".join(values))
    yield from (
        Warn.HOLDS_KEY(flag=name) for name, _ in launch.environment if is_secret_variable(name)
    )
