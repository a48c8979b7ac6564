"""A few of a model's blocks as a model of their own."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from llamaplan.domain import InputError, MetadataValue, Model, Tensor
from llamaplan.model.architectures.layers import is_listed, layer_period
from llamaplan.model.assemble import assemble_model
from llamaplan.model.metadata import Metadata
from llamaplan.model.quants.tensor_types import find_type

_VOCAB_TENSORS = (
    "token_embd.weight",
    "output.weight",
    "output.bias",
    "per_layer_token_embd.weight",
)
_VOCAB_PARTS = (
    "ffn_gate_tid2eid.weight",
    "nextn.embed_tokens.weight",
    "nextn.shared_head_head.weight",
)
_ROUTER_PARTS = ("ffn_gate_inp.weight", "ffn_gate_inp.bias", "exp_probs_b.bias", "exp_probs_b")
_PER_LAYER_TABLES = ("per_layer_token_embd.weight", "per_layer_model_proj.weight")
_COUNTS_OF_FIRST = ("leading_dense_block_count", "hash_layer_count")
# llama.cpp takes a deepseek2 of this many blocks for DeepSeek-V2-Lite, which has other tensors.
_LITE_BLOCK_COUNTS = (26, 27)


def can_slice(model: Model) -> bool:
    return not model.repeats and not is_listed(model.architecture, "unchecked")


def slice_model(
    model: Model,
    blocks: Sequence[int],
    *,
    vocab_size: int | None = None,
    expert_count: int | None = None,
    keeps_mtp: bool = False,
) -> Model:
    """The blocks, renumbered from 0. Choose them in whole, aligned periods (`layer_period`)."""
    main_blocks = model.main_blocks
    if not can_slice(model):
        raise _refusal(model, "no engine has been seen to load one, so measure the real file")
    if not blocks or not all(0 <= block < main_blocks for block in blocks):
        raise _refusal(model, f"choose at least one block, from 0 to {main_blocks - 1}")
    experts = expert_count if expert_count and model.expert_count else model.expert_count
    if experts < model.experts_used:
        raise _refusal(model, f"keep at least the {model.experts_used} experts that a token uses")
    vocab_size = vocab_size or model.vocab_size

    by_block: dict[int | None, list[Tensor]] = {}
    for tensor in model.tensors:
        by_block.setdefault(tensor.block, []).append(tensor)
    tensors = [_outer_tensor(t, model, vocab_size, len(blocks)) for t in by_block.get(None, [])]
    mtp_blocks = range(main_blocks, model.block_count) if keeps_mtp else ()
    if model.architecture == "glm-dsa":  # the first block has none before it to choose its cells
        first = [t for t in by_block[0] if ".indexer." in t.name]
        by_block[blocks[0]] = [t for t in by_block[blocks[0]] if ".indexer." not in t.name] + first
    for index, block in enumerate((*blocks, *mtp_blocks)):
        own = by_block.get(block, [])
        tensors += [_block_tensor(t, model, index, experts, vocab_size) for t in own]

    values = _sliced_metadata(model, blocks, mtp_blocks)
    values |= {
        k: v for k, v in (("vocab_size", vocab_size), ("expert_count", experts)) if k in values
    }
    if experts != model.expert_count:  # the groups would no longer divide the experts
        values.pop("expert_group_count", None)
        values.pop("expert_group_used_count", None)
    sliced = assemble_model(
        model.architecture,
        Metadata(values, model.name),
        tensors,
        name=model.name,
        quant=model.quant,
        spec=model.spec,
        type_source=model.type_source,
    )
    _check_loadable(model, blocks, sliced)
    return sliced


def _sliced_metadata(
    model: Model, blocks: Sequence[int], mtp_blocks: Sequence[int]
) -> dict[str, MetadataValue]:
    whole = Metadata(model.metadata, model.name)
    values = dict(model.metadata)
    for key, array in whole.per_block_arrays().items():
        values[key] = tuple(array[block] for block in (*blocks, *mtp_blocks) if block < len(array))
    first_sharing = whole.blocks - whole.count("attention.shared_kv_layers")
    changes = {
        "block_count": len(blocks) + len(mtp_blocks),
        # The first period has no earlier caches to share.
        "attention.shared_kv_layers": sum(
            b >= first_sharing for b in blocks[layer_period(model) :]
        ),
        **{key: sum(block < whole.count(key) for block in blocks) for key in _COUNTS_OF_FIRST},
    }
    values |= {key: value for key, value in changes.items() if key in values}
    values.pop("nextn_predict_layers", None)
    if mtp_blocks:
        values["nextn_predict_layers"] = len(mtp_blocks)
    if model.architecture == "glm-dsa":
        owners = (bool(model.layers[block].beside) for block in blocks[1:])
        values["attention.indexer.types"] = (True, *owners)
    if model.architecture == "deepseek2":
        # Without these keys the engine goes by the block count, which has changed.
        values.setdefault("attention.q_lora_rank", 0)
        has_bias = any(tensor.name.endswith("exp_probs_b.bias") for tensor in model.tensors)
        values.setdefault("expert_gating_func", 2 if has_bias else 1)
    return values


def _outer_tensor(tensor: Tensor, model: Model, vocab_size: int, block_count: int) -> Tensor:
    shape = list(tensor.shape)
    if tensor.name in _VOCAB_TENSORS and shape[-1] == model.vocab_size:
        shape[-1] = vocab_size
    if tensor.name in _PER_LAYER_TABLES:  # Gemma 3n and 4: a stretch for each block
        axis = 0 if tensor.name in _VOCAB_TENSORS else -1
        shape[axis] = shape[axis] // model.block_count * block_count
    return _reshaped(tensor, tensor.name, shape)


def _block_tensor(
    tensor: Tensor, model: Model, index: int, experts: int, vocab_size: int
) -> Tensor:
    part, shape = tensor.name.split(".", 2)[2], list(tensor.shape)
    if (tensor.is_routed_expert or part in _ROUTER_PARTS) and shape[-1] == model.expert_count:
        shape[-1] = experts
    if part in _VOCAB_PARTS:
        shape[-1] = vocab_size
    return _reshaped(tensor, f"blk.{index}.{part}", shape)


def _reshaped(tensor: Tensor, name: str, shape: list[int]) -> Tensor:
    kind = find_type(tensor.type_name)
    in_proportion = tensor.size_bytes * prod(shape) // tensor.elements
    size_bytes = kind.tensor_bytes(tuple(shape)) if kind else in_proportion
    return replace(tensor, name=name, shape=tuple(shape), size_bytes=size_bytes)


def _check_loadable(model: Model, blocks: Sequence[int], sliced: Model) -> None:
    metadata = Metadata(model.metadata, model.name)
    is_dense = [block < metadata.count("leading_dense_block_count") for block in blocks]
    if is_dense != sorted(is_dense, reverse=True):
        raise _refusal(model, "put its dense blocks first")
    for layer, block in zip(sliced.layers[: len(blocks)], blocks, strict=True):
        # Another kind of cache is only slower or faster; a recurrent block has other tensors.
        if (layer.cache == "recurrent") != (model.layers[block].cache == "recurrent"):
            raise _refusal(model, "choose whole periods of its recurrent and attention blocks")
    is_large_deepseek = model.architecture == "deepseek2" and metadata.count(
        "attention.q_lora_rank"
    )
    if is_large_deepseek and len(blocks) in _LITE_BLOCK_COUNTS:
        raise _refusal(model, "llama.cpp misreads one of 26 or 27 blocks, so take 25 or 28")


def _refusal(model: Model, advice: str) -> InputError:
    return InputError(f"Cannot make this slice of {model.name}: {advice}.")
