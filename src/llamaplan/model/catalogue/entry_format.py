"""What a catalogue entry's file may hold. docs/models.md explains the keys."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from llamaplan.model.catalogue.tensor_lists import BLOCK_RANGES
from llamaplan.model.limits import MAX_TENSOR_ELEMENTS, MAX_VOCAB_SIZE
from llamaplan.model.quants.quantize import MlaForm
from llamaplan.model.quants.tensor_types import find_type

ENTRY_VERSION = 1
NAME = r"^[a-z0-9][a-z0-9._-]{0,95}$"


def _known_type(name: str) -> str:
    if not find_type(name):
        raise ValueError("this is no tensor type that llamaplan knows")
    return name


_Size = Annotated[int, Field(gt=0, lt=2**50, strict=True)]
_Dimensions = Annotated[
    list[Annotated[int, Field(gt=0, le=MAX_TENSOR_ELEMENTS, strict=True)]],
    Field(min_length=1, max_length=4),
]
_EntryName = Annotated[str, Field(pattern=NAME)]
_Repo = Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w.-]*/[\w.-]+$")]
_Path = Annotated[str, Field(pattern=r"^[^-\x00-\x1f][^\x00-\x1f]*$")]
_Quant = Annotated[str, Field(pattern=r"^[^\x00-\x1f:/\\]+$")]
_Type = Annotated[str, AfterValidator(_known_type)]
_NUMBER = r"([1-9][0-9]{0,14}(\.[0-9]{1,9})?|0\.0?[1-9][0-9]{0,8})"
_SizeText = Annotated[str, Field(pattern=rf"^{_NUMBER} (bytes|GB|MiB|GiB)$")]
_Scalar = bool | int | float | str
_Trait = Literal[
    "fused_gate_up",
    "fused_qkv",
    "gate_per_value",
    "mtp_without_tables",
    "qk_norm",
    "qkv_bias",
    "rope_freqs",
    "tied_embeddings",
    "value_is_key",
]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelled key would pass unnoticed


class _ReleaseSection(_Section):
    source_repo: _Repo | None = None
    aliases: list[str] = []
    traits: list[_Trait] = []


class _RelativeSection(_ReleaseSection):
    default_quant: _Quant | None = None
    context_length: _Size | None = None


class _RepoSection(_Section):
    name: _Repo
    release: _EntryName | None = None
    listed: str = ""
    files: dict[_Quant, tuple[_Size | _SizeText] | tuple[_Size | _SizeText, _Path]]


class _DraftSection(_Section):
    kind: Literal["mtp", "dflash", "dspark", "eagle3"]
    release: _EntryName | None = None
    repo: _Repo
    path: _Path
    size_bytes: _Size


class _FileSection(_Section):
    quant: _Quant
    release: str | None = None
    publisher: str = ""
    source: str = ""
    tensor_size: _SizeText | None = None
    file_size: _SizeText | None = None
    traits: list[_Trait] = []
    layout: MlaForm = "mainline"
    type_counts: dict[_Type, _Size] = {}
    recipe: list[tuple[re.Pattern[str], _Type]] = []


class _Entry(_ReleaseSection):
    version: Literal[1]
    shape: str = ""
    sources: list[str] = []
    architecture: str
    vocab_size: Annotated[int, Field(gt=0, le=MAX_VOCAB_SIZE, strict=True)]
    default_quant: _Quant
    metadata: dict[str, _Scalar | list[_Scalar]]
    tensors: dict[str, _Dimensions] = {}
    blocks: dict[Annotated[str, Field(pattern=BLOCK_RANGES)], dict[str, _Dimensions]] = {}
    kept_types: dict[str, _Type] = {}
    relatives: dict[_EntryName, _RelativeSection] = {}
    repos: list[_RepoSection] = []
    drafts: list[_DraftSection] = []
    files: list[_FileSection] = []


def check_table(table: Mapping[str, Any]) -> None:
    """Raises a ValueError that names the first fault."""
    if isinstance(version := table.get("version"), int) and version > ENTRY_VERSION:
        raise ValueError(f"its version is not {ENTRY_VERSION}, so it needs a newer llamaplan")
    try:
        entry = _Entry.model_validate(table)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    if any(not (file.tensor_size or file.file_size) for file in entry.files):
        raise ValueError("one of its files has no tensor_size or file_size")
    releases = {row.release for row in entry.repos} | {row.release for row in entry.drafts}
    if strays := releases - {None, *entry.relatives}:
        raise ValueError(f"the release {strays.pop()} is not among its relatives")
