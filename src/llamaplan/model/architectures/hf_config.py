"""A model from a transformers config.json, mapped as llama.cpp's converter maps it."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from llamaplan.basics.text import printable
from llamaplan.domain import InputError, MetadataValue, Model, Warn
from llamaplan.model.architectures.shapes import Blueprint
from llamaplan.model.limits import MAX_VOCAB_SIZE
from llamaplan.model.metadata import Metadata
from llamaplan.model.quants.names import DEFAULT_QUANT, resolve_quant, standard_quants
from llamaplan.model.quants.quantize import FileFacts, quantized_model
from llamaplan.model.tables import read_table

Values = dict[str, MetadataValue]


def model_from_config(text: str, typed_quant: str | None, *, name: str, place: str) -> Model:
    plan = _blueprint(text, printable(place))
    default = "MXFP4_MOE" if plan.architecture == "gpt-oss" else DEFAULT_QUANT
    quant = resolve_quant(typed_quant or default, standard_quants(), name)
    model = quantized_model(plan, FileFacts(quant), name=name, spec=f"{place}:{quant}")
    if typed_quant:
        return model
    return replace(model, warnings=(Warn.DEFAULT_QUANT(quant=quant), *model.warnings))


def config_quants(text: str, place: str) -> list[str]:
    def size_bytes(quant: str) -> int:
        return quantized_model(plan, FileFacts(quant), name=place, spec=place).size_bytes

    plan = _blueprint(text, printable(place))
    return sorted(
        (q for q in standard_quants() if plan.experts or q != "MXFP4_MOE"), key=size_bytes
    )


def _blueprint(text: str, origin: str) -> Blueprint:
    table = read_table("config-keys.toml")
    config = _flattened(text, origin)
    model_type = str(config.get("model_type")).removesuffix("_text")
    architecture = table["model_types"].get(model_type)
    if architecture is None:
        raise InputError(
            f"{origin} has the model_type '{printable(model_type[:60])}', whose tensors llamaplan "
            "cannot work out from a config.json. Name a GGUF of the model instead: a file, or "
            "owner/repo:QUANT."
        )
    config = table["defaults"].get(architecture, {}) | config
    numbers = Metadata(config, origin)
    values: Values = {}
    for group in ("all", architecture):
        for key, name in _present(table["counts"].get(group, {}), config):
            values[key] = numbers.count(name, limit=2**32 - 1)
        for key, name in _present(table["reals"].get(group, {}), config):
            values[key] = _real(numbers, name)
    if "attention.key_length" in values:
        values["attention.value_length"] = values["attention.key_length"]
    if architecture in _DERIVED:
        values |= _DERIVED[architecture](numbers)
    traits = {
        "tied_embeddings": config.get("tie_word_embeddings"),
        "rope_freqs": config.get("rope_type") == "llama3",
        "qkv_bias": config.get("attention_bias"),
        "qk_norm": architecture == "glm4moe" and config.get("use_qk_norm"),
    }
    return Blueprint(
        architecture,
        Metadata(values, origin),
        numbers.required("vocab_size", limit=MAX_VOCAB_SIZE),
        frozenset(trait for trait, is_set in traits.items() if is_set),
    )


def _present(sources: dict[str, str], config: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key, names in sources.items():
        if name := next((name for name in names.split() if name in config), None):
            yield key, name


def _flattened(text: str, origin: str) -> dict[str, Any]:
    """The language model's settings, out of a vision model's wrapper, with rope's among them."""
    try:
        config = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin} is not valid JSON. Download the config.json again.") from error
    if not isinstance(config, dict):
        raise InputError(f"{origin} is not a model's config.json. Check that it is the right file.")
    for section in ("text_config", "rope_scaling", "rope_parameters"):
        if isinstance(config.get(section), dict):
            config |= config[section]
    return {key: value for key, value in config.items() if value is not None}


def _real(config: Metadata, name: str) -> float:
    value = config.values.get(name, 1.0)
    if not isinstance(value, int | float) or not 0 <= value < 1e30:
        raise config.fault(f"has a {name} that is not a usual number")
    return float(value)


def _rope_dimensions(config: Metadata) -> int:
    return int(config.required("head_dim") * min(_real(config, "partial_rotary_factor"), 1))


def _sigmoid_router(config: Metadata) -> Values:
    return {
        "expert_gating_func": 1 if config.values.get("scoring_func") == "softmax" else 2,
        "expert_weights_norm": bool(config.values.get("norm_topk_prob", True)),
    }


def _deepseek(config: Metadata) -> Values:
    rank, rope = config.required("kv_lora_rank"), config.required("qk_rope_head_dim")
    return _sigmoid_router(config) | {
        "vocab_size": config.required("vocab_size"),
        "attention.head_count_kv": 1,
        "attention.key_length": rank + rope,
        "attention.value_length": rank,
        "attention.key_length_mla": config.required("qk_nope_head_dim") + rope,
    }


def _glm4(config: Metadata) -> Values:
    mtp_blocks = config.count("num_nextn_predict_layers")
    return _sigmoid_router(config) | {
        "block_count": config.required("num_hidden_layers") + mtp_blocks,
        "nextn_predict_layers": mtp_blocks,
        "rope.dimension_count": _rope_dimensions(config),
    }


def _hybrid_qwen(config: Metadata) -> Values:
    value_heads = config.required("linear_num_value_heads")
    return {
        "ssm.conv_kernel": config.required("linear_conv_kernel_dim"),
        "ssm.state_size": config.required("linear_key_head_dim"),
        "ssm.group_count": config.required("linear_num_key_heads"),
        "ssm.time_step_rank": value_heads,
        "ssm.inner_size": config.required("linear_value_head_dim") * value_heads,
        "full_attention_interval": config.count("full_attention_interval", 4),
        "rope.dimension_count": _rope_dimensions(config),
    }


def _qwen35(config: Metadata) -> Values:
    # How rope's pairs are shared out between text and image positions changes no size or speed.
    third, extra = divmod(_rope_dimensions(config) // 2, 3)
    sections = (third + (extra > 0), third + (extra > 1), third, 0)
    return _hybrid_qwen(config) | {"rope.dimension_sections": sections}


def _gpt_oss(config: Metadata) -> Values:
    return {"expert_feed_forward_length": config.required("intermediate_size")}


def _minimax(config: Metadata) -> Values:
    return _gpt_oss(config) | {"expert_gating_func": 2}


_DERIVED: dict[str, Callable[[Metadata], Values]] = {
    "deepseek2": _deepseek,
    "glm4moe": _glm4,
    "gpt-oss": _gpt_oss,
    "minimax-m2": _minimax,
    "qwen3next": _hybrid_qwen,
    "qwen35": _qwen35,
    "qwen35moe": _qwen35,
}
