"""A model from a transformers config.json, mapped as llama.cpp's converter maps it."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from llamaplan.basics.text import printable
from llamaplan.domain import InputError, Model, Warn
from llamaplan.model.architectures.blueprint import Blueprint
from llamaplan.model.architectures.config_rules import RULES, Config, Values, traits_in
from llamaplan.model.limits import MAX_BLOCKS, MAX_VOCAB_SIZE
from llamaplan.model.metadata import Metadata
from llamaplan.model.quants.names import DEFAULT_QUANT, resolve_quant, standard_quants
from llamaplan.model.quants.quantize import FileFacts, quantized_model
from llamaplan.model.tables import read_table

_NEVER_ZERO = ("attention.head_count_kv", "attention.key_length")
_SECTION_DEPTH = 2


def model_from_config(text: str, typed_quant: str | None, *, name: str, place: str) -> Model:
    plan = config_blueprint(text, printable(place))
    quant = resolve_quant(typed_quant or default_quant(plan), standard_quants(), name)
    model = quantized_model(plan, FileFacts(quant), name=name, spec=f"{place}:{quant}")
    if typed_quant:
        return model
    return replace(model, warnings=(Warn.DEFAULT_QUANT(quant=quant), *model.warnings))


def default_quant(plan: Blueprint) -> str:
    return "MXFP4_MOE" if plan.architecture == "gpt-oss" else DEFAULT_QUANT


def config_quants(text: str, place: str) -> list[str]:
    def size_bytes(quant: str) -> int:
        return quantized_model(plan, FileFacts(quant), name=place, spec=place).size_bytes

    plan = config_blueprint(text, printable(place))
    return sorted(
        (q for q in standard_quants() if plan.experts or q != "MXFP4_MOE"), key=size_bytes
    )


def config_blueprint(text: str, origin: str) -> Blueprint:
    table = read_table("config-keys.toml")
    settings, model_type = _settings(text, origin)
    architecture = table["model_types"][model_type]
    groups = ["all", *table["groups"].get(architecture, "").split(), architecture]
    for group in reversed(groups):
        settings = table["defaults"].get(group, {}) | settings
    config = Config(settings, origin)
    values: Values = {}
    for group in groups:
        values |= _renamed(config, group)
        values |= table["fixed"].get(group, {})
    if "attention.key_length" in values:
        values.setdefault("attention.value_length", values["attention.key_length"])
    for group in groups:
        values |= RULES[group](config) if group in RULES else {}
    _check_complete(config, values, {architecture, model_type})
    mtp_blocks = Metadata(values, origin).count("nextn_predict_layers", limit=MAX_BLOCKS)
    values.pop("nextn_predict_layers", None)
    metadata = Metadata(values, origin).with_mtp_blocks(mtp_blocks)
    vocab_size = config.required("vocab_size", limit=MAX_VOCAB_SIZE)
    traits = traits_in(config, architecture)
    return Blueprint(architecture, metadata, vocab_size, traits)


def _renamed(config: Config, group: str) -> Values:
    table = read_table("config-keys.toml")
    values: Values = {}
    for key, names in table["counts"].get(group, {}).items():
        if name := config.first_of(names):
            values[key] = config.count(name, limit=2**32 - 1)
        elif group != "all":
            raise config.fault(f"gives no {names.split()[0]}")
    for key, names in table["reals"].get(group, {}).items():
        if name := config.first_of(names):
            values[key] = config.real(name)
    return values


def _check_complete(config: Config, values: Values, kinds: set[str]) -> None:
    """Or a mixture of experts would pass for a small dense model, or attention for none."""
    table = read_table("config-keys.toml")
    keys = [key for key in _NEVER_ZERO if key in values]
    if kinds & set(table["with_experts"].split()) or _names_experts(values):
        keys += ["expert_count", "expert_used_count"]
        if not kinds & set(table["experts_as_wide_as_ffn"].split()):
            keys.append("expert_feed_forward_length")
    for key in keys:
        if not values.get(key):
            raise config.fault(f"gives no {table['counts']['all'][key].split()[0]}")


def _names_experts(values: Values) -> bool:
    return bool(values.get("expert_count") or values.get("expert_used_count"))


def _settings(text: str, origin: str) -> tuple[dict[str, Any], str]:
    """The language model's, out of a vision model's wrapper, and its model_type."""
    try:
        outer = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin} is not valid JSON. Download the config.json again.") from error
    if not isinstance(outer, dict):
        raise InputError(f"{origin} is not a model's config.json. Check that it is the right file.")
    inner = outer.get("text_config") or outer.get("llm_config")
    settings = outer | inner if isinstance(inner, dict) else outer
    named = [str(each.get("model_type")).removesuffix("_text") for each in (outer, settings)]
    known = read_table("config-keys.toml")["model_types"]
    if not (model_type := next((name for name in named if name in known), None)):
        raise InputError(
            f"{origin} has the model_type '{printable(named[-1][:60])}', whose tensors llamaplan "
            "cannot work out from a config.json. Name a GGUF of the model instead: a file, or "
            "owner/repo:QUANT."
        )
    return dict(_flattened(settings, _SECTION_DEPTH)), model_type


def _flattened(section: dict[str, Any], depth: int) -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        if isinstance(value, dict) and depth:
            yield from ((f"{key}.{name}", item) for name, item in _flattened(value, depth - 1))
        elif value is not None:
            yield key, tuple(value) if isinstance(value, list) else value
