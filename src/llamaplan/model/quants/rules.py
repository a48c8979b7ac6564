"""Which tensor gets which type in llama-quantize, after llama.cpp's src/llama-quant.cpp."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from llamaplan.model.architectures.blueprint import Blueprint
from llamaplan.model.architectures.layers import is_listed
from llamaplan.model.quants.tensor_types import Shape, tensor_type
from llamaplan.model.tables import read_table

Mix = dict[str, str]  # the type of each matrix that can be quantized, by its name
TypeRecipe = Sequence[Sequence[str]]  # (regex, type) pairs; the first match wins

_LOWEST = {"IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ2_M"}
# Today's quantizer counts attn_kv_b too, but the files that hold one are older than that.
_VALUE_PARTS = {"attn_v", "attn_qkv"}
_FALLBACKS = {"q2_K": "q4_0", "q3_K": "q4_0", "q4_K": "q5_0", "q5_K": "q5_1", "q6_K": "q8_0"}


def matrices(plan: Blueprint) -> dict[str, Shape]:
    """The tensors that the quantizer touches."""
    return {name: shape for name, shape in plan.shapes.items() if name not in plan.kept_types}


@lru_cache(maxsize=2**14)
def part_of(name: str) -> str:
    """`attn_q` of `blk.3.attn_q.weight`."""
    return name.split(".")[-2]


def block_of(name: str) -> int:
    return int(name.split(".")[1]) if name.startswith("blk.") else 0


@lru_cache(maxsize=4096)
def fitting_type(type_name: str, shape: Shape) -> str:
    """The type itself, or the quantizer's fallback where its blocks do not divide the rows."""
    kind = tensor_type(type_name)
    if kind.fits(shape):
        return kind.name
    by_bits = "iq4_nl" if kind.bits < 4.5 else "q5_0" if kind.bits < 6 else "q8_0"
    fallback = _FALLBACKS.get(kind.name, by_bits)
    return fallback if tensor_type(fallback).fits(shape) else "f16"


def keeps_fp4(plan: Blueprint, type_name: str) -> bool:
    """Experts that were trained in MXFP4 are published in it, rather than in a larger type."""
    is_larger = tensor_type(type_name).bits >= tensor_type("mxfp4").bits
    return plan.architecture == "gpt-oss" or (
        is_larger and is_listed(plan.architecture, "fp4_experts")
    )


def mix_by_recipe(plan: Blueprint, recipe: TypeRecipe) -> Mix:
    rules = [(re.compile(pattern), type_name) for pattern, type_name in recipe]
    mix = {}
    for name, shape in matrices(plan).items():
        if not (type_name := next((kind for rule, kind in rules if rule.search(name)), None)):
            raise plan.metadata.fault(f"has a recipe that gives {name} no type")
        mix[name] = fitting_type(type_name, shape)
    return mix


def mix_by_rules(plan: Blueprint, quant: str, *, imatrix: bool) -> Mix:
    shapes = matrices(plan)
    values = [name for name in shapes if part_of(name) in _VALUE_PARTS]
    rules = _Rules(
        plan,
        quant,
        imatrix,
        base=read_table("quants.toml")["standard"][quant][0],
        blocks=plan.metadata.blocks,
        value_order={name: index for index, name in enumerate(values)},
    )
    return {name: fitting_type(rules.type_of(name, shape), shape) for name, shape in shapes.items()}


def _gets_more_bits(index: int, count: int) -> bool:
    return index < count // 8 or index >= 7 * count // 8 or (index - count // 8) % 3 == 2


