"""The tensors that llama.cpp's converter writes for each architecture, from its metadata."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from llamaplan.model.architectures import latent_blocks as latent
from llamaplan.model.architectures import plain_blocks as plain
from llamaplan.model.architectures import recurrent_blocks as recurrent
from llamaplan.model.architectures.parts import Shapes, is_mtp, ngram_table, norms

if TYPE_CHECKING:
    from llamaplan.model.architectures.blueprint import Blueprint

_WITHOUT_SUFFIX = ("ssm_a", "ssm_d", "exp_probs_b")
_WITH_OWN_NORMS = ("inkling2_loop", "qwen4exp")


def all_shapes(plan: Blueprint) -> Shapes:
    architecture, table = plan.architecture, (plan.width, plan.vocab_size)
    if architecture not in _BLOCKS:
        raise plan.metadata.fault(f"lists no tensors, and those of '{architecture}' are not known")
    shapes: Shapes = {"token_embd": table}
    if architecture != "qwen4exp":
        shapes |= norms(plan, "output_norm")
    if "tied_embeddings" not in plan.traits:
        shapes["output"] = table
    if "rope_freqs" in plan.traits:
        shapes["rope_freqs"] = (plan.head_length // 2,)
    if architecture in _OUTSIDE_BLOCKS:
        shapes |= _OUTSIDE_BLOCKS[architecture](plan)
    shapes = {_with_suffix(part): shape for part, shape in shapes.items()}
    for block in range(plan.metadata.blocks):
        own = {} if architecture in _WITH_OWN_NORMS else norms(plan, "attn_norm")
        own |= _BLOCKS[architecture](plan, block)
        if is_mtp(plan, block):
            own |= _mtp(plan)
        shapes |= {f"blk.{block}.{_with_suffix(part)}": shape for part, shape in own.items()}
    return shapes


def _with_suffix(part: str) -> str:
    is_whole = part.endswith((".bias", ".scale")) or part in _WITHOUT_SUFFIX
    return part if is_whole else f"{part}.weight"


def _mtp(plan: Blueprint) -> Shapes:
    has_own_name = plan.architecture in ("bailingmoe3", "mimo2")
    last_norm = "layer_output_norm" if has_own_name else "nextn.shared_head_norm"
    own = norms(plan, "nextn.enorm", "nextn.hnorm", last_norm)
    own["nextn.eh_proj"] = (2 * plan.width, plan.width)
    table = (plan.width, plan.vocab_size)
    if plan.architecture == "step35":
        return own | {"nextn.shared_head_head": table}
    if plan.architecture in ("glm4moe", "deepseek32") and "mtp_without_tables" not in plan.traits:
        return own | {"nextn.embed_tokens": table, "nextn.shared_head_head": table}
    return own


_BLOCKS: dict[str, Callable[[Blueprint, int], Shapes]] = {
    "bailingmoe3": latent.ling,
    "deepseek2": latent.deepseek,
    "deepseek32": latent.indexed_deepseek,
    "deepseek4": latent.deepseek4,
    "deepseek41": latent.deepseek41,
    "gemma3": plain.gemma3,
    "gemma4": plain.gemma4,
    "glm-dsa": latent.indexed_deepseek,
    "glm4moe": plain.glm4,
    "glm5-next": latent.glm5_flash,
    "gpt-oss": plain.gpt_oss,
    "granitemoe": plain.llama,
    "hy_v3": plain.hunyuan,
    "inkling2_loop": plain.inkling,
    "kimi-k3": latent.kimi_k3,
    "laguna": plain.head_gated,
    "llama": plain.llama,
    "llama4": plain.llama4,
    "mimo2": plain.mimo,
    "minimax-m2": plain.minimax_m2,
    "minimax-m3": plain.minimax_m3,
    "mistral4": latent.deepseek,
    "muse-glimmer": plain.glimmer,
    "nemotron_h_moe": recurrent.nemotron,
    "qwen3": plain.qwen3,
    "qwen35": recurrent.hybrid_qwen,
    "qwen35moe": recurrent.hybrid_qwen,
    "qwen3moe": plain.qwen3,
    "qwen3next": recurrent.hybrid_qwen,
    "qwen4exp": recurrent.qwen4,
    "step35": plain.head_gated,
}
_OUTSIDE_BLOCKS: dict[str, Callable[[Blueprint], Shapes]] = {
    "deepseek4": latent.stream_merging,
    "deepseek41": ngram_table,
    "gemma4": plain.per_layer_embeddings,
    "inkling2_loop": lambda plan: norms(plan, "token_embd_norm", "output_res_query"),
    "kimi-k3": lambda plan: norms(plan, "output_res_score"),
    "qwen4exp": recurrent.qwen4_outside,
}
