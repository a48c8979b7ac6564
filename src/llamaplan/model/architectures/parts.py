"""The tensors of the parts that blocks are made of, after llama.cpp's src/models/."""

from __future__ import annotations

from typing import TYPE_CHECKING

from llamaplan.model.quants.tensor_types import Shape

if TYPE_CHECKING:
    from llamaplan.model.architectures.blueprint import Blueprint

Shapes = dict[str, Shape]
_SOFTMAX = 1  # of expert_gating_func. Every other router carries a balancing bias.


def is_mtp(plan: Blueprint, block: int) -> bool:
    return block >= plan.metadata.main_blocks


def norms(plan: Blueprint, *names: str) -> Shapes:
    return dict.fromkeys(names, (plan.width,))


def attention(
    plan: Blueprint, block: int, *, qk_norm: bool = False, bias: bool = False, suffix: str = ""
) -> Shapes:
    """`suffix` is that of the keys with this block's head lengths."""
    metadata = plan.metadata
    heads = metadata.of_block("attention.head_count", block)
    kv_heads = metadata.of_block("attention.head_count_kv", block, heads)
    key_length = metadata.count(f"attention.key_length{suffix}", plan.head_length)
    value_length = metadata.count(f"attention.value_length{suffix}", key_length)
    parts: Shapes = {
        "attn_q": (plan.width, heads * key_length),
        "attn_k": (plan.width, kv_heads * key_length),
        "attn_v": (plan.width, kv_heads * value_length),
        "attn_output": (heads * value_length, plan.width),
    }
    if qk_norm or "qk_norm" in plan.traits:
        parts |= {"attn_q_norm": (key_length,), "attn_k_norm": (key_length,)}
    if bias or "qkv_bias" in plan.traits:
        parts |= {f"attn_{x}.bias": parts[f"attn_{x}"][1:] for x in "qkv"}
    return parts


def gated_attention(plan: Blueprint, block: int) -> Shapes:
    """Qwen's, whose Q is twice as wide because it carries an output gate."""
    wide_query = (plan.width, 2 * plan.heads * plan.head_length)
    return attention(plan, block, qk_norm=True) | {"attn_q": wide_query}


def low_rank_query(plan: Blueprint, head_length: int) -> Shapes:
    rank = plan.metadata.count("attention.q_lora_rank")
    if not rank:
        return {"attn_q": (plan.width, plan.heads * head_length)}
    return {
        "attn_q_a_norm": (rank,),
        "attn_q_a": (plan.width, rank),
        "attn_q_b": (rank, plan.heads * head_length),
    }


def latent_attention(plan: Blueprint) -> Shapes:
    metadata, heads = plan.metadata, plan.heads
    rank = metadata.required("attention.kv_lora_rank")
    rope = metadata.count("rope.dimension_count")
    is_mainline = "attention.key_length_mla" in metadata.values
    suffix = "_mla" if is_mainline else ""
    key = metadata.required(f"attention.key_length{suffix}")
    value = metadata.required(f"attention.value_length{suffix}")
    parts = low_rank_query(plan, key) | {
        "attn_kv_a_norm": (rank,),
        "attn_kv_a_mqa": (plan.width, rank + rope),
        "attn_output": (heads * value, plan.width),
    }
    if is_mainline:
        return parts | {"attn_k_b": (key - rope, rank, heads), "attn_v_b": (rank, value, heads)}
    parts["attn_kv_b"] = (rank, heads * (key - rope + value))
    if "split_kv_b" in plan.traits:
        parts |= {"attn_k_b": (key - rope, rank * heads), "attn_v_b": (rank, value * heads)}
    return parts


def indexer_size(plan: Blueprint) -> tuple[int, int]:
    """Its heads, and their length."""
    required = plan.metadata.required
    return required("attention.indexer.head_count"), required("attention.indexer.key_length")


def indexer_query(plan: Blueprint) -> Shapes:
    heads, length = indexer_size(plan)
    return {
        "indexer.proj": (plan.width, heads),
        "indexer.attn_q_b": (plan.metadata.required("attention.q_lora_rank"), heads * length),
    }


def lightning_indexer(plan: Blueprint) -> Shapes:
    _, length = indexer_size(plan)
    return indexer_query(plan) | {
        "indexer.k_norm": (length,),
        "indexer.k_norm.bias": (length,),
        "indexer.attn_k": (plan.width, length),
    }


def plain_indexer(plan: Blueprint) -> Shapes:
    heads, length = indexer_size(plan)
    return {
        "indexer.q_proj": (plan.width, heads * length),
        "indexer.k_proj": (plan.width, length),
        "indexer.q_norm": (length,),
        "indexer.k_norm": (length,),
    }


def _state_sizes(plan: Blueprint) -> tuple[int, int, int, int]:
    """The inner width, the width of what is convolved, the heads and the taps."""
    inner, state, groups, heads, taps = (
        plan.metadata.required(f"ssm.{key}")
        for key in ("inner_size", "state_size", "group_count", "time_step_rank", "conv_kernel")
    )
    return inner, inner + 2 * groups * state, heads, taps