@dataclass(frozen=True)
class _Rules:
    plan: Blueprint
    quant: str
    imatrix: bool
    base: str
    blocks: int
    value_order: dict[str, int]

    def type_of(self, name: str, shape: Shape) -> str:
        part = part_of(name)
        if part.endswith("_exps") and keeps_fp4(self.plan, self.base):
            return "mxfp4"
        if self.base in ("f32", "f16", "bf16", "q8_0"):
            return self.base
        if self.quant == "MXFP4_MOE":
            return "mxfp4" if len(shape) > 2 else "q8_0"
        is_tied = "tied_embeddings" in self.plan.traits
        if part == "output" or (part.endswith("token_embd") and is_tied):
            if not tensor_type(self.base).fits(shape):
                return "q8_0"
            return "q5_K" if self.quant in _LOWEST or self.quant == "IQ3_XXS" else "q6_K"
        return self._exception(name, part) or self.base

    def _exception(self, name: str, part: str) -> str | None:
        quant = self.quant
        if part.endswith("token_embd"):
            if quant in ("IQ2_S", "IQ2_M", "IQ3_XXS"):
                return "iq3_s"
            return "q2_K" if quant in _LOWEST else None
        if quant in _LOWEST:
            return self._lowest(part, block_of(name))
        if part in _VALUE_PARTS:
            return self._value(self.value_order[name])
        if part == "attn_k" and self.plan.experts == 8:
            return "q8_0"
        if part in ("attn_k", "attn_q"):
            return {"IQ3_XS": "iq3_xxs", "IQ3_XXS": "iq2_s"}.get(quant)
        if part == "attn_output":
            return self._attention_output()
        if part.startswith("ffn_down"):
            return self._down(block_of(name))
        if quant == "IQ3_XS" and part.startswith(("ffn_gate", "ffn_up")):
            return "iq3_xxs" if self.blocks // 8 <= block_of(name) < 7 * self.blocks // 8 else None
        return None

    @property
    def _grouped(self) -> bool:
        heads = self.plan.metadata.count("attention.head_count")
        return heads >= 4 * self.plan.metadata.count("attention.head_count_kv", heads) > 0

    def _lowest(self, part: str, block: int) -> str | None:
        raised = "iq3_s" if self.quant in ("IQ2_S", "IQ2_M") else "q2_K"
        if part in _VALUE_PARTS:
            return "q4_K" if self._grouped or self.plan.experts >= 4 else raised
        if self.plan.experts == 8 and part in ("attn_k", "attn_output"):
            return "q4_K" if part == "attn_k" else "q5_K"
        if part.startswith("ffn_down"):
            # The engine counts tensors here, so a shared expert uses up the quota twice as fast.
            dense = self.plan.metadata.count("leading_dense_block_count")
            shared = f"blk.{block}.ffn_down_shexp.weight" in self.plan.shapes
            index = block + (block - dense + part.endswith("_shexp") if shared else 0)
            return raised if index < self.blocks // 8 else None
        if part == "attn_output" and self.quant not in ("IQ2_XXS", "IQ2_XS"):
            return "iq2_xxs" if self.quant.startswith("IQ1") else raised
        return None

    def _value(self, index: int) -> str:
        quant = self.quant
        if self.plan.experts == 8:
            return "q8_0"
        chosen = {"Q2_K": "q3_K", "IQ3_M": "q4_K", "Q3_K_L": "q5_K"}.get(quant, self.base)
        if self._grouped and quant in ("Q2_K", "Q2_K_S", "IQ3_XXS", "IQ3_XS", "IQ3_S"):
            chosen = "q4_K"
        elif quant == "IQ3_XXS" and not self.imatrix:
            chosen = "iq3_s"
        elif quant == "Q3_K_M":
            chosen = "q5_K" if index < 2 else "q4_K"
        elif quant in ("Q4_K_M", "Q5_K_M") and _gets_more_bits(index, len(self.value_order)):
            chosen = "q6_K"
        elif (self._grouped and quant.startswith("IQ4")) or (quant == "Q4_K_S" and index < 4):
            chosen = "q5_K"
        is_70b = self.plan.architecture == "llama" and self.blocks == 80 and self._grouped
        return "q5_K" if is_70b and chosen in ("q3_K", "q4_K") else chosen

    def _attention_output(self) -> str | None:
        if self.plan.experts == 8:
            raised = self.quant.startswith(("IQ3", "IQ4", "Q4_K"))
            return "q5_K" if raised or self.quant in ("Q2_K", "Q3_K_S", "Q3_K_M") else None
        return {
            "Q2_K": "q3_K",
            "IQ3_XXS": "iq3_s",
            "IQ3_M": "q4_K",
            "Q3_K_M": "q4_K",
            "Q3_K_L": "q5_K",
        }.get(self.quant)

    def _down(self, block: int) -> str | None:
        quant, early = self.quant, block < self.blocks // 8
        more_bits = _gets_more_bits(block, self.blocks)
        if quant in ("Q4_K_M", "Q5_K_M"):
            return "q6_K" if more_bits else None
        if quant == "Q3_K_M":
            return "q5_K" if block < self.blocks // 16 else "q4_K"
        if quant == "IQ3_M" and (early or (self.plan.experts == 8 and more_bits)):
            return "q4_K"
        if quant == "IQ3_XXS" and not self.imatrix:
            return "q4_K" if early else "q3_K"
        choices = {"Q2_K": "q3_K", "Q3_K_L": "q5_K"}
        if early:
            choices |= {"Q2_K_S": "q4_K", "Q4_K_S": "q5_K"}
            if self.imatrix:
                choices |= {"Q4_0": "q4_1", "Q5_0": "q5_1"}
            else:
                choices |= {"IQ4_NL": "q5_K", "IQ4_XS": "q5_K"}
        return choices.get(quant)
