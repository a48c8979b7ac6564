"""The catalogue's entries: the data files that ship, and those in the user's own folder."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from llamaplan.basics.files import data_folder
from llamaplan.basics.text import printable, read_text
from llamaplan.domain import DraftFile, InputError
from llamaplan.model.architectures.blueprint import Blueprint
from llamaplan.model.catalogue.tensor_lists import listed_shapes, listed_types
from llamaplan.model.gguf.file_names import shares_tag
from llamaplan.model.limits import MAX_ENTRY_BYTES
from llamaplan.model.metadata import Metadata
from llamaplan.model.quants.quantize import FileFacts, quantized_model
from llamaplan.model.tables import DATA_FOLDER, read_table

MTP_SUFFIX = "-mtp"  # of a relative that is the same model with its MTP block
HEADER_BYTES_PER_TOKEN = 42  # a header is nearly all vocabulary and merges
_UNIT_BYTES = {"bytes": 1, "GB": 10**9, "MiB": 2**20, "GiB": 2**30}


@dataclass(frozen=True, slots=True)
class Download:
    quant: str
    size_bytes: int  # of all its shards
    repo: str
    path: str | None  # of the first
    rounding_bytes: int  # by which its listing may be off
    repo_paths: tuple[str, ...]  # of all that the repo is known to hold

    @property
    def shares_tag(self) -> bool:
        return self.path is not None and shares_tag(self.quant, self.path, self.repo_paths)


@dataclass(frozen=True, eq=False)
class CatalogueEntry:
    name: str
    shape: str  # the name shared by all models with these tensor shapes
    plan: Blueprint
    default_quant: str
    files: tuple[FileFacts, ...]  # those of which more is known than a size
    downloads: Mapping[str, Download]  # by quant, smallest first
    drafts: tuple[DraftFile, ...] = ()
    aliases: tuple[str, ...] = ()
    repo_names: tuple[str, ...] = ()  # which lead to it where no name or alias does
    parent: "CatalogueEntry | None" = None  # of a relative: the entry whose shapes it borrows
    path: Path | None = None  # of one of the user's own

    @property
    def adds_mtp_block(self) -> bool:
        """To `plan` and `files`, which are those of the plain release."""
        return self.parent is not None and self.name.endswith(MTP_SUFFIX)


@cache
def own_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in (DATA_FOLDER / "models").glob("*.toml")))


def own_entry(name: str) -> CatalogueEntry:
    return _shipped(name)[0]


def user_folder() -> Path:
    return data_folder() / "models"


def user_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(user_folder().glob("*.toml"))}


def all_entries() -> list[CatalogueEntry]:
    """With their relatives. The user's own replace shipped ones, and a faulty one is left out."""
    entries = {entry.name: entry for name in own_names() for entry in _shipped(name)}
    for path in user_files().values():
        with suppress(InputError):
            entries |= {entry.name: entry for entry in user_entries(path)}
    return list(entries.values())


def user_faults() -> Iterator[InputError]:
    for path in user_files().values():
        try:
            user_entries(path)
        except InputError as error:
            yield error


def user_entries(path: Path) -> tuple[CatalogueEntry, ...]:
    return entries_in(read_text(path, what="catalogue entry", limit_bytes=MAX_ENTRY_BYTES), path)


@lru_cache(maxsize=256)
def entries_in(text: str, path: Path) -> tuple[CatalogueEntry, ...]:
    """Checked, since a person may have edited the text."""
    from llamaplan.model.catalogue.entry_format import check_table  # pydantic is slow to import

    try:
        table = tomllib.loads(text)
        check_table(table)
        entries = _entries(path.stem, table)
        plan = entries[0].plan
        if "token_embd.weight" not in plan.shapes:
            raise ValueError("it lists no token_embd.weight")
        quantized_model(plan, FileFacts("F32"), name=path.stem, spec="")  # checks the metadata
    except (ValueError, RecursionError, InputError) as error:
        cause = str(error).partition(". Check that")[0][:200]
        raise InputError(
            printable(
                f"The catalogue entry {path} cannot be read: {cause}. Correct or delete it, or "
                "make it again with `llamaplan models add`."
            )
        ) from error
    return tuple(replace(entry, path=path) for entry in entries)


