"""The catalogue's data files, and finding one by a name as people write it."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from llamaplan.basics.text import printable
from llamaplan.domain import InputError
from llamaplan.model.architectures.shapes import Blueprint
from llamaplan.model.metadata import Metadata
from llamaplan.model.quants.quantize import FileFacts
from llamaplan.model.tables import DATA_FOLDER, read_table

MTP_SUFFIX = "-mtp"  # of a relative that is the same model with its MTP block
_UNIT_BYTES = {"bytes": 1, "GB": 10**9, "GiB": 2**30}
_HEADER_BYTES_PER_TOKEN = 42  # a header is nearly all vocabulary and merges
_NOISE_WORDS = re.compile(r"(?<![a-z0-9])(instruct|it|chat|gguf|hf|meta|v0\.1)(?![a-z0-9])")


@dataclass(frozen=True, eq=False)
class CatalogueEntry:
    name: str
    shape: str  # the name shared by all models with these tensor shapes
    plan: Blueprint
    default_quant: str
    files: tuple[FileFacts, ...]
    downloads: Mapping[str, str]  # the repo that holds each quant
    shapes_from: str | None = None  # for a relative, the entry that it borrows from
    adds_mtp_block: bool = False  # to `plan` and `files`, which are those of the plain release


@cache
def own_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in (DATA_FOLDER / "models").glob("*.toml")))


@cache
def own_entry(name: str) -> CatalogueEntry:
    table = _table(name)
    values = {k: tuple(v) if isinstance(v, list) else v for k, v in table["metadata"].items()}
    vocab_size, traits = table["vocab_size"], frozenset(table.get("traits", ()))
    repos = table.get("downloads", {})
    return CatalogueEntry(
        name=name,
        shape=table["shape"],
        plan=Blueprint(table["architecture"], Metadata(values, name), vocab_size, traits),
        default_quant=table["default_quant"],
        files=_files(table, None),
        downloads={quant: repo for repo, quants in repos.items() for quant in quants.split()},
    )


def find_entry(typed: str) -> CatalogueEntry:
    if typed in own_names():  # without reading every other file
        return own_entry(typed)
    index, key = _index(), _key(typed)
    if key in index:
        return index[key]
    # A name may stop early, at the end of a word: qwen3-coder-480b.
    begun = {
        entry.name: entry
        for entry in index.values()
        if any(key == _key(entry.name[: dash.start()]) for dash in re.finditer("-", entry.name))
    }
    own = [entry for entry in begun.values() if not entry.shapes_from]
    if len({entry.shape for entry in begun.values()}) == 1 and len(own or begun) == 1:
        return own[0] if own else next(iter(begun.values()))
    close = list(begun) or [index[near].name for near in difflib.get_close_matches(key, index)]
    hint = (
        f"Did you mean {' or '.join(dict.fromkeys(close))}?"
        if close
        else f"The catalogue has: {', '.join(own_names())}."
    )
    raise InputError(
        f"'{printable(typed)}' is neither a file nor a model of the catalogue. {hint} "
        "Any other model works as a GGUF file or as owner/repo:QUANT on Hugging Face."
    )


def is_in_catalogue(name: str) -> bool:
    return _key(name) in _index()


def _table(name: str) -> dict[str, Any]:
    return read_table(f"models/{name}.toml")


@cache
def _index() -> dict[str, CatalogueEntry]:
    index = {}
    for entry in map(own_entry, own_names()):
        table = _table(entry.name)
        for name in (entry.name, entry.shape, table["source_repo"].split("/")[1]):
            index[_key(name)] = entry
        for name, differences in table.get("relatives", {}).items():
            index[_key(name)] = _relative(entry, name, differences)
    return index


def _relative(entry: CatalogueEntry, name: str, differences: Mapping[str, Any]) -> CatalogueEntry:
    """Other weights in the same shapes, so never the entry's own downloads."""
    values = dict(entry.plan.metadata.values)
    values["context_length"] = differences.get("context_length", values["context_length"])
    first_repo = next(iter(entry.downloads.values()), None)
    usual = [quant for quant, repo in entry.downloads.items() if repo == first_repo]
    usual = differences.get("quants", "").split() or usual
    return replace(
        entry,
        name=name,
        plan=replace(entry.plan, metadata=Metadata(values, name)),
        downloads=dict.fromkeys(usual, differences["repo"]) if "repo" in differences else {},
        files=_files(_table(entry.name), name),
        shapes_from=entry.name,
        adds_mtp_block=name.endswith(MTP_SUFFIX),
    )


def _files(table: Mapping[str, Any], release: str | None) -> tuple[FileFacts, ...]:
    """Those of this release first, then the entry's own, then other releases'."""
    files = sorted(
        table.get("files", ()), key=lambda file: (file.get("release") != release, "release" in file)
    )
    return tuple(_file_facts(file, table["vocab_size"]) for file in files)


def _file_facts(file: Mapping[str, Any], vocab_size: int) -> FileFacts:
    number, unit = (file.get("tensor_size") or file["file_size"]).split()
    header_bytes = _HEADER_BYTES_PER_TOKEN * vocab_size if "file_size" in file else 0
    return FileFacts(
        quant=file["quant"],
        size_bytes=round(float(number) * _UNIT_BYTES[unit]) - header_bytes,
        type_counts=file.get("type_counts"),
        recipe=file.get("recipe"),
        layout=file.get("layout", "mainline"),
        traits=frozenset(file.get("traits", ())),
    )


def _key(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", _NOISE_WORDS.sub("", name.lower()))
