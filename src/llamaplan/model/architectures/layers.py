"""What the engine caches for each block, after llama.cpp's src/llama-hparams.cpp."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from math import lcm
from typing import Any

from llamaplan.domain import Layer, Model, Tensor
from llamaplan.model.architectures.sparse import with_sparse_caches
from llamaplan.model.limits import MAX_BLOCKS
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
    has_both = is_listed(architecture, "state_beside_attention")
    has_recurrent = state_elements > 0 and not has_both
    recurrent = _recurrent_blocks(architecture, metadata, attention, has_recurrent)
    first_sharing = _own_cache_blocks(architecture, metadata)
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
        if has_both:
            layer = replace(layer, state_elements=state_elements)
        if layer.heads:
            layer = with_sparse_caches(architecture, metadata, block, layer)
        if block >= metadata.main_blocks:  # only a drafting context keeps this one's cache
            layer = _without_own_cache(layer, layer)
        elif block >= first_sharing:
            source = first_sharing - (2 if layer.cache == "window" else 1)
            layer = _without_own_cache(layer, replace(layer, source=source))
        layers.append(layer)
    return (*layers, *(layers[block] for block in repeated_blocks(metadata)))


def _without_own_cache(layer: Layer, used: Layer) -> Layer:
    return replace(layer, cache="none", state_elements=0, beside=(used,))


def repeated_blocks(metadata: Metadata) -> tuple[int, ...]:
    """Of a looped model: the block of each visit after the first pass, in order."""
    passes = metadata.count("loop.count") or metadata.count("num_loops")
    core = range(metadata.count("loop.start"), metadata.count("loop.end", metadata.blocks))
    if passes < 2:
        return ()
    too_many = metadata.blocks + len(core) * (passes - 1) > MAX_BLOCKS
    if too_many or core.stop > metadata.blocks or metadata.main_blocks < metadata.blocks:
        raise metadata.fault("has a loop that its blocks do not allow")
    return tuple(core) * (passes - 1)


def window_tokens(architecture: str, metadata: Metadata) -> int:
    rule = _window_rule(architecture)
    if is_listed(architecture, "window_ignored"):
        return 0
    if rule.get("only_with_blocks", metadata.main_blocks) != metadata.main_blocks:
        return 0
    tokens = metadata.count("attention.sliding_window", rule.get("tokens", 0), limit=2**32)
    return int(tokens and rule.get("forced_tokens", tokens))


def layer_period(model: Model) -> int:
    """The length of its repeating pattern of blocks, so that a slice of it has every kind."""
    metadata = Metadata(model.metadata, model.name)
    periods = [metadata.count("interleave_moe_layer_step", 1)]
    if is_listed(model.architecture, "interval_recurrent") and _RECURRENT not in model.metadata:
        periods.append(metadata.count("full_attention_interval", 4))
    if model.window_tokens and not isinstance(model.metadata.get(_PATTERN), tuple):
        periods.append(_window_period(model.architecture, metadata))
    by_index = lcm(*(period or 1 for period in periods))
    return by_index if by_index > 1 else _listed_period(model.layers[: model.main_blocks])


def _listed_period(layers: Sequence[Layer]) -> int:
    """Where the file lists each block's kind, which need not repeat exactly. The first blocks
    are often unlike the rest."""

    def kind(layer: Layer) -> object:
        own = layer.beside[0] if layer.cache == "none" and layer.beside else layer
        return own.cache, tuple(other.cache for other in own.beside)

    kinds = [kind(layer) for layer in layers]
    usual, count = set(kinds[len(kinds) // 2 :]), len(kinds)
    for period in range(1, count // 2 + 1):
        starts = range(period * (count // 8 // period), count - period + 1, period)
        if all(usual <= set(kinds[start : start + period]) for start in starts):
            return period
    return 1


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
        if "attention.relative_length" in metadata.values:  # Inkling convolves K, V and two outputs
            keys = metadata.count("attention.head_count_kv") * metadata.count(
                "attention.key_length"
            )
            width = 2 * (width + keys)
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
