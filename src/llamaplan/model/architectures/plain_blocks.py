"""The tensors of blocks with ordinary attention, over all tokens or a window."""

from __future__ import annotations

from typing import TYPE_CHECKING

from llamaplan.model.architectures import parts
from llamaplan.model.architectures.parts import (
    Shapes,
    attention,
    feed_forward,
    is_mtp,
    normed_ffn,
    norms,
)

if TYPE_CHECKING:
    from llamaplan.model.architectures.blueprint import Blueprint


def llama(plan: Blueprint, block: int) -> Shapes:
    return attention(plan, block) | normed_ffn(plan, block)


def llama4(plan: Blueprint, block: int) -> Shapes:
    own = attention(plan, block) | norms(plan, "ffn_norm")
    if (block + 1) % plan.metadata.required("interleave_moe_layer_step"):
        return own | parts.dense_ffn(plan, block)
    length = plan.metadata.required("expert_feed_forward_length")
    return own | parts.expert_ffn(plan) | parts.gated_ffn(plan.width, length, "_shexp")


def qwen3(plan: Blueprint, block: int) -> Shapes:
    return attention(plan, block, qk_norm=True) | normed_ffn(plan, block)


def gemma3(plan: Blueprint, block: int) -> Shapes:
    return qwen3(plan, block) | norms(plan, "post_attention_norm", "post_ffw_norm")


def gemma4(plan: Blueprint, block: int) -> Shapes:
    metadata, width = plan.metadata, plan.width
    slides = metadata.of_block("attention.sliding_window_pattern", block)
    own = attention(plan, block, qk_norm=True, suffix="_swa" if slides else "")
    if "value_is_key" in plan.traits and not slides:
        del own["attn_v"]
    own |= norms(plan, "post_attention_norm", "ffn_norm", "post_ffw_norm")
    own |= parts.dense_ffn(plan, block) | {"layer_output_scale": (1,)}
    if plan.experts:
        own |= norms(plan, "pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2")
        own |= parts.expert_ffn(plan, fused=True)
        own |= {"ffn_gate_inp.scale": (width,), "ffn_down_exps.scale": (plan.experts,)}
    if length := metadata.count("embedding_length_per_layer_input"):
        own |= {"inp_gate": (width, length), "proj": (length, width), "post_norm": (width,)}
    return own


def per_layer_embeddings(plan: Blueprint) -> Shapes:
    if not (length := plan.metadata.count("embedding_length_per_layer_input")):
        return {}
    return {
        "per_layer_token_embd": (length * plan.metadata.blocks, plan.vocab_size),
        "per_layer_model_proj": (plan.width, length * plan.metadata.blocks),
        "per_layer_proj_norm": (length,),
    }


def glimmer(plan: Blueprint, block: int) -> Shapes:
    return gemma3(plan, block) | {"attn_gate": (plan.width, plan.heads * plan.head_length)}


def head_gated(plan: Blueprint, block: int) -> Shapes:
    """Laguna and Step."""
    gates = plan.metadata.of_block("attention.head_count", block)
    if "gate_per_value" in plan.traits:
        gates *= plan.head_length
    own = attention(plan, block, qk_norm=True) | {"attn_gate": (plan.width, gates)}
    return own | _ffn_dense_in_mtp(plan, block)


def _ffn_dense_in_mtp(plan: Blueprint, block: int) -> Shapes:
    chosen = parts.dense_ffn if is_mtp(plan, block) else feed_forward
    return norms(plan, "ffn_norm") | chosen(plan, block)


def mimo(plan: Blueprint, block: int) -> Shapes:
    own = attention(plan, block) | _ffn_dense_in_mtp(plan, block)
    if "fused_qkv" in plan.traits:
        length = sum(own.pop(f"attn_{x}")[1] for x in "qkv")
        own["attn_qkv"] = (plan.width, length)
    slides = plan.metadata.of_block("attention.sliding_window_pattern", block)
    return own | ({"attn_sinks": (plan.heads,)} if slides else {})


def hunyuan(plan: Blueprint, block: int) -> Shapes:
    return {part.removesuffix(".bias"): shape for part, shape in qwen3(plan, block).items()}


def glm4(plan: Blueprint, block: int) -> Shapes:
    return attention(plan, block) | normed_ffn(plan, block, "post_attention_norm")


def minimax_m2(plan: Blueprint, block: int) -> Shapes:
    own = llama(plan, block)
    return own | {"attn_q_norm": own["attn_q"][1:], "attn_k_norm": own["attn_k"][1:]}


def minimax_m3(plan: Blueprint, block: int) -> Shapes:
    own = qwen3(plan, block)
    return own | (parts.plain_indexer(plan) if "ffn_gate_inp" in own else {})


def gpt_oss(plan: Blueprint, block: int) -> Shapes:
    ffn = feed_forward(plan, block)
    return (
        attention(plan, block, bias=True)
        | norms(plan, "post_attention_norm", "attn_output.bias")
        | {"attn_sinks": (plan.heads,)}
        | ffn
        | {f"{part}.bias": shape[1:] for part, shape in ffn.items()}
    )


def inkling(plan: Blueprint, block: int) -> Shapes:
    metadata, width, heads = plan.metadata, plan.width, plan.heads
    own, taps = attention(plan, block), metadata.required("shortconv.l_cache")
    relative = metadata.required("attention.relative_length")
    own |= parts.expert_ffn(plan, fused=True) | {
        "exp_probs_b.bias": (plan.experts,),
        "attn_gate": own["attn_q"],
        "attn_rel": (width, heads * relative),
        "attn_q_clip": (plan.head_length, heads),
        "attn_rel_clip": (relative, heads),
        "attn_sink_proj": (width, heads),
        **{f"attn_{x}_conv": (taps, own["attn_k"][1]) for x in "kv"},
        **{f"{at}_post_conv": (taps, width) for at in ("attn", "ffn")},
        **norms(plan, "ffn_res_query", "ffn_norm"),
    }
    if metadata.of_block("attention.sliding_window_pattern", block):
        own |= norms(plan, "attn_norm") | (norms(plan, "attn_res_query") if block else {})
        own["attn_rel_bias"] = (relative, metadata.required("attention.sliding_window"))
    else:
        own |= norms(plan, *(f"attn_{x}_inp_norm" for x in "qkv")) | {"attn_res_query": (width, 3)}
        own |= {f"attn_{x}_conv_proj": (width, taps * plan.kv_heads) for x in "kv"}
        own["attn_rel_bias"] = (relative, metadata.required("attention.relative_extent"))
    if metadata.count("loop.start") <= block < metadata.count("loop.end"):
        rank, own["loop_msg_query"] = metadata.required("loop.gate_rank"), (width, 4)
        for at in ("q", "k", "v", "ffn"):
            own[f"loop_{at}_ctrl_down"] = (2 * width, rank)
            own |= {f"loop_{at}_ctrl_{gate}": (rank, width) for gate in ("gain", "forget")}
    return own
