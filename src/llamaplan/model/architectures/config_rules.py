"""The metadata that llama.cpp's converter works out from a config.json, rather than copies."""

from collections.abc import Callable, Sequence
from itertools import takewhile

from llamaplan.domain import MetadataValue
from llamaplan.model.limits import MAX_BLOCKS, MAX_DIMENSION
from llamaplan.model.metadata import Metadata

Values = dict[str, MetadataValue]
_PATTERN = "attention.sliding_window_pattern"
_KV_HEADS = "attention.head_count_kv"


class Config(Metadata):
    """A config's settings. Those of a section are named `section.setting`."""

    @property
    def blocks(self) -> int:
        return self.required("num_hidden_layers", limit=MAX_BLOCKS)

    def count(self, key: str, default: int = 0, *, limit: int = MAX_DIMENSION) -> int:
        """Unlike a GGUF's, it is never a list."""
        return self._checked(key, self.values.get(key, default), limit)

    def first_of(self, names: str) -> str | None:
        return next((name for name in names.split() if name in self.values), None)

    def real(self, name: str) -> float:
        value = self.values.get(name, 1.0)
        value = value[0] if isinstance(value, tuple) and value else value  # of the first block
        if not isinstance(value, int | float) or not abs(value) < 1e30:
            raise self.fault(f"has a {name} that is not a usual number")
        return float(value)

    def items(self, name: str) -> Sequence[object]:
        value = self.values.get(name)
        if not isinstance(value, tuple | str) or not 0 < len(value) <= MAX_BLOCKS:
            raise self.fault(f"gives no list of {name}")
        return value

    def ids(self, name: str) -> tuple[int, ...]:
        self.items(name)
        return tuple(self.numbers(name, limit=2**32))

    def where(self, name: str, wanted: object) -> tuple[bool, ...]:
        """For each block, whether that list holds this."""
        items = self.items(name)
        if len(items) < self.blocks:
            raise self.fault(f"has {len(items)} values of {name} for {self.blocks} blocks")
        return tuple(item == wanted for item in items[: self.blocks])


def traits_in(config: Config, architecture: str) -> frozenset[str]:
    get = config.values.get
    rope_type = get("rope_scaling.rope_type") or get("rope_parameters.rope_type")
    traits = {
        "tied_embeddings": get("tie_word_embeddings"),
        "rope_freqs": rope_type == "llama3" or architecture == "gemma4",
        "qkv_bias": get("attention_bias"),
        "qk_norm": architecture == "glm4moe" and get("use_qk_norm"),
        "value_is_key": get("attention_k_eq_v"),
        "gate_per_value": get("gating") == "per-element",
        "fused_qkv": get("attention_projection_layout") == "fused_qkv",
    }
    return frozenset(trait for trait, is_set in traits.items() if is_set)


def _either(flags: Sequence[bool], if_set: int, otherwise: int) -> tuple[int, ...]:
    return tuple(if_set if flag else otherwise for flag in flags)


def _leading(flags: Sequence[bool]) -> int:
    return len(list(takewhile(bool, flags)))


def _rope_dimensions(config: Config, section: str = "rope_parameters") -> int:
    name = config.first_of(f"{section}.partial_rotary_factor") or "partial_rotary_factor"
    return int(config.required("head_dim") * min(abs(config.real(name)), 1))


def _router(config: Config) -> Values:
    return {
        "expert_gating_func": 1 if config.values.get("scoring_func") == "softmax" else 2,
        "expert_weights_norm": bool(config.values.get("norm_topk_prob", True)),
    }


def _latent(config: Config) -> Values:
    rope = config.count("qk_rope_head_dim")
    return _router(config) | {
        "attention.key_length": config.required("kv_lora_rank") + rope,
        "attention.key_length_mla": config.required("qk_nope_head_dim") + rope,
    }


def _delta_net(config: Config) -> Values:
    inner = config.required("linear_value_head_dim") * config.required("linear_num_value_heads")
    return {"ssm.inner_size": inner, "rope.dimension_count": _rope_dimensions(config)}