def gated_delta_net(plan: Blueprint) -> Shapes:
    inner, mixed, heads, taps = _state_sizes(plan)
    parts: Shapes = {
        "attn_qkv": (plan.width, mixed),
        "attn_gate": (plan.width, inner),
        "ssm_conv1d": (taps, mixed),
        "ssm_dt.bias": (heads,),
        "ssm_a": (heads,),
        "ssm_norm": (inner // heads,),
        "ssm_out": (inner, plan.width),
    }
    if plan.architecture == "qwen3next":
        return parts | {"ssm_ba": (plan.width, 2 * heads)}
    return parts | {"ssm_alpha": (plan.width, heads), "ssm_beta": (plan.width, heads)}


def mamba2(plan: Blueprint) -> Shapes:
    inner, mixed, heads, taps = _state_sizes(plan)
    groups = plan.metadata.required("ssm.group_count")
    return {
        "ssm_in": (plan.width, inner + mixed + heads),
        "ssm_conv1d": (taps, mixed),
        "ssm_conv1d.bias": (mixed,),
        "ssm_dt.bias": (heads,),
        "ssm_a": (1, heads),
        "ssm_d": (1, heads),
        "ssm_norm": (inner // groups, groups),
        "ssm_out": (inner, plan.width),
    }


def delta_attention(plan: Blueprint, *, low_rank: str) -> Shapes:
    """KDA. `low_rank` names those of its two gates, f and g, that pass through a head's length."""
    length = plan.metadata.required("kda.head_dim")
    inner, taps = plan.heads * length, plan.metadata.required("ssm.conv_kernel")
    parts: Shapes = {
        **{f"ssm_conv1d_{x}": (taps, 1, inner) for x in "qkv"},
        **{f"attn_{x}": (plan.width, inner) for x in "qkv"},
        "ssm_beta": (plan.width, plan.heads),
        "ssm_a": (plan.heads,),
        "ssm_dt.bias": (inner,),
        "ssm_norm": (length,),
        "attn_output": (inner, plan.width),
    }
    for gate in low_rank:
        parts |= {f"ssm_{gate}_a": (plan.width, length), f"ssm_{gate}_b": (length, inner)}
    return parts


def gated_ffn(width: int, length: int, suffix: str = "", *stack: int) -> Shapes:
    return {
        f"ffn_gate{suffix}": (width, length, *stack),
        f"ffn_up{suffix}": (width, length, *stack),
        f"ffn_down{suffix}": (length, width, *stack),
    }


def dense_ffn(plan: Blueprint, block: int) -> Shapes:
    return gated_ffn(plan.width, plan.metadata.of_block("feed_forward_length", block))


def expert_ffn(plan: Blueprint, latent_width: int = 0, *, fused: bool = False) -> Shapes:
    metadata = plan.metadata
    length = metadata.count("expert_feed_forward_length") or metadata.count("feed_forward_length")
    parts: Shapes = {"ffn_gate_inp": (plan.width, plan.experts)}
    parts |= gated_ffn(latent_width or plan.width, length, "_exps", plan.experts)
    if fused or "fused_gate_up" in plan.traits:
        parts = without(parts, "ffn_gate_exps", "ffn_up_exps")
        parts["ffn_gate_up_exps"] = (latent_width or plan.width, 2 * length, plan.experts)
    if metadata.count("expert_gating_func") > _SOFTMAX:
        parts["exp_probs_b.bias"] = (plan.experts,)
    shared = metadata.count("expert_shared_feed_forward_length")
    if shared := shared or length * metadata.count("expert_shared_count"):
        parts |= gated_ffn(plan.width, shared, "_shexp")
    return parts


def feed_forward(plan: Blueprint, block: int) -> Shapes:
    is_dense = not plan.experts or block < plan.metadata.count("leading_dense_block_count")
    return dense_ffn(plan, block) if is_dense else expert_ffn(plan)


def normed_ffn(plan: Blueprint, block: int, norm: str = "ffn_norm") -> Shapes:
    return norms(plan, norm) | feed_forward(plan, block)


def ngram_table(plan: Blueprint) -> Shapes:
    rows = sum(plan.metadata.numbers("ple.head_vocab_sizes", limit=2**32))
    length = plan.metadata.required("embedding_length_per_layer_input")
    return {"per_layer_token_embd": (length, rows)}


def ngram_values(plan: Blueprint) -> int:
    """That one block looks up in that table for a token."""
    required = plan.metadata.required
    heads = (required("ple.ngram_size") - 1) * required("ple.heads_per_ngram")
    return heads * required("embedding_length_per_layer_input")


def stream_mixing(plan: Blueprint) -> Shapes:
    """Hyper-connections: how several residual streams enter and leave attention and the FFN."""
    streams = plan.metadata.required("hyper_connection.count")
    mixes = (2 + streams) * streams
    shapes: Shapes = {"fn": (streams * plan.width, mixes), "base": (mixes,), "scale": (3,)}
    return {f"hc_{at}_{part}": shape for at in ("attn", "ffn") for part, shape in shapes.items()}


def without(parts: Shapes, *prefixes: str) -> Shapes:
    return {part: shape for part, shape in parts.items() if not part.startswith(prefixes)}
