"""A model's tensors as arrays, so that a placement is summed in a few array operations."""

import re
from enum import IntEnum
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from llamaplan.domain import Layer, Model
from llamaplan.model.architectures.layers import is_listed

Mask = NDArray[np.bool_]
Places = NDArray[np.uint8]
_INPUT = re.compile(r"(per_layer_)?token_embd\.|position_embd|token_types|.*engram_embd")
_INPUT_PROJECTION = ("per_layer_model_proj.", "per_layer_proj_norm.")
_LAZY_TABLE = "per_layer_token_embd.weight"
_FFN_MATRIX = re.compile(r"\.ffn_(up|gate_up|gate|down)(_(ch)?exps)?(\.\d+)?\.weight")


class Use(IntEnum):
    """How a tensor is read. A prompt needs logits for its last token only, so it skips the
    output layer and the last block's feed-forward part."""

    DENSE = 0
    EXPERT = 1
    LAST_DENSE = 2
    LAST_EXPERT = 3
    LOOKUP = 4


class TensorTable:
    def __init__(self, model: Model) -> None:
        tensors = list(model.tensors)
        names = {tensor.name for tensor in tensors}
        embeddings = [tensor for tensor in tensors if tensor.name == "token_embd.weight"]
        self.is_tied = bool(embeddings) and "output.weight" not in names
        own_count = len(tensors)
        tensors += embeddings if self.is_tied else []  # the output layer's copy is the last row

        self.tensors = tensors
        self.names = [tensor.name for tensor in tensors]
        self.output_layer = model.block_count
        self.run_blocks = model.block_count - model.mtp_blocks
        # Gemma's E models project their input once for all the blocks, where the first one lies.
        blocks = [0 if t.name.startswith(_INPUT_PROJECTION) else t.block for t in tensors]
        self.layer = np.array(
            [self.output_layer if b is None else min(b, self.output_layer) for b in blocks]
        )
        self.size_bytes = np.array([tensor.size_bytes for tensor in tensors], dtype=float)
        self.weights = np.array([tensor.elements for tensor in tensors], dtype=float)
        self.is_input = np.array(
            [i < own_count and bool(_INPUT.match(name)) for i, name in enumerate(self.names)]
        )
        self.is_mtp = (self.layer >= self.run_blocks) & (self.layer < self.output_layer)
        self.is_expert = np.array([tensor.is_routed_expert for tensor in tensors])
        self.is_down = np.array(["ffn_down" in name for name in self.names])

        self.is_ffn = np.array([".ffn_" in name for name in self.names])
        self.last_block = model.main_blocks - 1
        is_last = (self.layer == self.output_layer) | (
            self.is_ffn & (self.layer == self.last_block)
        )
        is_lookup = np.array([i < own_count and t.is_lookup_table for i, t in enumerate(tensors)])
        # Files in ik's layout hold the MLA projection twice, and use one form at a time.
        is_spare = np.array(
            [".attn_kv_b." in n and n.replace("kv_b", "k_b") in names for n in self.names]
        )
        is_unread = self.is_input | is_lookup | is_spare
        self.use = np.select(
            [is_unread, is_last & self.is_expert, is_last, self.is_expert],
            [Use.LOOKUP, Use.LAST_EXPERT, Use.LAST_DENSE, Use.EXPERT],
            Use.DENSE,
        )
        self.type_names = sorted({tensor.type_name for tensor in tensors})
        type_index = {name: index for index, name in enumerate(self.type_names)}
        self.group = self.use + len(Use) * np.array([type_index[t.type_name] for t in tensors])

        self.layer_kinds = list(dict.fromkeys(model.layers[: self.run_blocks]))
        self.layer_kind = np.array(
            [self.layer_kinds.index(layer) for layer in model.layers[: self.run_blocks]], dtype=int
        )
        self.expert_bytes = self.bytes_by_layer(self.is_expert & ~self.is_mtp)
        self.visits = 1 + np.bincount(model.repeats, minlength=self.output_layer + 1)  # by layer
        can_be_lazy = is_listed(model.architecture, "lazy_tables")
        self.is_lazy = np.array([can_be_lazy and name == _LAZY_TABLE for name in self.names])
        self.lazy_bytes = float(self.size_bytes[self.is_lazy].sum())
        self._find_steps(model)

    def bytes_by_layer(self, mask: Mask) -> NDArray[np.float64]:
        sums = np.bincount(self.layer, self.size_bytes * mask, self.output_layer + 1)
        return sums.astype(np.float64)

    def _find_steps(self, model: Model) -> None:
        """A token passes through each block's largest attention matrix, then its up, gate and
        down matrices. Wherever the device changes along that path, it hops."""
        tensors = self.tensors
        attention: dict[int, int] = {}
        ffn: dict[int, dict[str, int]] = {}
        for row, (tensor, layer) in enumerate(zip(tensors, self.layer.tolist(), strict=True)):
            if self.is_mtp[row] or self.is_input[row] or tensor.name.startswith(_INPUT_PROJECTION):
                continue
            if match := _FFN_MATRIX.search(tensor.name):
                parts = ffn.setdefault(layer, {})
                if tensor.is_routed_expert or match[1] not in parts:
                    parts[match[1]] = row
            elif ".ffn_" not in tensor.name and (
                tensor.size_bytes >= tensors[attention.get(layer, row)].size_bytes
            ):
                attention[layer] = row
        steps: list[tuple[int, int, float, float]] = []
        for layer, block in _run_order(model):
            parts = ffn.get(block, {})
            rows = [parts[name] for name in ("gate_up", "up", "gate", "down") if name in parts]
            if block in attention:  # where a block has only experts, this is its norm
                mixes = layer < self.output_layer and model.layers[layer] != Layer("none")
                steps.append((attention[block], layer, 0.0, mixes))
            steps += [(row, layer, 1 / len(rows), 0.0) for row in rows]
        columns = np.array(steps).reshape(-1, 4).T
        self.steps, self.step_layer = columns[:2].astype(int)
        self.step_ffn_share, self.step_mixer_share = columns[2:]
        self.ffn_rows = ffn


def _run_order(model: Model) -> list[tuple[int, int]]:
    """Each layer that a token visits, the output last, with the block whose weights it uses."""
    order = [(block, block) for block in (*range(model.main_blocks), model.block_count)]
    loop_end = max(model.repeats, default=0) + 1
    return [*order[:loop_end], *enumerate(model.repeats, model.main_blocks), *order[loop_end:]]


@lru_cache(maxsize=160)  # the corpus fit goes through some 130 models again and again
def table_of(model: Model) -> TensorTable:
    return TensorTable(model)


def as_places(packed: bytes) -> Places:
    return np.frombuffer(packed, dtype=np.uint8)
