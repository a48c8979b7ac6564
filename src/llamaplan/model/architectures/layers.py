"""What the engine caches for each block, after llama.cpp's src/llama-hparams.cpp."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from math import lcm
from typing import Any

from llamaplan.domain import Layer, Model, Tensor
from llamaplan.model.metadata import Metadata
from llamaplan.model.tables import read_table

_PATTERN = "attention.sliding_window_pattern"
_RECURRENT = "attention.recurrent_layers"


@lru_cache(maxsize=1024)
def is_listed(name: str, group: str) -> bool:
    return name in read_table("architectures.toml")[group].split()


def describe_layers(
    architecture: str, metadata: Metadata, tensors: Sequence[Tensor]
) -> tuple[Layer, ...]:
    attention = _attention_layers(metadata, tensors)
    sliding = _sliding_blocks(architecture, metadata)
    state_elements = _state_elements(metadata)
    recurrent = _recurrent_blocks(architecture, metadata, attention, state_elements > 0)
    caching_blocks = min(metadata.main_blocks, _own_cache_blocks(architecture, metadata))
    layers = []
    for block, layer in enumerate(attention):
        if recurrent[block]:
            layer = Layer("recurrent", state_elements=state_elements)
        elif sliding[block] and layer.cache == "full":
            layer = replace(
                layer,
                cache="window",
                key_length=metadata.count("attention.key_length_swa", layer.key_length),
                value_length=metadata.count("attention.value_length_swa", layer.value_length),
            )
        elif architecture == "falcon-h1":  # attention and Mamba side by side in every block
            layer = replace(layer, state_elements=state_elements)
        if block >= caching_blocks:  # the heads stay: such a block still attends when it runs
            layer = replace(layer, cache="none", state_elements=0)
        layers.append(layer)
    return tuple(layers)


def window_tokens(architecture: str, metadata: Metadata) -> int:
    rule = _window_rule(architecture)
    if is_listed(architecture, "window_ignored"):
        return 0
    if rule.get("only_with_blocks", metadata.main_blocks) != metadata.main_blocks:
        return 0
    tokens = metadata.count("attention.sliding_window", rule.get("tokens", 0), limit=2**32)
    return int(tokens and rule.get("forced_tokens", tokens))


def layer_period(model: Model) -> int:
    """The length of the repeating pattern of layer kinds that the engine derives from the index."""
    metadata = Metadata(model.metadata, model.name)
    periods = [metadata.count("interleave_moe_layer_step", 1)]
    if is_listed(model.architecture, "interval_recurrent") and _RECURRENT not in model.metadata:
        periods.append(metadata.count("full_attention_interval", 4))
    if model.window_tokens and not isinstance(model.metadata.get(_PATTERN), tuple):
        periods.append(_window_period(model.architecture, metadata))
    return lcm(*(period or 1 for period in periods))


def _attention_layers(metadata: Metadata, tensors: Sequence[Tensor]) -> list[Layer]:
    heads = metadata.per_block("attention.head_count")
    kv_heads = heads
    if "attention.head_count_kv" in metadata.values:
        kv_heads = metadata.per_block("attention.head_count_kv")
    usual_length = metadata.count("embedding_length") // next(filter(None, heads), 1)
    key_length = metadata.count("attention.key_length", usual_length)
    value_length = metadata.count("attention.value_length", usual_length)
    cache = "full"
    latent_rank = metadata.count("attention.kv_lora_rank")
    # ik's own conversions lack the _mla keys, but have the split tensors that only MLA uses.
    if metadata.count("attention.key_length_mla") or (
        latent_rank and any(tensor.name.endswith(".attn_k_b.weight") for tensor in tensors)
    ):
        cache, kv_heads = "latent", [min(count, 1) for count in kv_heads]
        if "attention.key_length_mla" not in metadata.values:
            key_length = latent_rank + metadata.count("rope.dimension_count")
            value_length = latent_rank
    return [
        Layer(cache, query, kv, key_length, value_length) if query and kv else Layer("none")
        for query, kv in zip(heads, kv_heads, strict=True)
    ]


def _window_rule(architecture: str) -> dict[str, Any]:
    return dict(read_table("architectures.toml")["windows"].get(architecture, {}))


def _window_period(architecture: str, metadata: Metadata) -> int:
    return metadata.count(_PATTERN, _window_rule(architecture).get("period", 1))


def _sliding_blocks(architecture: str, metadata: Metadata) -> list[bool]:
    if not window_tokens(architecture, metadata):
        return [False] * metadata.blocks
    if isinstance(metadata.values.get(_PATTERN), tuple):
        return [bool(slides) for slides in metadata.per_block(_PATTERN)]
    period = _window_period(architecture, metadata)
    full_at = 0 if _window_rule(architecture).get("full_first") else period - 1
    return [not period or block % period != full_at for block in range(metadata.blocks)]


def _recurrent_blocks(
    architecture: str, metadata: Metadata, attention: Sequence[Layer], has_state: bool
) -> list[bool]:
    if not has_state:
        return [False] * metadata.blocks
    if is_listed(architecture, "all_recurrent"):
        return [True] * metadata.blocks
    if _RECURRENT in metadata.values:
        return [bool(recurs) for recurs in metadata.per_block(_RECURRENT)]
    if "full_attention_interval" in metadata.values or is_listed(
        architecture, "interval_recurrent"
    ):
        interval = metadata.count("full_attention_interval") or 4
        main_blocks = metadata.main_blocks
        return [b < main_blocks and (b + 1) % interval != 0 for b in range(metadata.blocks)]
    # Nemotron-H has a third kind of block, with only a feed-forward part.
    ffn_only = [0] * metadata.blocks
    if architecture.startswith("nemotron_h"):
        ffn_only = metadata.per_block("feed_forward_length")
    return [not layer.kv_heads and not ffn for layer, ffn in zip(attention, ffn_only, strict=True)]


def _state_elements(metadata: Metadata) -> int:
    width = metadata.count("embedding_length")
    past_inputs = max(metadata.count("ssm.conv_kernel") - 1, 0)
    if head_size := metadata.count("wkv.head_size"):
        return width * (metadata.count("token_shift_count", 2) + head_size)
    if taps := metadata.count("shortconv.l_cache"):
        return width * (taps - 1)
    if head_size := metadata.count("kda.head_dim"):
        inner = metadata.count("attention.head_count") * head_size
        return inner * (3 * (past_inputs or 3) + head_size)
    inner, state = metadata.count("ssm.inner_size"), metadata.count("ssm.state_size")
    return past_inputs * (inner + 2 * metadata.count("ssm.group_count") * state) + state * inner


def _own_cache_blocks(architecture: str, metadata: Metadata) -> int:
    sharing = metadata.count("attention.shared_kv_layers")
    fixed = read_table("architectures.toml")["own_cache_blocks"]
    return int(fixed.get(architecture, metadata.blocks - sharing))
