"""The tensors of blocks that cache a latent, alone or between blocks of delta attention."""

from __future__ import annotations

from typing import TYPE_CHECKING

from llamaplan.model.architectures import parts
from llamaplan.model.architectures.parts import Shapes, is_mtp, normed_ffn, norms, without

if TYPE_CHECKING:
    from llamaplan.model.architectures.blueprint import Blueprint


def deepseek(plan: Blueprint, block: int) -> Shapes:
    return parts.latent_attention(plan) | normed_ffn(plan, block)


def indexed_deepseek(plan: Blueprint, block: int) -> Shapes:
    has_own = plan.metadata.of_block("attention.indexer.types", block, 1) or is_mtp(plan, block)
    return deepseek(plan, block) | (parts.lightning_indexer(plan) if has_own else {})


def deepseek4(plan: Blueprint, block: int) -> Shapes:
    metadata, own = plan.metadata, _windowed_latent(plan, block)
    if ratio := metadata.of_block("attention.compress_ratios", block):
        own |= _compressor(plan, "attn", plan.head_length, ratio)
    if ratio == 4:
        own |= parts.indexer_query(plan)
        own |= _compressor(plan, "indexer", parts.indexer_size(plan)[1], ratio)
    if block < metadata.count("hash_layer_count"):  # a table routes each token
        own["ffn_gate_tid2eid"] = (metadata.required("expert_used_count"), plan.vocab_size)
        own = without(own, "exp_probs_b")
    return own


def deepseek41(plan: Blueprint, block: int) -> Shapes:
    metadata, width, length = plan.metadata, plan.width, plan.head_length
    own = _windowed_latent(plan, block) | {"exp_probs_b_vl.bias": (plan.experts,)}
    if block in metadata.numbers("attention.kv_source_layers"):
        _, key_length = parts.indexer_size(plan)
        own |= {"attn_compressor_kv": (width, length), "attn_compressor_norm": (length,)}
        own |= {"indexer.attn_k": (length, key_length), "indexer.k_norm": (key_length,)}
        if metadata.of_block("attention.compress_ratios", block) > 1:
            own["attn_compressor_gate"] = (width, length)
    if block in metadata.numbers("attention.indexer.source_layers"):
        own |= parts.indexer_query(plan)
    if block in metadata.numbers("ple.layers"):
        streams = metadata.required("hyper_connection.count")
        own["engram_kv"] = (parts.ngram_values(plan), width * (streams + 1))
        own["engram_gate"] = (width, streams)
    return own


def _windowed_latent(plan: Blueprint, block: int) -> Shapes:
    length, groups = plan.head_length, plan.metadata.required("attention.output_group_count")
    rank = groups * plan.metadata.required("attention.output_lora_rank")
    own = parts.low_rank_query(plan, length) | {
        "attn_sinks": (plan.heads,),
        "attn_kv": (plan.width, length),
        "attn_kv_a_norm": (length,),
        "attn_output_a": (plan.heads * length // groups, rank),
        "attn_output_b": (rank, plan.width),
    }
    return own | parts.stream_mixing(plan) | normed_ffn(plan, block)


def _compressor(plan: Blueprint, owner: str, length: int, ratio: int) -> Shapes:
    width = length * (2 if ratio == 4 else 1)  # spans of four overlap
    return {
        f"{owner}_compressor_kv": (plan.width, width),
        f"{owner}_compressor_gate": (plan.width, width),
        f"{owner}_compressor_ape": (width, ratio),
        f"{owner}_compressor_norm": (length,),
    }


def stream_merging(plan: Blueprint) -> Shapes:
    streams = plan.metadata.required("hyper_connection.count")
    return {
        "output_hc_fn": (streams * plan.width, streams),
        "output_hc_base": (streams,),
        "output_hc_scale": (1,),
    }


def ling(plan: Blueprint, block: int) -> Shapes:
    if plan.metadata.of_block("attention.head_count_kv", block):
        return deepseek(plan, block) | {"attn_gate": (plan.width, plan.heads)}
    own = parts.delta_attention(plan, low_rank="")
    own |= {"ssm_a": (1, plan.heads), "ssm_f_a": own["attn_q"], "ssm_g_a": own["attn_q"]}
    return own | normed_ffn(plan, block)


def kimi_k3(plan: Blueprint, block: int) -> Shapes:
    if plan.metadata.of_block("attention.head_count_kv", block):
        own = parts.latent_attention(plan)
        own["attn_gate"] = own["attn_output"][::-1]
    else:
        own = parts.delta_attention(plan, low_rank="f")
        own["ssm_g"] = own["attn_q"]
    own |= norms(plan, "attn_res_score", "ffn_res_score") | normed_ffn(plan, block)
    if "ffn_gate_inp" in own and (latent := plan.metadata.count("expert_latent_length")):
        own |= parts.expert_ffn(plan, latent) | {
            "ffn_routed_down": (plan.width, latent),
            "ffn_routed_up": (latent, plan.width),
            "ffn_routed_norm": (latent,),
        }
    return own


def glm5_flash(plan: Blueprint, block: int) -> Shapes:
    if plan.metadata.of_block("attention.head_count_kv", block):
        _, length = parts.indexer_size(plan)
        own = indexed_deepseek(plan, block) | {
            "indexer_compressor_gate": (plan.width, length),
            "indexer_compressor_ape": (length, plan.metadata.required("attention.indexer.kpool")),
        }
    else:
        own = parts.delta_attention(plan, low_rank="fg") | normed_ffn(plan, block)
    return own | ({} if is_mtp(plan, block) else parts.stream_mixing(plan))
