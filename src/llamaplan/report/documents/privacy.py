"""A result without folders, user names and keys, fit to be posted."""

import getpass
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from llamaplan.dialects.passthrough import (
    FILE_FLAGS,
    HIDDEN,
    TEXT_FLAGS,
    hide_secrets,
    is_secret_variable,
    precedes_secret,
    secrets_in,
)
from llamaplan.domain import CodedWarning

T = TypeVar("T")
_PATH_START = r"(?:~[\w.-]*[/\\]|\.{1,2}[/\\]|[A-Za-z]:[/\\]|\\\\|/)"
# On Windows a user's name may hold spaces; the separator after it tells where it ends.
_HOME = re.compile(
    r"(?i:[A-Z]:[/\\]+Users[/\\]+(?:[^/\\:]{1,64}(?=[/\\])|[^/\\\s]+))|/(?:home|Users)/[^/\s]+"
)
_FOLDERS = re.compile(
    rf"(?:(?<![\w/\\.:<~)\]-])|(?<=:)(?!//)){_PATH_START}(?:[^\s/\\:,]+[/\\])*(?=\w)"
)
# Accounts that name no person, and whose names are words of the report itself.
_COMMON_NAMES = {"root", "user", "admin", "llama", "llamaplan", "server", "model", "agent", "cpp"}
_SHORTEST_KEY = 4  # a shorter one would be found in any text; it is hidden after its flag alone


class Redactor:
    def __init__(self, result: object) -> None:
        keys = {v for name, v in os.environ.items() if is_secret_variable(name) and len(v) >= 12}
        folders, users = set(), set()
        with suppress(KeyError, OSError, RuntimeError):  # a container's user may have no name
            folders.add(str(Path.home()))
            users.add(getpass.getuser())
        for name, value in _fields(result):
            if name.endswith("command"):
                keys.update(secrets_in(value))
                folders.update(_split_path(word)[0] for word in value if _is_path(word))
            elif name.endswith("environment") and value:
                keys.update(text for variable, text in value if is_secret_variable(variable))
            elif isinstance(value, Path):
                folders.add(str(value.parent))
        users.update(_split_path(home)[1] for text in folders for home in _HOME.findall(text))
        self._keys = _longest_first({key for key in keys if len(key) >= _SHORTEST_KEY})
        # Known folders go as a whole, since no pattern can tell where one with spaces ends.
        self._folders = _longest_first({folder for folder in folders if " " in folder})
        self._users = _longest_first({user for user in users - _COMMON_NAMES if len(user) > 2})

    def redacted(self, value: T) -> T:
        """Every text inside it. Paths stay as they are, for finding the files."""
        redacted: T = self._walk("", value)
        return redacted

    def text(self, text: str, *, has_folders: bool = True) -> str:
        for key in self._keys:
            text = text.replace(key, HIDDEN)
        text = hide_secrets(text)
        for folder in self._folders:
            text = text.replace(folder, "~")
        text = _HOME.sub("~", text)
        text = _FOLDERS.sub("", text) if has_folders else text
        for user in self._users:
            text = re.sub(rf"(?<![^\W_]){re.escape(user)}(?![^\W_])", "USER", text)
        return text

    def _walk(self, name: str, value: Any) -> Any:
        if name.endswith("command"):
            return tuple(map(self._word, ("", *value), value))
        if name.endswith("environment") and value:
            return tuple((k, HIDDEN if is_secret_variable(k) else self.text(v)) for k, v in value)
        if isinstance(value, CodedWarning):
            return CodedWarning.of(value.code, self.text(value))
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, tuple):
            return tuple(self._walk("", item) for item in value)
        if is_dataclass(value) and not isinstance(value, type):
            parts = {f.name: self._walk(f.name, getattr(value, f.name)) for f in fields(value)}
            return replace(value, **parts)
        return value

    def _word(self, previous: str, word: str) -> str:
        if precedes_secret(previous):
            return HIDDEN
        if previous == "-ot" or re.fullmatch(r"--?[A-Za-z][\w-]*", word):
            return word
        if previous in TEXT_FLAGS:
            return self.text(word, has_folders=False)
        if _is_path(word) or (previous in FILE_FLAGS and not re.search(",|://", word)):
            word = _split_path(_HOME.sub("~", word))[1]
        return self.text(word)


def _fields(value: object) -> Iterator[tuple[str, Any]]:
    if isinstance(value, tuple):
        for item in value:
            yield from _fields(item)
    elif is_dataclass(value):
        for field in fields(value):
            yield field.name, getattr(value, field.name)
            yield from _fields(getattr(value, field.name))


def _is_path(word: str) -> bool:
    """One path, rather than a list of them or an address."""
    is_file = word.lower().endswith(".gguf") and not word.startswith("-")
    return bool(is_file or re.match(_PATH_START, word)) and not re.search(r",/|://", word)


def _split_path(path: str) -> tuple[str, str]:
    """By the rules of the system that the path looks to be from."""
    separators = "/\\" if re.match(r"[A-Za-z]:|[~.]{0,2}\\", path) else "/"
    path = path.rstrip(separators)
    cut = max(map(path.rfind, separators))
    return path[: max(cut, 0)], path[cut + 1 :]


def _longest_first(texts: set[str]) -> list[str]:
    return sorted(texts, key=len, reverse=True)
