"""Random, valid tensor data that an engine computes with as fast as with real weights.

Each token's embedding stays the largest part of its activations, and every block adds a little.
So values stay near 1 at any depth, and different tokens pick different experts.
"""

from collections.abc import Iterator
from math import log2, prod, sqrt

import numpy as np
from numpy.typing import NDArray

from llamaplan.domain import Tensor
from llamaplan.model.quants.tensor_types import TensorType, tensor_type
from llamaplan.model.stand_ins.vocabulary import SPECIAL_TOKENS

Bytes = NDArray[np.uint8]

_POOL_ROWS = 2053  # a prime, so that no two experts repeat the same rows
_POOL_BYTES = 16 * 2**20
_FLOAT_FORMATS = {"f64": "<f8", "f32": "<f4", "f16": "<f2"}
_RESIDUAL_WRITERS = ("attn_output", "ffn_down", "ssm_out", "out_proj")
_RESIDUAL_GAIN = 0.1


class RandomWeights:
    """Tensors are cut from a few pools of random rows, so writing runs at the disk's speed."""

    def __init__(self, output_name: str, expert_count: int) -> None:
        self._random = np.random.default_rng(0)
        self._pools: dict[tuple[str, int, int, float], Bytes] = {}
        self._output_name, self._expert_count = output_name, expert_count

    def chunks(self, tensor: Tensor) -> Iterator[memoryview]:
        kind = tensor_type(tensor.type_name)
        pool = self._pool(tensor, kind)
        left = tensor.size_bytes
        if tensor.name == self._output_name:
            # Zero logits for the special tokens: sampling then never ends a reply early.
            zeros = min(left, -(-SPECIAL_TOKENS // kind.interleave) * pool.shape[1])
            yield memoryview(bytes(zeros))
            left -= zeros
        data = pool.reshape(-1).data
        start = int(self._random.integers(len(pool))) * pool.shape[1]
        while left:
            chunk = data[start : start + left]
            yield chunk
            left, start = left - len(chunk), 0

    def _pool(self, tensor: Tensor, kind: TensorType) -> Bytes:
        """Random rows; for interleaved types, each line is a group of rows."""
        length = tensor.shape[0]
        line_bytes = kind.row_bytes(length) * kind.interleave
        lines = min(_POOL_ROWS, _POOL_BYTES // line_bytes | 1, prod(tensor.shape[1:]))
        if "tid2eid" in tensor.name:  # the experts that each token takes, all different
            first = self._random.integers(self._expert_count or 1, size=(lines, 1))
            chosen = (first + np.arange(length)) % (self._expert_count or 1)
            return chosen.astype("<i4").view(np.uint8)
        constant = _constant(tensor)
        if constant is not None and kind.block_size == 1:
            return _encode_floats(np.full((lines, length), constant, np.float32), kind)
        rms = _rms(tensor)
        key = (kind.name, length, lines, rms)
        if key not in self._pools:
            self._pools[key] = self._random_lines(kind, length, lines, rms)
        return self._pools[key]

    def _random_lines(self, kind: TensorType, length: int, lines: int, rms: float) -> Bytes:
        if kind.block_size == 1:
            values = self._random.standard_normal((lines, length), np.float32)
            return _encode_floats(values * np.float32(rms), kind)
        line_bytes = kind.row_bytes(length) * kind.interleave
        if not kind.scale:  # types that only hold activations, or have no scale to set
            return np.zeros((lines, line_bytes), np.uint8)
        data = self._random.integers(0, 256, (lines, line_bytes), np.uint8)
        units = data if kind.row_extra else data.reshape(-1, kind.block_bytes * kind.interleave)
        self._set_scales(units, kind, rms / kind.unit_rms)
        return data

    def _set_scales(self, units: Bytes, kind: TensorType, scale: float) -> None:
        start, count = kind.scale_offset, kind.scale_count * kind.interleave
        if kind.scale == "e8m0":
            units[:, start : start + count] = 127 + round(log2(scale))
        elif kind.scale == "e4m3":
            units[:, start : start + count] = _e4m3(np.array([scale], np.float32))
        else:
            # Random signs cancel the mean that some types' values have.
            scales = self._random.choice([-scale, scale], (len(units), 1))
            if kind.scale == "nibbles":  # iq1_m spreads one f16 over the tops of four u16
                bits = scales.astype("<f2").view("<u2") >> np.arange(0, 16, 4)
                tops = units[:, start + 1 : start + 8 : 2]
                tops[:] = tops & 0x0F | (bits & 0x0F).astype(np.uint8) << 4
            else:
                encoded = scales.repeat(count, 1).astype(_FLOAT_FORMATS[kind.scale]).view(np.uint8)
                units[:, start : start + encoded.shape[1]] = encoded


def _constant(tensor: Tensor) -> float | None:
    name = tensor.name
    if name.endswith(".ssm_a"):
        return -0.05  # a slow decay; a positive one would blow the state up
    if name == "output_norm.weight" or name.endswith(".bias"):
        return None
    return 1.0 if any(word in name for word in ("norm", "rope_", "scale")) else None


def _rms(tensor: Tensor) -> float:
    """Matrices keep the size of their input; the output norm makes logits of about 1."""
    if tensor.name in ("token_embd.weight", "output.weight"):
        return 1.0
    if tensor.name.endswith(".bias"):
        return 0.001
    gain = _RESIDUAL_GAIN if any(part in tensor.name for part in _RESIDUAL_WRITERS) else 1.0
    return gain / sqrt(tensor.shape[0])


def _encode_floats(values: NDArray[np.float32], kind: TensorType) -> Bytes:
    if kind.name in _FLOAT_FORMATS:
        return values.astype(_FLOAT_FORMATS[kind.name]).view(np.uint8)
    if kind.name.startswith("bf16"):
        return (values.view(np.uint32) >> 16).astype("<u2").view(np.uint8)
    if kind.name == "f8_e4m3":
        return _e4m3(values)
    return np.zeros((len(values), kind.row_bytes(values.shape[1])), np.uint8)  # valid as indices


def _e4m3(values: NDArray[np.float32]) -> Bytes:
    """Eight codes span a doubling, and code 56 is 1."""
    codes: Bytes = np.clip(56 + 8 * np.log2(np.abs(values) + 1e-9), 1, 126).astype(np.uint8)
    codes[values < 0] |= 0x80
    return codes
