"""A catalogue entry's text, made from a GGUF, a config.json or a Hub repo."""

import re
from collections.abc import Mapping
from dataclasses import asdict
from datetime import date
from pathlib import Path
from typing import Any

import tomli_w

from llamaplan.basics.text import printable
from llamaplan.domain import InputError, Model
from llamaplan.model.architectures.blueprint import Blueprint
from llamaplan.model.architectures.hf_config import config_blueprint
from llamaplan.model.catalogue.entry_format import ENTRY_VERSION
from llamaplan.model.catalogue.tensor_lists import recipe_of, shape_sections, unquantized_parts
from llamaplan.model.gguf.file_names import plain_stem
from llamaplan.model.hub.models import published_files
from llamaplan.model.hub.repo import HubRepo
from llamaplan.model.limits import MAX_BLOCKS
from llamaplan.model.loading import load_model
from llamaplan.model.local import config_text
from llamaplan.model.metadata import Metadata
from llamaplan.model.quants.names import split_off_quant
from llamaplan.model.specs import parse_spec

# tomli_w gives each number a line of its own.
_LONG_ARRAY = re.compile(r"\[\n((?: +(?:-?[0-9][0-9.e+-]*|true|false|\"[^\n]*\"),\n)+) *\]")


def make_entry(spec: str | Path) -> tuple[str, str]:
    """A name for it, and its text."""
    kind, place, _ = parse_spec(spec)
    if kind not in ("path", "hub"):
        raise InputError(
            f"'{printable(str(spec))}' is no file and no repo. An entry is made from a GGUF, a "
            "config.json, or owner/repo on Hugging Face."
        )
    model = load_model(spec)
    if model.type_source == "header":
        table = _from_header(model)
    else:
        text = HubRepo(place).config_text() if kind == "hub" else config_text(Path(place))
        table = entry_table(config_blueprint(text, printable(place)), model.quant)
    if kind == "hub":
        table |= _from_repo(place, model)
    is_gguf_file = kind == "path" and place.lower().endswith(".gguf")
    title = plain_stem(Path(place).name) if kind == "hub" or is_gguf_file else model.name
    return _name_from(title), entry_text(table)


def entry_table(plan: Blueprint, default_quant: str) -> dict[str, Any]:
    return {
        "version": ENTRY_VERSION,
        "architecture": plan.architecture,
        "vocab_size": plan.vocab_size,
        **({"traits": sorted(plan.traits)} if plan.traits else {}),
        "default_quant": default_quant,
        "metadata": dict(plan.metadata.values),
    }


def entry_text(table: Mapping[str, Any]) -> str:
    def on_one_line(match: re.Match[str]) -> str:
        items = [line.strip().removesuffix(",") for line in match[1].split("\n")[:-1]]
        return match[0] if "://" in match[1] else f"[{', '.join(items)}]"

    return _LONG_ARRAY.sub(on_one_line, tomli_w.dumps(table))


def _from_header(model: Model) -> dict[str, Any]:
    names = {tensor.name for tensor in model.tensors}
    # Longer arrays are tables for the vocabulary, which change no size.
    values = {k: v for k, v in model.metadata.items() if not _is_long(v)}
    plan = Blueprint(
        model.architecture,
        Metadata(values, model.name),
        model.vocab_size,
        frozenset(() if "output.weight" in names else ["tied_embeddings"]),
        {tensor.name: tensor.shape for tensor in model.tensors},
    )
    matrices = [tensor for tensor in model.tensors if tensor.name not in plan.kept_types]
    if not matrices:
        raise plan.metadata.fault("has no matrices")
    file = {
        "quant": model.quant,
        "tensor_size": f"{model.size_bytes} bytes",
        "recipe": recipe_of(matrices),
    }
    kept = unquantized_parts(model.tensors, plan.kept_types)
    sections = shape_sections(model.tensors) | ({"kept_types": kept} if kept else {})
    return entry_table(plan, model.quant) | sections | {"files": [file]}


def _is_long(value: object) -> bool:
    return isinstance(value, tuple) and len(value) > MAX_BLOCKS


def _from_repo(repo: str, model: Model) -> dict[str, Any]:
    table: dict[str, Any] = {"sources": [f"https://huggingface.co/{repo}"]}
    if not (files := published_files(repo)):
        return table | {"source_repo": repo}
    table["repos"] = [{"name": repo, "listed": date.today().isoformat(), "files": files}]
    return table | ({"drafts": list(map(asdict, model.drafts))} if model.drafts else {})


def _name_from(title: str) -> str:
    name = re.sub(r"(?i)([-_.](gguf|instruct|it))+$", "", split_off_quant(title)[0])
    return re.sub(r"[^a-z0-9._]+", "-", name.lower()).strip("-._")[:96]