def _qwen35(config: Config) -> Values:
    # How rope's pairs are shared out between text and image positions changes no size or speed.
    third, extra = divmod(_rope_dimensions(config) // 2, 3)
    return {"rope.dimension_sections": (third + (extra > 0), third + (extra > 1), third, 0)}


def _glm4(config: Config) -> Values:
    return _router(config) | {"rope.dimension_count": _rope_dimensions(config)}


def _glm5(config: Config) -> Values:
    if "indexer_types" not in config.values:
        return {}
    return {"attention.indexer.types": config.where("indexer_types", "full")}


def _glm5_flash(config: Config) -> Values:
    return _glm5(config) | {
        _KV_HEADS: _either(config.where("layer_types", "linear_attention"), 0, 1)
    }


def _compressed(config: Config) -> Values:
    return {"attention.compress_ratios": config.ids("compress_ratios")[: config.blocks]}


def _deepseek41(config: Config) -> Values:
    return {
        "attention.kv_source_layers": config.ids("kv_source_layer_ids"),
        "attention.indexer.source_layers": config.ids("index_source_layer_ids"),
        "ple.layers": config.ids("engram_layer_ids"),
        "ple.head_vocab_sizes": config.ids("engram_num_embeddings"),  # summed for each block
    }


def _qwen4(config: Config) -> Values:
    heads = max((config.required("ngram_size") - 1) * config.required("heads_per_ngram"), 1)
    attends = config.where("layer_types", "full_attention")
    rows = config.required("ngram_vocab_size_base", limit=2**32)  # each head has a few more
    return _qwen35(config) | {
        "attention.compress_ratios": _either(attends, config.required("indexer_compress_ratio"), 0),
        "embedding_length_per_layer_input": config.required("ple_embed_dim") // heads,
        "ple.layers": tuple(number - 1 for number in config.ids("ple_layer_ids")),
        "ple.head_vocab_sizes": (rows * heads,),
    }


def _inkling(config: Config) -> Values:
    sliding = config.ids("local_layer_ids")
    return {_PATTERN: tuple(block in sliding for block in range(config.blocks))}


def _windows(config: Config) -> Values:
    return {_PATTERN: config.where("layer_types", "sliding_attention")}


def _gemma4(config: Config) -> Values:
    slides = config.where("layer_types", "sliding_attention")
    kv_heads, length = config.required("num_key_value_heads"), config.required("intermediate_size")
    global_heads = config.count("num_global_key_value_heads", kv_heads)
    values: Values = {_PATTERN: slides, _KV_HEADS: _either(slides, kv_heads, global_heads)}
    if config.count("num_kv_shared_layers"):  # an E model, of which that table is a third
        config.required("hidden_size_per_layer_input")
    if config.values.get("use_double_wide_mlp"):
        first = config.blocks - config.required("num_kv_shared_layers")
        shares = [block >= first for block in range(config.blocks)]
        values["feed_forward_length"] = _either(shares, 2 * length, length)
    return values


def _laguna(config: Config) -> Values:
    values: Values = {
        "leading_dense_block_count": _leading(config.where("mlp_layer_types", "dense")),
        "rope.dimension_count": _rope_dimensions(config, "rope_parameters.full_attention"),
        "rope.dimension_count_swa": _rope_dimensions(config, "rope_parameters.sliding_attention"),
    }
    if "num_attention_heads_per_layer" in config.values:
        values["attention.head_count"] = config.ids("num_attention_heads_per_layer")
    return values


def _step(config: Config) -> Values:
    slides, heads = config.where("layer_types", "sliding_attention"), "num_attention_heads"
    other = config.first_of(f"attention_other_setting.{heads} num_sliding_attention_heads")
    heads_by_block = _either(slides, config.required(other or heads), config.required(heads))
    values: Values = {_PATTERN: slides, "attention.head_count": heads_by_block}
    if "first_k_dense_replace" not in config.values:
        first, _, _ = str(config.values.get("moe_layers_enum")).partition(",")
        if not (first.strip().isdecimal() and len(first) < 9):
            raise config.fault("gives no moe_layers_enum")
        values["leading_dense_block_count"] = int(first)
    return values


def _mimo(config: Config) -> Values:
    slides = config.where("hybrid_layer_pattern", 1)
    kv_heads = config.required("swa_num_key_value_heads"), config.required("num_key_value_heads")
    return {
        _PATTERN: slides,
        _KV_HEADS: _either(slides, *kv_heads),
        "leading_dense_block_count": _leading(config.where("moe_layer_freq", 0)),
        "rope.dimension_count": _rope_dimensions(config),
    }


def _minimax_m3(config: Config) -> Values:
    return {"leading_dense_block_count": _leading(config.where("moe_layer_freq", 0))}


def _hunyuan(config: Config) -> Values:
    if "mlp_layer_types" not in config.values:
        return {"leading_dense_block_count": config.count("first_k_dense_replace", 1)}
    return {"leading_dense_block_count": _leading(config.where("mlp_layer_types", "dense"))}


def _nemotron(config: Config) -> Values:
    kinds = config.items(config.first_of("hybrid_override_pattern") or "layers_block_type")
    attends = [kind in ("*", "attention", "full_attention") for kind in kinds]
    routes = [kind in ("E", "moe") for kind in kinds]
    return {
        "block_count": len(kinds),
        _KV_HEADS: _either(attends, config.required("num_key_value_heads"), 0),
        "feed_forward_length": _either(routes, config.required("moe_intermediate_size"), 0),
        "ssm.inner_size": config.required("mamba_num_heads") * config.required("mamba_head_dim"),
    }


def _ling(config: Config) -> Values:
    period, blocks = config.required("layer_group_size"), config.blocks
    whole_periods = blocks // period * period
    attends = [(b + 1) % period == 0 or b >= whole_periods for b in range(blocks)]
    return {_KV_HEADS: _either(attends, 1, 0)}


def _kimi_k3(config: Config) -> Values:
    attending = config.ids("linear_attn_config.full_attn_layers")
    numbers = range(1, config.blocks + 1)
    return {_KV_HEADS: _either([number in attending for number in numbers], 1, 0)}


# By architecture, or by a group of data/config-keys.toml.
RULES: dict[str, Callable[[Config], Values]] = {
    "latent": _latent,
    "delta_net": _delta_net,
    "compressed": _compressed,
    "bailingmoe3": _ling,
    "deepseek41": _deepseek41,
    "gemma4": _gemma4,
    "glm-dsa": _glm5,
    "glm4moe": _glm4,
    "glm5-next": _glm5_flash,
    "hy_v3": _hunyuan,
    "inkling2_loop": _inkling,
    "kimi-k3": _kimi_k3,
    "laguna": _laguna,
    "mimo2": _mimo,
    "minimax-m3": _minimax_m3,
    "muse-glimmer": _windows,
    "nemotron_h_moe": _nemotron,
    "qwen35": _qwen35,
    "qwen35moe": _qwen35,
    "qwen4exp": _qwen4,
    "step35": _step,
}
