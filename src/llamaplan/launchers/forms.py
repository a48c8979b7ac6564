"""Which form a launcher has, and every start of an engine in it."""

import re
import textwrap
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal

from llamaplan.basics.text import printable
from llamaplan.dialects.unified import PROGRAM
from llamaplan.domain import InputError, Shell
from llamaplan.launchers.batch import read_batch
from llamaplan.launchers.calls import Call, Origin
from llamaplan.launchers.compose import read_compose
from llamaplan.launchers.llama_swap import read_llama_swap
from llamaplan.launchers.pastes import as_script, code_blocks, tidied
from llamaplan.launchers.powershell import read_powershell
from llamaplan.launchers.preset import read_presets
from llamaplan.launchers.scope import Scope
from llamaplan.launchers.sh import read_sh
from llamaplan.launchers.systemd import read_unit
from llamaplan.launchers.yaml_values import YamlError

Form = Literal["sh", "cmd", "powershell", "systemd", "compose", "llama-swap", "preset"]
_READERS: dict[Form, Callable[[str, Scope], None]] = {
    "sh": read_sh,
    "cmd": read_batch,
    "powershell": read_powershell,
    "systemd": read_unit,
    "compose": read_compose,
    "llama-swap": read_llama_swap,
    "preset": read_presets,
}
_BY_SUFFIX: dict[str, Form] = {
    **dict.fromkeys((".sh", ".bash", ".zsh", ".command"), "sh"),
    **dict.fromkeys((".bat", ".cmd"), "cmd"),
    ".ps1": "powershell",
    ".service": "systemd",
    ".ini": "preset",
}
# Of a whole file. The first that is found decides.
_FILE_SIGNS: tuple[tuple[Form, str], ...] = (
    ("sh", r"\A#!(?!.*pwsh)"),
    ("cmd", r"(?i)^[ \t]*+(?:@echo off|goto :?\w+$|if [^\n]{0,200} set \"?\w++=)"),
    ("systemd", r"^[ \t]*+ExecStart ?="),
    ("llama-swap", r"^[ \t]*+(?:cmd|macros):(?:\s|$)|\"cmd\": "),
    ("compose", r"^[ \t]*+(?:services:|image: +\S+)[ \t]*+$"),
    (
        "preset",
        r"^\[[^\]\n]++\][ \t]*+(?:[;#].*+)?\n(?:[ \t]*+(?:[;#].*+)?\n){0,50}[\w.-]++[ \t]*+=",
    ),
    (
        "powershell",
        r"(?i)^#requires |^[ \t]*+(?:param ?\(|exit \$last)"
        r"|^[ \t]*+(?:(?:if|foreach|switch|while) ?\((?!\()[^\n]{0,300}"
        r"|try ?|function \w++-\w++ ?)\{",
    ),
    ("sh", r"^[ \t]*+(?:fi|esac|done|(?:function )?[\w-]++ ?\(\) ?\{)[ \t]*+$"),
    ("sh", r"; ?(?:fi|esac|done)[ \t]*+$|\] (?:&&|\|\|) (?:export )?\w++\+?="),
)
_WINDOWS = r"(?i:\.exe\b)|(?<![^\s\"])(?:[A-Za-z]:|\.)\\\w"
_PASTE_SIGNS: tuple[tuple[Shell, str], ...] = (
    (
        "powershell",
        r"(?i)\$env:|environment\]::|^PS [^>\n]*+>"
        r"|^[ \t]*+(?:\$\w++ *+\+?= ?[@\"'\d]|& |start-process )| `$",
    ),
    ("cmd", r"(?i)^[ \t]*+(?:@?rem |set \^?\"?\w++=|[A-Z]:\\[^>\n]*+>)|%~dp0|%[a-z_]\w++%|\^$"),
    ("sh", r"^[ \t]*+export | \\$"),
    ("powershell", rf"^(?=.*(?:{_WINDOWS})).* '"),
    ("cmd", _WINDOWS),
)


def calls_of(text: str, origin: Origin) -> list[Call]:
    """Nothing is run, and no other file is read."""
    text = tidied(text)
    if "\0" in text:
        raise InputError(
            "That is no text: it holds NUL bytes. Give a launcher, a command or a log."
        )
    try:
        if form := form_by_name(origin.file):
            return _read(form, text, origin)
        blocks = code_blocks(text)
        for part in blocks or [text]:
            form = next((form for form, sign in _FILE_SIGNS if re.search(sign, part, re.M)), None)
            if form and (calls := _read(form, textwrap.dedent(part), origin)):
                return calls
            if form and not blocks and form != "preset":
                return []
        signs = (shell for shell, sign in _PASTE_SIGNS if re.search(sign, text, re.M))
        shell: Shell = next(signs, "sh")
        return _read(shell, as_script(text, shell), origin)
    except RecursionError:
        raise InputError("The launcher is nested too deeply. Paste the command alone.") from None


def form_by_name(file: Path | None) -> Form | None:
    """A YAML file's form is told by its keys."""
    return _BY_SUFFIX.get(file.suffix.lower()) if file else None


def _read(form: Form, text: str, origin: Origin) -> list[Call]:
    scope = Scope(origin)
    try:
        _READERS[form](text, scope)
    except YamlError as cause:
        raise InputError(
            f"The text looks like a {form} file, but {cause}. Mend it, or paste the command alone."
        ) from None
    if scope.first_stray and not scope.calls and PROGRAM.search(text):
        line, flag = scope.first_stray
        raise InputError(
            printable(f"Line {line} starts with {flag}, but the command has ended before it, so ")
            + "the engine gets no flags. In the line above it, no space may follow the \\, ^ or `."
        )
    shell = form if form in ("cmd", "powershell") else None
    return [replace(call, shell=shell) for call in scope.calls]
