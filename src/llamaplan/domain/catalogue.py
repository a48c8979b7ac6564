"""The catalogue, as `llamaplan models` lists it."""

from dataclasses import dataclass
from pathlib import Path

from llamaplan.domain.model import DraftFile
from llamaplan.domain.warnings import CodedWarning


@dataclass(frozen=True, slots=True)
class PublishedQuant:
    quant: str
    size_bytes: int  # of all its shards, as the repo listed them
    repo: str


@dataclass(frozen=True, slots=True)
class FirstBuild:
    family: str
    number: int | None
    month: str


@dataclass(frozen=True, slots=True)
class ListedModel:
    name: str
    architecture: str
    parameters: int  # of the language model, so without any encoder for images or sound
    active_parameters: int  # with the embeddings, but no other table, and a looped block once
    context_length: int
    default_quant: str
    quants: tuple[PublishedQuant, ...]  # smallest first
    mtp_blocks: int
    drafts: tuple[DraftFile, ...]
    first_builds: tuple[FirstBuild, ...]  # of each engine that is known to load it
    aliases: tuple[str, ...]
    path: Path | None  # of an entry of the user's own


@dataclass(frozen=True, slots=True)
class Catalogue:
    models: tuple[ListedModel, ...]
    warnings: tuple[CodedWarning, ...] = ()
