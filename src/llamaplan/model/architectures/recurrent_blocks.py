"""The tensors of models that put ordinary attention between recurrent blocks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from llamaplan.model.architectures import parts
from llamaplan.model.architectures.parts import (
    Shapes,
    attention,
    is_mtp,
    normed_ffn,
    norms,
    without,
)

if TYPE_CHECKING:
    from llamaplan.model.architectures.blueprint import Blueprint


def hybrid_qwen(plan: Blueprint, block: int) -> Shapes:
    interval = plan.metadata.required("full_attention_interval")
    attends = (block + 1) % interval == 0 or is_mtp(plan, block)
    own = parts.gated_attention(plan, block) if attends else parts.gated_delta_net(plan)
    own |= normed_ffn(plan, block, "post_attention_norm")
    return own | (norms(plan, "ffn_gate_inp_shexp") if plan.experts else {})


def qwen4(plan: Blueprint, block: int) -> Shapes:
    """Its residual streams have norms of their own, in place of the usual ones."""
    metadata, own = plan.metadata, without(hybrid_qwen(plan, block), "post_attention_norm")
    streams = metadata.required("hyper_connection.count")
    wide = streams * plan.width
    if "attn_q" in own:
        own |= parts.plain_indexer(plan)
    for at in ("hc_attn", "hc_ffn"):
        own |= _low_rank_mixing(plan, at) | {f"{at}_inject": (wide, streams)}
    if block in metadata.numbers("ple.layers"):
        own |= {f"ple_norm_{part}": (wide,) for part in ("key", "query", "conv")} | {
            "ple_key": (parts.ngram_values(plan), wide),
            "ple_value": (parts.ngram_values(plan), plan.width),
            "ple_conv1d": (metadata.required("ple.conv_kernel"), wide),
        }
    return own


def qwen4_outside(plan: Blueprint) -> Shapes:
    return _low_rank_mixing(plan, "output_hc") | parts.ngram_table(plan)


def _low_rank_mixing(plan: Blueprint, at: str) -> Shapes:
    wide = plan.metadata.required("hyper_connection.count") * plan.width
    rank = plan.metadata.required("hyper_connection.low_rank")
    return {f"{at}_norm": (wide,), f"{at}_down": (wide, rank), f"{at}_up": (rank, wide)}


def nemotron(plan: Blueprint, block: int) -> Shapes:
    """One of Mamba, attention and experts. Only the MTP block has two."""
    metadata = plan.metadata
    own = attention(plan, block) if metadata.of_block("attention.head_count_kv", block) else {}
    if not metadata.of_block("feed_forward_length", block):
        return own or parts.mamba2(plan)
    if own:
        own |= norms(plan, "post_attention_norm")
    if latent := metadata.count("moe_latent_size"):
        own |= {"ffn_latent_down": (plan.width, latent), "ffn_latent_up": (latent, plan.width)}
    own |= without(parts.expert_ffn(plan, latent), "ffn_gate_exps", "ffn_gate_shexp")
    return own | {"exp_probs_b.bias": (plan.experts,)}
