"""A machine's system, its shell and the RAM that is kept for them, as people write these."""

import re
from typing import TypeVar

from llamaplan.domain import InputError, Shell, System
from llamaplan.machine.text.phrase import Phrase

Name = TypeVar("Name", System, Shell)
_SYSTEMS: dict[System, str] = {
    "linux": "linux|ubuntu|debian|fedora|arch",
    "windows": r"win(dows)? ?(1[01]|32|64)?",
    "macos": "mac ?(os)?|os ?x|darwin",
}
_SHELLS: dict[Shell, str] = {
    "sh": "(ba|z|da)?sh|posix",
    "powershell": r"(powershell|pwsh)(\.exe)?",
    "cmd": r"cmd(\.exe)?",
}


def parse_system(text: str) -> System:
    return _named(text, _SYSTEMS, "system")


def parse_shell(text: str) -> Shell:
    return _named(text, _SHELLS, "shell")


def _named(text: str, spellings: dict[Name, str], what: str) -> Name:
    typed = Phrase(text).typed
    for name, pattern in spellings.items():
        if re.fullmatch(pattern, typed, re.IGNORECASE):
            return name
    raise InputError(
        f"'{typed}' is not a {what} that is known here. Choose {', '.join(spellings)}."
    )


def parse_margin_mib(text: str) -> float:
    """A bare number is refused: --ram counts GB, and --margin MiB."""
    phrase = Phrase(text)
    found = re.fullmatch(r"(?i)0+|(\d*\.?\d+) ?([mg])(?:i?b)?", phrase.rest)
    if not found or phrase.typed.startswith("-"):
        raise InputError(f"'{phrase.typed}' is not a size of RAM. Write it as 4GB, 512MB or 0.")
    return float(found[1] or 0) * (1024 if found[2] in ("g", "G") else 1)
