"""A Model from metadata and tensors, wherever they came from."""

from collections.abc import Sequence

from llamaplan.domain import CodedWarning, Model, Tensor, TypeSource, Warn
from llamaplan.model.architectures.layers import (
    describe_layers,
    is_listed,
    repeated_blocks,
    window_tokens,
)
from llamaplan.model.architectures.sparse import SPARSE_ARCHITECTURES
from llamaplan.model.limits import MAX_VOCAB_SIZE
from llamaplan.model.metadata import Metadata
from llamaplan.model.quants.tensor_types import find_type


def assemble_model(
    architecture: str,
    metadata: Metadata,
    tensors: Sequence[Tensor],
    *,
    name: str,
    quant: str,
    spec: str,
    type_source: TypeSource,
    warnings: Sequence[CodedWarning] = (),
) -> Model:
    blocks = metadata.blocks
    if stray := next((t for t in tensors if (t.block or 0) >= blocks), None):
        raise metadata.fault(f"has the tensor {stray.name}, but only {blocks} blocks")
    layers = describe_layers(architecture, metadata, tensors)
    mixes = any(layer.heads or layer.state_elements for layer in layers)
    if not mixes and is_listed(architecture, "known"):
        raise metadata.fault("has no block that attends or keeps a state")
    slides = any(layer.cache.endswith("window") for layer in layers)
    expert_count = metadata.count("expert_count")
    # No engine is refused on a guess at a table's type.
    told = {t.type_name for t in tensors if type_source != "guessed" or not t.is_lookup_table}
    kinds = [kind for name in sorted(told) if (kind := find_type(name))]
    return Model(
        name=name,
        quant=quant,
        spec=spec,
        architecture=architecture,
        tensors=tuple(tensors),
        layers=layers,
        metadata=dict(metadata.values),
        vocab_size=_vocab_size(metadata, tensors),
        embedding_length=metadata.required("embedding_length"),
        context_length=metadata.required("context_length", limit=2**32),
        expert_count=expert_count,
        experts_used=expert_count and metadata.required("expert_used_count", limit=expert_count),
        window_tokens=window_tokens(architecture, metadata) if slides else 0,
        mtp_blocks=blocks - metadata.main_blocks,
        type_source=type_source,
        ik_only_types=tuple(kind.name for kind in kinds if kind.engines == "ik"),
        mainline_only_types=tuple(kind.name for kind in kinds if kind.engines == "mainline"),
        repeats=repeated_blocks(metadata),
        warnings=(*warnings, *_cache_warnings(architecture, metadata)),
    )


def _vocab_size(metadata: Metadata, tensors: Sequence[Tensor]) -> int:
    for tensor in tensors:
        if tensor.name == "token_embd.weight" and len(tensor.shape) > 1:
            if tensor.shape[1] > MAX_VOCAB_SIZE:
                raise metadata.fault(f"has more than {MAX_VOCAB_SIZE:,} tokens, the limit")
            return tensor.shape[1]
    return metadata.required("vocab_size", limit=MAX_VOCAB_SIZE)


def _cache_warnings(architecture: str, metadata: Metadata) -> list[CodedWarning]:
    """A cache that no class describes is priced as plain attention, and never silently."""
    if is_listed(architecture, "unchecked"):
        return [Warn.ARCHITECTURE_UNCHECKED(architecture=architecture)]
    has_special_keys = any(is_listed(key, "special_cache_keys") for key in metadata.values)
    if has_special_keys and architecture not in SPARSE_ARCHITECTURES:
        return [Warn.CACHE_ESTIMATED(architecture=architecture, cause="has a special cache")]
    if not is_listed(architecture, "known"):
        return [Warn.CACHE_ESTIMATED(architecture=architecture, cause="is unknown to llamaplan")]
    return []
