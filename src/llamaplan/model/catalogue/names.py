"""Finding an entry by a name as people write it: its own, a file's, or Ollama's."""

import difflib
import re
from functools import lru_cache

from llamaplan.basics.text import printable
from llamaplan.domain import InputError
from llamaplan.model.catalogue.entries import (
    CatalogueEntry,
    all_entries,
    own_entry,
    own_names,
    user_entries,
    user_files,
)
from llamaplan.model.gguf.file_names import plain_stem
from llamaplan.model.quants.names import split_off_quant

_NOISE_WORDS = re.compile(r"(?<![a-z0-9])(instruct|it|chat|gguf|hf|meta|i1|v0\.1)(?![a-z0-9])")
_OLLAMA_TAG = re.compile(r"(e?[0-9][0-9.x]*[bt]|scout|maverick)(-|$)", re.IGNORECASE)
_MOST_HINTS = 6


def find_entry(typed: str) -> CatalogueEntry:
    if path := user_files().get(typed):
        return user_entries(path)[0]
    if typed in own_names():  # without reading every other file
        return own_entry(typed)
    index = _index(tuple(all_entries()))
    # Some publishers put the maker before the name: Qwen_Qwen3-32B.
    for key in (name_key(typed), name_key(typed.partition("_")[2])):
        if key and (entry := index.get(key) or _only(_begun_with(key, index))):
            return entry
    key = name_key(typed)
    close = _begun_with(key, index) or [index[k] for k in difflib.get_close_matches(key, index)]
    names = list(dict.fromkeys(entry.name for entry in close))[:_MOST_HINTS]
    hint = f"Did you mean {' or '.join(names)}? " if names else ""
    raise InputError(
        f"'{printable(typed)}' is neither a file nor a model of the catalogue. {hint}`llamaplan "
        "models` lists it. Any other model works as a GGUF file or as owner/repo:QUANT on Hugging "
        "Face."
    )


def entry_or_none(typed: str) -> CatalogueEntry | None:
    try:
        return find_entry(typed)
    except InputError:
        return None


def name_and_quant(name: str, tag: str | None) -> tuple[str, str | None]:
    """Of `NAME:QUANT`, of a file's name, or of Ollama's `qwen3:30b-a3b-q8_0`."""
    if tag and tag.lower() == "latest":
        raise InputError(
            f"Ollama's ':latest' does not say which size of {printable(name)} is meant. Give the "
            "size in its place, or a name from `llamaplan models`."
        )
    if tag and _OLLAMA_TAG.match(tag):
        return split_off_quant(f"{name}-{tag}")
    if name in own_names() or name in user_files():
        return name, tag
    name, quant = split_off_quant(plain_stem(name))
    return name, tag or quant


def name_key(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", _NOISE_WORDS.sub("", name.lower()))


@lru_cache(maxsize=4)
def _index(entries: tuple[CatalogueEntry, ...]) -> dict[str, CatalogueEntry]:
    """The later of each kind of name outranks the earlier."""
    names = [(name, entry) for entry in reversed(entries) for name in entry.repo_names]
    names += [(entry.shape, entry) for entry in entries if not entry.parent]
    names += [(alias, entry) for entry in entries for alias in entry.aliases]
    names += [(entry.name, entry) for entry in entries]
    return {name_key(name): entry for name, entry in names}


def _begun_with(key: str, index: dict[str, CatalogueEntry]) -> list[CatalogueEntry]:
    """A name may stop early, at the end of a word: qwen3-coder-480b."""
    return [
        entry
        for entry in sorted(set(index.values()), key=lambda entry: entry.name)
        if any(key == name_key(entry.name[: dash.start()]) for dash in re.finditer("-", entry.name))
    ]


def _only(entries: list[CatalogueEntry]) -> CatalogueEntry | None:
    """The one that the others are variants of."""
    if len({entry.shape for entry in entries}) != 1:
        return None
    own = [entry for entry in entries if not entry.parent]
    plainest = [entry for entry in entries if all(e.name.startswith(entry.name) for e in entries)]
    return next(iter(own or plainest), None)
