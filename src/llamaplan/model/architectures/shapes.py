"""The tensors that llama.cpp's converter writes for an architecture, from its metadata."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from llamaplan.model.metadata import Metadata
from llamaplan.model.quants.tensor_types import Shape

Shapes = dict[str, Shape]


@dataclass(frozen=True)
class Blueprint:
    """A model before quantization.

    `traits` are what the metadata does not show: tied_embeddings, rope_freqs, qkv_bias, qk_norm,
    mtp_without_tables, and for MLA without the _mla keys, split_kv_b (ik's layout).
    """

    architecture: str
    metadata: Metadata
    vocab_size: int
    traits: frozenset[str] = frozenset()

    @cached_property
    def width(self) -> int:
        return self.metadata.required("embedding_length")

    @cached_property
    def heads(self) -> int:
        return self.metadata.required("attention.head_count")

    @cached_property
    def kv_heads(self) -> int:
        return self.metadata.count("attention.head_count_kv") or self.heads

    @cached_property
    def head_length(self) -> int:
        return self.metadata.count("attention.key_length") or max(self.width // self.heads, 1)

    @cached_property
    def experts(self) -> int:
        return self.metadata.count("expert_count")

    @cached_property
    def shapes(self) -> Shapes:
        """Every tensor's shape by its name, in the order of the blocks."""
        shapes: Shapes = {"token_embd.weight": (self.width, self.vocab_size)}
        shapes["output_norm.weight"] = (self.width,)
        if "tied_embeddings" not in self.traits:
            shapes["output.weight"] = (self.width, self.vocab_size)
        if "rope_freqs" in self.traits:
            shapes["rope_freqs.weight"] = (self.head_length // 2,)
        for block in range(self.metadata.blocks):
            parts = {"attn_norm": (self.width,)} | _BLOCKS[self.architecture](self, block)
            if block >= self.metadata.main_blocks:
                parts |= _mtp(self)
            for part, shape in parts.items():
                suffix = "" if part.endswith(".bias") or part == "ssm_a" else ".weight"
                shapes[f"blk.{block}.{part}{suffix}"] = shape
        if any(min(shape) < 1 for shape in shapes.values()):
            raise self.metadata.fault("gives a tensor no size")
        return shapes


def _norms(plan: Blueprint, *names: str) -> Shapes:
    return dict.fromkeys(names, (plan.width,))


def _attention(plan: Blueprint, *, qk_norm: bool = False, bias: bool = False) -> Shapes:
    query, key = plan.heads * plan.head_length, plan.kv_heads * plan.head_length
    parts: Shapes = {
        "attn_q": (plan.width, query),
        "attn_k": (plan.width, key),
        "attn_v": (plan.width, key),
        "attn_output": (query, plan.width),
    }
    if qk_norm or "qk_norm" in plan.traits:
        parts |= {"attn_q_norm": (plan.head_length,), "attn_k_norm": (plan.head_length,)}
    if bias or "qkv_bias" in plan.traits:
        parts |= {"attn_q.bias": (query,), "attn_k.bias": (key,), "attn_v.bias": (key,)}
    return parts


def _latent_attention(plan: Blueprint) -> Shapes:
    metadata, heads = plan.metadata, plan.heads
    rank = metadata.required("attention.kv_lora_rank")
    rope = metadata.required("rope.dimension_count")
    is_mainline = "attention.key_length_mla" in metadata.values
    suffix = "_mla" if is_mainline else ""
    key = metadata.required(f"attention.key_length{suffix}")
    value = metadata.required(f"attention.value_length{suffix}")
    query_rank = metadata.required("attention.q_lora_rank")
    parts: Shapes = {
        "attn_q_a_norm": (query_rank,),
        "attn_kv_a_norm": (rank,),
        "attn_q_a": (plan.width, query_rank),
        "attn_q_b": (query_rank, heads * key),
        "attn_kv_a_mqa": (plan.width, rank + rope),
        "attn_output": (heads * value, plan.width),
    }
    if is_mainline:
        return parts | {"attn_k_b": (key - rope, rank, heads), "attn_v_b": (rank, value, heads)}
    parts["attn_kv_b"] = (rank, heads * (key - rope + value))
    if "split_kv_b" in plan.traits:
        parts |= {"attn_k_b": (key - rope, rank * heads), "attn_v_b": (rank, value * heads)}
    return parts


def _gated_delta_net(plan: Blueprint) -> Shapes:
    inner, state, groups, heads, taps = (
        plan.metadata.required(f"ssm.{key}")
        for key in ("inner_size", "state_size", "group_count", "time_step_rank", "conv_kernel")
    )
    mixed = inner + 2 * groups * state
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


def _gated_ffn(plan: Blueprint, length: int, suffix: str = "", *stack: int) -> Shapes:
    return {
        f"ffn_gate{suffix}": (plan.width, length, *stack),
        f"ffn_up{suffix}": (plan.width, length, *stack),
        f"ffn_down{suffix}": (length, plan.width, *stack),
    }


def _feed_forward(plan: Blueprint, block: int) -> Shapes:
    metadata = plan.metadata
    if not plan.experts or block < metadata.count("leading_dense_block_count"):
        return _gated_ffn(plan, metadata.required("feed_forward_length"))
    length = metadata.count("expert_feed_forward_length") or metadata.count("feed_forward_length")
    parts: Shapes = {"ffn_gate_inp": (plan.width, plan.experts)}
    parts |= _gated_ffn(plan, length, "_exps", plan.experts)
    if metadata.count("expert_gating_func") == 2:  # sigmoid routers carry a balancing bias
        parts["exp_probs_b.bias"] = (plan.experts,)
    shared = metadata.count("expert_shared_feed_forward_length")
    if shared := shared or length * metadata.count("expert_shared_count"):
        parts |= _gated_ffn(plan, shared, "_shexp")
    return parts


def _mtp(plan: Blueprint) -> Shapes:
    parts = _norms(plan, "nextn.enorm", "nextn.hnorm", "nextn.shared_head_norm")
    parts["nextn.eh_proj"] = (2 * plan.width, plan.width)
    if "mtp_without_tables" in plan.traits:
        return parts
    table = (plan.width, plan.vocab_size)
    return parts | {"nextn.embed_tokens": table, "nextn.shared_head_head": table}


def _llama(plan: Blueprint, block: int) -> Shapes:
    return _attention(plan) | _norms(plan, "ffn_norm") | _feed_forward(plan, block)


def _qwen3(plan: Blueprint, block: int) -> Shapes:
    return _attention(plan, qk_norm=True) | _norms(plan, "ffn_norm") | _feed_forward(plan, block)


def _gemma3(plan: Blueprint, block: int) -> Shapes:
    return _qwen3(plan, block) | _norms(plan, "post_attention_norm", "post_ffw_norm")


def _glm4(plan: Blueprint, block: int) -> Shapes:
    return _attention(plan) | _norms(plan, "post_attention_norm") | _feed_forward(plan, block)


def _deepseek(plan: Blueprint, block: int) -> Shapes:
    return _latent_attention(plan) | _norms(plan, "ffn_norm") | _feed_forward(plan, block)


def _minimax(plan: Blueprint, block: int) -> Shapes:
    parts = _llama(plan, block)
    return parts | {"attn_q_norm": parts["attn_q"][1:], "attn_k_norm": parts["attn_k"][1:]}


def _gpt_oss(plan: Blueprint, block: int) -> Shapes:
    ffn = _feed_forward(plan, block)
    return (
        _attention(plan, bias=True)
        | _norms(plan, "post_attention_norm", "attn_output.bias")
        | {"attn_sinks": (plan.heads,)}
        | ffn
        | {f"{part}.bias": shape[1:] for part, shape in ffn.items()}
    )


def _hybrid_qwen(plan: Blueprint, block: int) -> Shapes:
    is_mtp = block >= plan.metadata.main_blocks
    if (block + 1) % plan.metadata.required("full_attention_interval") and not is_mtp:
        parts = _gated_delta_net(plan)
    else:  # Q is twice as wide, because it carries an output gate
        parts = _attention(plan, qk_norm=True)
        parts["attn_q"] = (plan.width, 2 * plan.heads * plan.head_length)
    parts |= _norms(plan, "post_attention_norm") | _feed_forward(plan, block)
    return parts | ({"ffn_gate_inp_shexp": (plan.width,)} if plan.experts else {})


_BLOCKS: dict[str, Callable[[Blueprint, int], Shapes]] = {
    "deepseek2": _deepseek,
    "gemma3": _gemma3,
    "glm4moe": _glm4,
    "gpt-oss": _gpt_oss,
    "granitemoe": _llama,
    "llama": _llama,
    "minimax-m2": _minimax,
    "qwen3": _qwen3,
    "qwen3moe": _qwen3,
    "qwen3next": _hybrid_qwen,
    "qwen35": _hybrid_qwen,
    "qwen35moe": _hybrid_qwen,
}
