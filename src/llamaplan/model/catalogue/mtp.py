"""A model's file with its MTP block, where that is published apart from the plain one."""

from llamaplan.domain import Model
from llamaplan.model.architectures.blueprint import Blueprint
from llamaplan.model.assemble import assemble_model
from llamaplan.model.quants.tensor_types import sized_tensor


def mtp_blueprint(plan: Blueprint) -> Blueprint:
    metadata, traits = plan.metadata.with_mtp_blocks(1), plan.traits | {"mtp_without_tables"}
    return Blueprint(plan.architecture, metadata, plan.vocab_size, traits)


def with_mtp_block(model: Model, plan: Blueprint) -> Model:
    """The block takes the tensor types of the first one that attends, as it does itself."""
    block, longer = model.block_count, mtp_blueprint(plan)
    twin = next(index for index, layer in enumerate(model.layers) if layer.heads)
    types = {
        tensor.name.replace(f"blk.{twin}.", f"blk.{block}."): tensor.type_name
        for tensor in model.tensors
        if tensor.block == twin
    }
    added = [
        sized_tensor(name, shape, types.get(name, "q8_0" if len(shape) > 1 else "f32"))
        for name, shape in longer.shapes.items()
        if name.startswith(f"blk.{block}.")
    ]
    return assemble_model(
        model.architecture,
        longer.metadata,
        [*model.tensors, *added],
        name=model.name,
        quant=model.quant,
        spec=model.spec,
        type_source=model.type_source,
        warnings=model.warnings,
    )
