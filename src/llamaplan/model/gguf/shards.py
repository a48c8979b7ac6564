"""The headers of a GGUF's shards, joined into one model."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import prod

from llamaplan.domain import CodedWarning, InputError, MetadataValue, Model, Tensor, Warn
from llamaplan.model.assemble import assemble_model
from llamaplan.model.gguf.reader import GgufHeader
from llamaplan.model.limits import MAX_TENSORS
from llamaplan.model.metadata import Metadata
from llamaplan.model.quants.names import file_type_id, quant_in_name, standard_quants
from llamaplan.model.quants.tensor_types import types_by_id, unknown_type_name

_ASSUMED_BYTES_PER_WEIGHT = 0.5625  # for an unknown type that no offset measures
_MAX_BYTES_PER_WEIGHT = 16
_ASSUMED_CONTEXT_LENGTH = 4096


@dataclass(frozen=True)
class Shard:
    name: str
    header: GgufHeader
    file_bytes: int

    @property
    def data_bytes(self) -> int:
        return max(self.file_bytes - self.header.data_start, 0)

    def tensors(self) -> list[Tensor]:
        infos = sorted(self.header.tensors, key=lambda info: info.offset)
        ends = [*(info.offset for info in infos[1:]), self.data_bytes]
        bytes_per_weight: dict[int, float] = {}
        tensors = []
        for index, info in enumerate(infos):
            room, elements = ends[index] - info.offset, prod(info.shape)
            is_last = index == len(infos) - 1
            if kind := types_by_id().get(info.type_id):
                type_name, size_bytes = kind.name, kind.tensor_bytes(info.shape)
                if info.shape[0] % kind.block_size:
                    raise self._damaged(f"the rows of {info.name} are not whole {type_name} blocks")
            else:
                type_name, size_bytes = unknown_type_name(info.type_id), room
                if is_last and (room <= 0 or info.type_id in bytes_per_weight):
                    rate = bytes_per_weight.get(info.type_id, _ASSUMED_BYTES_PER_WEIGHT)
                    size_bytes = max(int(elements * rate), 1)
                    # The rate includes padding, so a whole file may hold a little less.
                    size_bytes = room if 0.9 * size_bytes < room < size_bytes else size_bytes
                if not 0 < size_bytes <= elements * _MAX_BYTES_PER_WEIGHT + 4096:
                    raise self._damaged(f"the offsets give {info.name} an impossible size")
                bytes_per_weight[info.type_id] = size_bytes / elements
            if size_bytes > room and not is_last:
                raise self._damaged(f"{info.name} overlaps the next tensor")
            tensors.append(Tensor(info.name, info.shape, type_name, size_bytes))
        return tensors

    def needed_data_bytes(self) -> int:
        last_offset = max((info.offset for info in self.header.tensors), default=0)
        return last_offset + sum(tensor.size_bytes for tensor in self.tensors()[-1:])

    def _damaged(self, cause: str) -> InputError:
        return InputError(f"{self.name} is damaged: {cause}. Download it again.")


def collect_shards(shards: Iterable[Shard]) -> list[Shard]:
    """Read them in turn, stopping at the first that does not belong."""
    collected: list[Shard] = []
    tensor_count = 0
    for index, shard in enumerate(shards):
        tensor_count += len(shard.header.tensors)
        if tensor_count > MAX_TENSORS:
            raise InputError(
                f"{shard.name} takes the model over the limit of {MAX_TENSORS:,} tensors. "
                "Check that the shards belong together."
            )
        if index and shard.header.values.get("split.no") != index:
            raise InputError(
                f"{shard.name} is not shard {index + 1} of its model. Download it again."
            )
        collected.append(shard)
    first = collected[0]
    split = Metadata(first.header.values, first.name)
    if split.count("split.no") or max(split.count("split.count"), 1) != len(collected):
        raise InputError(
            f"{first.name} is shard {split.count('split.no') + 1} of {split.count('split.count')}"
            ", but its name does not lead to the others. Keep all the shards in one folder, "
            "named NAME-00001-of-0000N.gguf."
        )
    if split.count("split.tensors.count", tensor_count) != tensor_count:
        raise split.fault("does not have the number of tensors that its shards hold")
    return collected


def model_from_shards(shards: Sequence[Shard], *, spec: str, fallback_name: str) -> Model:
    first, general = shards[0], shards[0].header.values
    tensors = [tensor for shard in shards for tensor in shard.tensors()]
    architecture = general.get("general.architecture")
    whole = Metadata(general, first.name)
    if not isinstance(architecture, str) or not architecture or not tensors:
        raise whole.fault("names no architecture" if tensors else "holds no tensors")
    if architecture == "clip" or general.get("general.type", "model") != "model":
        raise InputError(
            f"{first.name} is a projector, an adapter or other data, not a language model. "
            "Name the main GGUF file."
        )
    if len({tensor.name for tensor in tensors}) < len(tensors):
        raise whole.fault("has two tensors of one name")
    prefix = f"{architecture}."
    values = {k.removeprefix(prefix): v for k, v in general.items() if k.startswith(prefix)}
    warnings = _fill_from_tensors(values, tensors) + _type_warnings(tensors)
    return assemble_model(
        architecture,
        Metadata(values, first.name),
        tensors,
        name=_stated_name(general) or fallback_name,
        quant=quant_in_name(first.name) or _quant_from_contents(general, tensors),
        spec=spec,
        type_source="header",
        warnings=warnings,
    )


def _stated_name(general: dict[str, MetadataValue]) -> str:
    """The converter takes its folder's name, which in Hugging Face's cache is a commit's hash."""
    name = general.get("general.name")
    is_telling = isinstance(name, str) and not re.fullmatch("[0-9a-fA-F]{40}", name)
    return str(name).strip() if is_telling else ""


def _fill_from_tensors(
    values: dict[str, MetadataValue], tensors: Sequence[Tensor]
) -> list[CodedWarning]:
    """An unknown architecture may spell even the usual keys in its own way."""
    found = {"context_length": _ASSUMED_CONTEXT_LENGTH}
    for tensor in tensors:
        if tensor.name == "token_embd.weight":
            found["embedding_length"] = tensor.shape[0]
        if tensor.block is not None:
            found["block_count"] = max(found.get("block_count", 0), tensor.block + 1)
        if tensor.is_routed_expert and len(tensor.shape) == 3:
            found["expert_count"] = tensor.shape[2]
            found["expert_used_count"] = min(8, max(tensor.shape[2] // 4, 1))
    missing = {key: value for key, value in found.items() if key not in values}
    values |= missing
    return [Warn.ASSUMED_METADATA(key=key, value=value) for key, value in missing.items()]


def _type_warnings(tensors: Sequence[Tensor]) -> list[CodedWarning]:
    known = {kind.name for kind in types_by_id().values()}
    unknown = sorted({tensor.type_name for tensor in tensors} - known)
    return [Warn.UNKNOWN_TENSOR_TYPES(types=", ".join(unknown[:8]))] if unknown else []


def _quant_from_contents(general: dict[str, MetadataValue], tensors: Sequence[Tensor]) -> str:
    for quant in standard_quants():
        if file_type_id(quant) == general.get("general.file_type"):
            return quant
    elements: Counter[str] = Counter()
    for tensor in tensors:
        elements[tensor.type_name] += tensor.elements
    return elements.most_common(1)[0][0].upper()
