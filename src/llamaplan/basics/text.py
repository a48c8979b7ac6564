"""Text as people save and paste it, made plain in one place."""

import codecs
import json
import re
from pathlib import Path, PurePosixPath, PureWindowsPath

from llamaplan.domain import InputError

_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]|\x1b\][^\x07\x1b]{0,400}(?:\x07|\x1b\\)")
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_TYPOGRAPHY = str.maketrans(
    {"“": '"', "”": '"', "„": '"', "‘": "'", "’": "'", "\u00a0": " ", "\u202f": " "}
    | dict.fromkeys("\u200b\ufeff", "")
)


def decode(data: bytes) -> str:
    """Bytes in UTF-8, UTF-16, UTF-32 or Windows-1252, as text.

    The standard library goes by the first four bytes alone. A statistical detector would not do:
    it takes logs with colour codes, and short files, for other encodings without a word.
    """
    return data.decode(json.detect_encoding(data), errors="as-windows-1252")


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    """Up to the end of the line, for what is not Unicode."""
    assert isinstance(error, UnicodeDecodeError)
    end = error.object.find(b"\n", error.end) if error.encoding == "utf-8" else error.end
    rest = error.object[error.start : None if end < 0 else end]
    return rest.decode("cp1252", errors="replace"), error.start + len(rest)


codecs.register_error("as-windows-1252", _as_windows_1252)


def plain(text: str) -> str:
    """Without colour codes, smart quotes, odd spaces and Windows line ends."""
    text = _TERMINAL_CODES.sub("", text).translate(_TYPOGRAPHY)
    return re.sub(r"\r+\n?", "\n", text)


def read_text(path: Path, *, what: str, limit_bytes: int) -> str:
    """A file that a user saved, decoded. `what` names it in messages: "machine file"."""
    return decode(read_bytes(path, what=what, limit_bytes=limit_bytes))


def read_bytes(path: Path, *, what: str, limit_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit_bytes + 1)
    except OSError as error:
        raise InputError(
            f"Cannot read the {what} {path}: {error.strerror}. Check the path."
        ) from error
    if len(data) > limit_bytes:
        raise InputError(
            f"{path} is larger than {limit_bytes / 2**20:g} MiB, the limit for a {what}. "
            "Check that it is the right file, or cut it down."
        )
    return data


def printable(text: str) -> str:
    """One line that cannot steer a terminal, for names that come from files."""
    return _CONTROL_CHARACTERS.sub("\ufffd", text)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def last_name(path: str) -> str:
    """A path's file name, whichever system's slashes it has."""
    return PureWindowsPath(path).name


def is_full_path(text: str) -> bool:
    """On any system, since a launcher may be another machine's."""
    return PurePosixPath(text).is_absolute() or PureWindowsPath(text).is_absolute()
