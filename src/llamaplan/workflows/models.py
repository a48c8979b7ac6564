"""Listing the catalogue, and adding to it."""

import re
from contextlib import suppress
from pathlib import Path

from llamaplan.basics.files import write_atomically
from llamaplan.basics.text import printable
from llamaplan.dialects.support import first_builds
from llamaplan.domain import InputError, Warn
from llamaplan.domain.catalogue import Catalogue, FirstBuild, ListedModel, PublishedQuant
from llamaplan.model.catalogue.entries import (
    CatalogueEntry,
    all_entries,
    entries_in,
    user_faults,
    user_folder,
)
from llamaplan.model.catalogue.mtp import mtp_blueprint
from llamaplan.model.catalogue.names import find_entry, name_and_quant, name_key
from llamaplan.model.catalogue.weights import weight_counts


def models(text: str = "") -> Catalogue:
    """The models that are known by name. With `text`, those whose names, architecture or repos
    hold all its words, or else the one that it names."""
    words = [name_key(word) for word in text.split()]
    entries = [e for e in all_entries() if all(word in _searched_text(e) for word in words)]
    if not entries:
        name, _, tag = text.strip().partition(":")
        with suppress(InputError):
            entries = [find_entry(name_and_quant(name, tag or None)[0])]
    listed = sorted(map(_listed, entries), key=lambda model: model.name)
    return Catalogue(tuple(listed), tuple(Warn.ENTRY_LEFT_OUT(error=e) for e in user_faults()))


def add_model(
    source: str | Path,
    *,
    name: str | None = None,
    folder: str | Path | None = None,
    overwrite: bool = False,
) -> ListedModel:
    """Write a catalogue entry for a GGUF, a config.json or a Hub repo. Only headers are read.

    By default it goes to the user's own folder, where it is known by its name from then on.
    """
    from llamaplan.model.catalogue.entry_format import NAME  # these are slow to import
    from llamaplan.model.catalogue.making import make_entry

    own_name, text = make_entry(source)
    name = own_name if name is None else name.strip().lower()
    if not re.fullmatch(NAME, name):
        raise InputError(
            f"'{printable(name)}' is no name for an entry. Give --name one of up to 96 letters, "
            "digits, dots and dashes, such as my-model-30b."
        )
    path = (Path(folder).expanduser().absolute() if folder else user_folder()) / f"{name}.toml"
    if path.exists() and not overwrite:
        raise InputError(printable(f"{path} exists. Add --overwrite, or give another --name."))
    entry, *_ = entries_in(text, path)
    write_atomically(path, text)
    return _listed(entry)


def _searched_text(entry: CatalogueEntry) -> str:
    repos = dict.fromkeys(download.repo for download in entry.downloads.values())
    names = (entry.name, entry.plan.architecture, *entry.aliases, *entry.repo_names, *repos)
    return " ".join(map(name_key, names))


def _listed(entry: CatalogueEntry) -> ListedModel:
    plan = entry.plan
    metadata = (mtp_blueprint(plan) if entry.adds_mtp_block else plan).metadata
    firsts = first_builds(plan.architecture, metadata.values) or {}
    weights = weight_counts(entry)
    return ListedModel(
        name=entry.name,
        architecture=plan.architecture,
        parameters=weights.total,
        active_parameters=weights.active,
        context_length=metadata.count("context_length", limit=2**32),
        default_quant=entry.default_quant,
        quants=tuple(
            PublishedQuant(d.quant, d.size_bytes, d.repo) for d in entry.downloads.values()
        ),
        mtp_blocks=metadata.blocks - metadata.main_blocks,
        drafts=entry.drafts,
        first_builds=tuple(FirstBuild(f, c.first_build, c.first_month) for f, c in firsts.items()),
        aliases=entry.aliases,
        path=entry.path,
    )