@cache
def _shipped(name: str) -> tuple[CatalogueEntry, ...]:
    return _entries(name, read_table(f"models/{name}.toml"))


def _entries(name: str, table: Mapping[str, Any]) -> tuple[CatalogueEntry, ...]:
    values = {k: tuple(v) if isinstance(v, list) else v for k, v in table["metadata"].items()}
    shapes = listed_shapes(table)
    plan = Blueprint(
        table["architecture"],
        Metadata(values, name),
        table["vocab_size"],
        frozenset(table.get("traits", ())),
        shapes,
        listed_types(table, shapes or ()),
    )
    own = _release(name, table, plan, None)
    relatives = (_release(other, table, plan, own) for other in table.get("relatives", ()))
    return own, *relatives


def _release(
    name: str, table: Mapping[str, Any], plan: Blueprint, parent: CatalogueEntry | None
) -> CatalogueEntry:
    """A relative is other weights in the same shapes, so it has only its own downloads."""
    release, own = (name, table["relatives"][name]) if parent else (None, table)
    if parent:
        context = {key: own[key] for key in ("context_length",) if key in own}
        metadata = Metadata({**plan.metadata.values, **context}, name)
        plan = replace(plan, metadata=metadata, traits=plan.traits | set(own.get("traits", ())))
    repos, drafts = (
        [row for row in table.get(section, ()) if row.get("release") == release]
        for section in ("repos", "drafts")
    )
    repo_names = [*own.get("source_repo", "").split(), *(repo["name"] for repo in repos)]
    return CatalogueEntry(
        name=name,
        shape=table.get("shape", parent.name if parent else name),
        plan=plan,
        default_quant=own.get("default_quant", table["default_quant"]),
        files=_files(table, release),
        downloads=_downloads(repos, [draft["path"] for draft in drafts]),
        drafts=tuple(DraftFile(d["kind"], d["repo"], d["path"], d["size_bytes"]) for d in drafts),
        aliases=tuple(own.get("aliases", ())),
        repo_names=tuple(repo.rpartition("/")[2] for repo in repo_names),
        parent=parent,
    )


def _downloads(repos: list[Mapping[str, Any]], side_paths: list[str]) -> dict[str, Download]:
    """Of two repos with one quant, the first."""
    found: dict[str, Download] = {}
    for repo in repos:
        paths = (*(path for file in repo["files"].values() for path in file[1:]), *side_paths)
        for quant, (size, *path) in repo["files"].items():
            size_bytes, rounding_bytes = _stated_bytes(size)
            first = path[0] if path else None
            download = Download(quant, size_bytes, repo["name"], first, rounding_bytes, paths)
            found.setdefault(quant, download)
    return dict(sorted(found.items(), key=lambda item: item[1].size_bytes))


def _files(table: Mapping[str, Any], release: str | None) -> tuple[FileFacts, ...]:
    """Those of this release first, then the entry's own, then other releases'."""
    files = sorted(
        table.get("files", ()), key=lambda file: (file.get("release") != release, "release" in file)
    )
    return tuple(_file_facts(file, table["vocab_size"]) for file in files)


def _file_facts(file: Mapping[str, Any], vocab_size: int) -> FileFacts:
    size_bytes, _ = _stated_bytes(file.get("tensor_size") or file["file_size"])
    header_bytes = HEADER_BYTES_PER_TOKEN * vocab_size if "file_size" in file else 0
    return FileFacts(
        quant=file["quant"],
        size_bytes=size_bytes - header_bytes,
        type_counts=file.get("type_counts"),
        recipe=file.get("recipe"),
        layout=file.get("layout", "mainline"),
        traits=frozenset(file.get("traits", ())),
    )


def _stated_bytes(size: int | str) -> tuple[int, int]:
    """And half of its last digit."""
    number, _, unit = str(size).partition(" ")
    unit_bytes, decimals = _UNIT_BYTES[unit or "bytes"], len(number.partition(".")[2])
    return round(float(number) * unit_bytes), unit_bytes // (2 * 10**decimals)
