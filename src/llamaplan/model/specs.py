"""What the text that names a model refers to."""

import os
import re
from pathlib import Path
from typing import Literal, NamedTuple

from llamaplan.basics.text import plain, printable
from llamaplan.domain import InputError
from llamaplan.model.catalogue.names import entry_or_none, name_and_quant
from llamaplan.model.quants.names import quant_in_name

_HUB_PREFIX = re.compile(r"^(?:hf://|(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co/)")
_REPO = re.compile(r"[A-Za-z0-9][\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)
_MAX_SPEC_CHARACTERS = 4096


class Spec(NamedTuple):
    kind: Literal["path", "hub", "catalogue", "file name"]  # the last: of no file, but of an entry
    place: str
    quant: str | None


def parse_spec(spec: str | Path) -> Spec:
    """What exists on disk wins, so any file's name works, colons and all."""
    if path := _existing(str(spec)):
        return Spec("path", path, None)
    text = plain(str(spec)).strip().strip("\"'")
    if not text or len(text) > _MAX_SPEC_CHARACTERS:
        raise InputError(
            "The model's name is empty or far too long. Give a GGUF file, owner/repo:QUANT or a "
            "catalogue name such as qwen3-30b-a3b:Q4_K_M."
        )
    if path := _existing(text):
        return Spec("path", path, None)
    match = re.fullmatch(r"(.+):([^:/\\]*)", text, re.DOTALL)
    place, quant = (match[1].strip(), match[2].strip() or None) if match else (text, None)
    if path := _existing(place):
        return Spec("path", path, quant)
    if _HUB_PREFIX.match(place):
        return _hub_address(_HUB_PREFIX.sub("", place), quant)
    is_file_name = place.lower().endswith((".gguf", ".json"))
    if not isinstance(spec, Path) and not is_file_name and _REPO.fullmatch(place):
        return Spec("hub", place, quant)
    if not isinstance(spec, Path) and not re.search(r"[/\\]", place) and not os.path.lexists(place):
        name, quant = name_and_quant(place, quant)
        if not is_file_name:
            return Spec("catalogue", name, quant)
        if quant and entry_or_none(name):
            return Spec("file name", name, quant)
    what = "is a link to a file that is gone" if os.path.lexists(place) else "does not exist"
    raise InputError(f"{printable(place)} {what}. Check the path, or download the model again.")


def _hub_address(address: str, quant: str | None) -> Spec:
    """A pasted link to a repo, or to one of its files."""
    parts = address.partition("?")[0].split("/")
    repo = "/".join(parts[:2])
    if not _REPO.fullmatch(repo):
        raise InputError(f"'{printable(address)}' names no repo. Write it as owner/repo:QUANT.")
    return Spec("hub", repo, quant or quant_in_name("/".join(parts[2:])))


def _existing(text: str) -> str | None:
    try:
        path = Path(text).expanduser()
        return str(path.absolute()) if text and path.exists() else None
    except (OSError, RuntimeError):  # a name too long for the system; an unknown ~user
        return None
