"""Text as people save and paste it, made plain in one place."""

import codecs
import re
from pathlib import Path

from llamaplan.domain import InputError

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]|\x1b\][^\x07\x1b]{0,400}(?:\x07|\x1b\\)")
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_TYPOGRAPHY = str.maketrans(
    {"“": '"', "”": '"', "„": '"', "‘": "'", "’": "'", "\u00a0": " ", "\u202f": " "}
    | dict.fromkeys("\u200b\ufeff", "")
)


def decode(data: bytes) -> str:
    """Bytes in UTF-8, UTF-16, UTF-32 or a Windows code page, as text."""
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return data.decode(encoding, errors="replace")
    head = data[:400]
    for zeros, encoding in ((head[1::2], "utf-16-le"), (head[0::2], "utf-16-be")):
        if zeros.count(0) > 0.6 * len(zeros):
            return data.decode(encoding, errors="replace")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def plain(text: str) -> str:
    """Without colour codes, smart quotes, odd spaces and Windows line ends."""
    text = _TERMINAL_CODES.sub("", text).translate(_TYPOGRAPHY)
    return re.sub(r"\r+\n?", "\n", text)


def read_text(path: Path, *, what: str, limit_bytes: int) -> str:
    """A file that a user saved, decoded. `what` names it in messages: "machine file"."""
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
    return decode(data)


def printable(text: str) -> str:
    """One line that cannot steer a terminal, for names that come from files."""
    return _CONTROL_CHARACTERS.sub("\ufffd", text)
