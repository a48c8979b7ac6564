"""A model in llama-swap's configuration."""

import math
import re
import shlex
import subprocess
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.scalarstring import LiteralScalarString

from llamaplan.basics.text import printable
from llamaplan.dialects.render import OWN_VARIABLES
from llamaplan.domain import InputError
from llamaplan.launchers.launch import Launch, cannot_hold
from llamaplan.launchers.yaml_edits import load, with_value

_HOLDER = "llama-swap's file"
_TIMEOUT = "healthCheckTimeout"
_MAX_NESTING = 50  # the parser takes seconds over thousands
_DEFAULT_TIMEOUT_S = 120
_SLOW_DISK_BYTES_PER_S = 100e6  # a hard disk, or a gigabit network


def llama_swap_config(launch: Launch, existing: str = "") -> str:
    """Of an entry with the same name, only the command and what depends on it change."""
    before = _read(existing)
    entry = (before.get("models") or {}).get(launch.name) or {}
    if not isinstance(entry, Mapping) or not isinstance(entry.get("env") or [], list):
        raise _refusal(f"its entry for {launch.name} is not shaped like a model's")
    changes: dict[str, object] = {}
    if (variables := _variables(launch, entry.get("env") or [])) != (entry.get("env") or []):
        changes["env"] = variables
    if "${PORT}" not in str(entry.get("proxy", "${PORT}")):  # a fixed port is no longer right
        changes["proxy"] = "http://127.0.0.1:${PORT}"
    changes["cmd"] = LiteralScalarString(_command(launch))

    text = existing or "\n".join([*launch.comments, ""])
    try:
        for key, value in changes.items():
            text = with_value(text, ("models", launch.name, key), value)
        if _timeout_s(launch) > before.get(_TIMEOUT, 0):
            text = with_value(text, (_TIMEOUT,), _timeout_s(launch))
        after = load(text)
    except YAMLError:
        after = {}
    is_written = after and after["models"][launch.name] == {**entry, **changes}
    if not is_written or _rest(after, launch.name) != _rest(before, launch.name):
        raise InputError(
            f"The entry {launch.name} cannot be written without changing others, as happens when "
            "they share a YAML anchor. The file was left as it was. Give another --name, or drop "
            "-o and paste the entry in."
        )
    return text


def _timeout_s(launch: Launch) -> int:
    load_s = launch.source.model.size_bytes / _SLOW_DISK_BYTES_PER_S
    return _DEFAULT_TIMEOUT_S + 60 * math.ceil(load_s / 60)


def _command(launch: Launch) -> str:
    """llama-swap expands ${macros} and drops # lines, then splits words; no shell runs."""
    groups = [(launch.program,), *launch.without("--host", "--port")]
    words = [word for group in groups for word in group]
    is_for_windows = launch.source.machine.system == "windows"
    for word in words:
        if word != printable(word):
            raise cannot_hold(_HOLDER, word, "cmd has no escape for a control character")
        if is_for_windows and "${" in word:
            raise cannot_hold(_HOLDER, word, "${ starts a macro")
    if is_for_windows:
        return subprocess.list2cmdline(words) + " --port ${PORT}\n"
    # A word with $ is in single quotes, so closing and opening them parts $ from {.
    lines = [shlex.join(group).replace("${", "$''{") for group in groups]
    return "\n".join([*lines, "--port ${PORT}", ""])


def _variables(launch: Launch, old: list[object]) -> list[object]:
    for _, value in launch.environment:
        if "${" in value:
            raise cannot_hold(_HOLDER, value, "${ starts a macro")
    ours = {*OWN_VARIABLES, *dict(launch.environment)}
    kept = [entry for entry in old if str(entry).partition("=")[0] not in ours]
    return [*kept, *(f"{name}={value}" for name, value in launch.environment)]


def _read(text: str) -> Mapping[str, Any]:
    steps = (1 if bracket in "[{" else -1 for bracket in re.findall(r"[][{}]", text))
    if max(accumulate(steps, lambda depth, step: max(depth + step, 0)), default=0) > _MAX_NESTING:
        raise _refusal(f"its brackets nest over {_MAX_NESTING} deep")
    try:
        config = load(text)
    except MarkedYAMLError as error:
        where = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise _refusal(f"it is not YAML{where} ({str(error.problem)[:100]})") from None
    except (YAMLError, RecursionError, ValueError):
        raise _refusal("it is not YAML") from None
    if config is None:
        return {}
    if not isinstance(config, Mapping) or not isinstance(config.get("models") or {}, Mapping):
        raise _refusal("it is no llama-swap file, which has a mapping named models")
    if not isinstance(config.get(_TIMEOUT, 0), int):
        raise _refusal(f"its {_TIMEOUT} is not a whole number of seconds")
    return config


def _rest(config: Mapping[str, Any], name: str) -> list[dict[str, Any]]:
    return [
        {key: value for key, value in config.items() if key not in ("models", _TIMEOUT)},
        {key: value for key, value in (config.get("models") or {}).items() if key != name},
    ]


def _refusal(cause: str) -> InputError:
    return InputError(
        f"The file to merge into was left as it was: {cause}. Mend it, or give -o another file."
    )
