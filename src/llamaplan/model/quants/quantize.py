"""The best account of a file's tensors from what is known of it: a recipe, the rules, a guess."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from llamaplan.domain import CodedWarning, Model, TypeSource, Warn
from llamaplan.model.architectures.blueprint import Blueprint
from llamaplan.model.assemble import assemble_model
from llamaplan.model.metadata import Metadata
from llamaplan.model.quants.counts import mix_by_counts
from llamaplan.model.quants.guess import guess_mix
from llamaplan.model.quants.names import standard_name
from llamaplan.model.quants.rules import Mix, TypeRecipe, fitting_type, mix_by_recipe, mix_by_rules
from llamaplan.model.quants.scaling import family_of, is_expert, mix_bytes, scale_to_size
from llamaplan.model.quants.tensor_types import Shape, sized_tensor, tensor_type

# MLA files hold attn_k_b and attn_v_b (mainline), attn_kv_b (legacy), or all three (ik).
MlaForm = Literal["mainline", "legacy", "ik"]
_EMBEDDINGS = "token_embd.weight"
_ROUNDING_BYTES = 0.01 * 2**30  # logs print GiB to two places
_CLOSE_ENOUGH = 0.005  # within this share of the size, logged counts are left as they are


@dataclass(frozen=True)
class FileFacts:
    quant: str
    size_bytes: int | None = None  # of the tensors, without the header
    type_counts: Mapping[str, int] | None = None
    recipe: TypeRecipe | None = None
    layout: MlaForm = "mainline"
    traits: frozenset[str] = frozenset()  # beyond the blueprint's own
    slack_bytes: float = _ROUNDING_BYTES  # by which the size may be off

    def allows(self, size_bytes: int | None) -> bool:
        """A size that is not known allows any."""
        if not (size_bytes and self.size_bytes):
            return True
        return abs(size_bytes - self.size_bytes) <= self.slack_bytes


def quantized_model(plan: Blueprint, facts: FileFacts, *, name: str, spec: str) -> Model:
    if facts.traits:
        plan = replace(plan, traits=plan.traits | facts.traits)
    plan = with_layout(plan, facts.layout)
    mix, source = _choose_mix(plan, facts)
    mix[_EMBEDDINGS] = _by_rows(mix[_EMBEDDINGS], plan.shapes[_EMBEDDINGS])
    mix |= plan.kept_types
    return assemble_model(
        plan.architecture,
        plan.metadata,
        [sized_tensor(name, shape, mix[name]) for name, shape in plan.shapes.items()],
        name=name,
        quant=facts.quant,
        spec=spec,
        type_source=source,
        warnings=[_guess_warning(facts)] if source == "guessed" else [],
    )


def with_layout(plan: Blueprint, layout: MlaForm) -> Blueprint:
    values = dict(plan.metadata.values)
    if layout == "mainline" or "attention.key_length_mla" not in values:
        return plan
    values["attention.key_length"] = values.pop("attention.key_length_mla")
    values["attention.value_length"] = values.pop("attention.value_length_mla")
    values["attention.head_count_kv"] = plan.heads
    traits = plan.traits | {"split_kv_b"} if layout == "ik" else plan.traits
    return replace(plan, metadata=Metadata(values, plan.metadata.origin), traits=traits)


def _choose_mix(plan: Blueprint, facts: FileFacts) -> tuple[Mix, TypeSource]:
    if facts.recipe:
        return mix_by_recipe(plan, facts.recipe), "recipe"
    if name := standard_name(facts.quant):
        usually_has_imatrix = name.startswith("IQ")
        for imatrix in (usually_has_imatrix, not usually_has_imatrix):
            mix = mix_by_rules(plan, name, imatrix=imatrix)
            if _agrees(plan, mix, facts):
                return mix, "rules"
    dealt = mix_by_counts(plan, facts.type_counts, facts.size_bytes) if facts.type_counts else None
    if dealt is None:
        return guess_mix(plan, facts.quant, facts.size_bytes), "guessed"
    if facts.size_bytes and abs(mix_bytes(plan, dealt) / facts.size_bytes - 1) > _CLOSE_ENOUGH:
        family = family_of(min(map(tensor_type, dealt.values()), key=lambda kind: kind.bits))
        movable = is_expert if plan.experts else dealt.__contains__
        dealt = scale_to_size(plan, dealt, facts.size_bytes, family, movable)
    return dealt, "guessed"


def _by_rows(type_name: str, shape: Shape) -> str:
    """The type without ik's interleaving, from which no engine can look one row up."""
    if tensor_type(type_name).interleave == 1:
        return type_name
    plain = tensor_type(type_name.rpartition("_")[0])
    return fitting_type(plain.name if plain.scale else "q8_0", shape)


def _agrees(plan: Blueprint, mix: Mix, facts: FileFacts) -> bool:
    if facts.size_bytes:
        return facts.allows(mix_bytes(plan, mix))
    counts = Counter((mix | plan.kept_types).values())
    return not facts.type_counts or counts == Counter(facts.type_counts)


def _guess_warning(facts: FileFacts) -> CodedWarning:
    basis = (
        "scaled to the size of a published file"
        if facts.size_bytes
        else "and its size may be off by 10% or more"
    )
    return Warn.GUESSED_TYPES(quant=facts.quant, basis=basis)
