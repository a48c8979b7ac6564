"""Time on a GPU."""

import re

from llamaplan.cost.caches import RecurrentState
from llamaplan.cost.constants import Rates, larger_of, slower_of
from llamaplan.cost.setup import Layout
from llamaplan.cost.time.gpu_kinds import kernel_factors, kind_of
from llamaplan.cost.time.host import host_slowness
from llamaplan.cost.time.launches import Launches
from llamaplan.cost.time.step import Load
from llamaplan.cost.time.work import Attention, DeviceWork, Matrices, expert_share
from llamaplan.domain import FLOAT_TYPES, Device
from llamaplan.machine.catalogue.generations import generation_of

_VECTOR_KERNEL_TOKENS = 4  # up to here each token reads its experts anew, shared or not
_SIMPLE = re.compile(r"q\d_[01]|mxfp4|iq4_nl")
_LOOKED_UP = ("mxfp4", "iq4_nl", "iq4_xs")  # SYCL emulates the instruction that does it
_METAL_TILE = 0.5  # 32 tokens wide, where CUDA's are 64 or more
_USUAL_DOTS_A_BYTE = 100  # the shaders' peak, against the memory's


class GpuTime:
    def __init__(self, layout: Layout, rates: Rates, device: Device) -> None:
        self.layout, self.rates, self.device = layout, rates, device
        self.is_cuda = kind_of(device) == "CUDA"
        self.factors, self.generation = kernel_factors(device, rates), generation_of(device)
        self.peak_bytes = device.bandwidth_gbs * 1e9
        self.byte_s = 1 / (self.peak_bytes * rates["gpu_read"])
        tflops = device.matrix_tflops
        self.dot_ops = tflops * 1e12 * self.generation.dots
        self.peak_flops = tflops * 1e12 / (1 + tflops / rates["gpu_large_tflops"])
        share = rates["gpu_matrix" if device.has_matrix_units else "gpu_shader_matrix"]
        share = share / rates["gpu_matrix_age"] ** self.generation.age_years
        self.matrix_flops: float = self.peak_flops * share * self.factors.matrix_speed
        self.launches = Launches(layout, rates, device, self.factors.launch_cost)
        self.hop_s = self.launches.hop_s

    def _predates(self, change: str) -> bool:
        """Metal never had the slow paths that these changes replaced."""
        return not self.layout.traits.has(change) and self.device.backend != "Metal"

    def fixed_s(self, work: DeviceWork, experts: Load) -> float:
        """Launches, and the norms, activations and gathering of rows, which only move memory."""
        model, rates, tokens = self.layout.setup.model, self.rates, experts.step_tokens
        expert_layers = work.ffn_layers if self.layout.experts_used else 0
        rows = 2 * work.mixer_layers + expert_layers * self.layout.experts_used
        traffic = tokens * rows * model.embedding_length * rates["gpu_activation_bytes"]
        seconds = self.launches.seconds(work, tokens) + traffic / self.peak_bytes
        # SYCL still has the host sort a batch's tokens, and runs the experts one by one.
        if tokens > 1 and (self._predates("batched_experts") or self.device.backend == "SYCL"):
            launches = expert_layers * model.expert_count * experts.touched
            seconds = seconds + launches * rates["gpu_expert_launch_us"] / 1e6
        return seconds

    def attention_s(self, attention: Attention, tokens: int, depth: float) -> float:
        rates, cache, layer = self.rates, attention.cache, attention.cache.layer
        if isinstance(cache, RecurrentState):
            # A state is fetched, updated and put back. Its tokens follow each other on the shaders.
            shaders: float = (self.peak_bytes * _USUAL_DOTS_A_BYTE / self.dot_ops) ** 0.5
            each = rates["gpu_state_bytes"] + tokens * rates["gpu_recurrent_bytes"] * shaders
            return attention.count * cache.updated_elements * each / self.peak_bytes
        cells = cache.attended(depth, tokens, self.device.backend)
        read_s = cells * cache.read_bytes / (self.peak_bytes * rates["gpu_cache_read"])
        if self._reads_cache_per_head(attention):
            first_flops = self.peak_bytes * rates["gpu_per_head_attention"]
        else:
            first_flops = self.peak_flops * rates["gpu_token_attention"]
        arithmetic_s = cache.flops(1, cells) / first_flops
        if tokens > 1:
            share = rates["gpu_prompt_attention"] * self.factors.attention_speed
            further = cache.flops(tokens, cells) * (1 - 1 / tokens)
            arithmetic_s = arithmetic_s + further / (self.peak_flops * share)
        seconds = slower_of(read_s, arithmetic_s)
        if not self.layout.flash:
            scores = layer.heads * tokens * cells
            seconds = seconds + scores * rates["gpu_score_bytes"] / self.peak_bytes
        return attention.count * seconds

    def _reads_cache_per_head(self, attention: Attention) -> bool:
        if not attention.cache.is_per_head:
            return False
        is_quantized = self.layout.settings.cache_type_k not in FLOAT_TYPES
        return is_quantized or not self.layout.flash or self._predates("grouped_attention")

    def matrices_s(self, matrices: Matrices, load: Load) -> tuple[float, float]:
        """The time to read them, and the time to multiply them; the two overlap.

        A batch's kernels fill whole tiles however few tokens they get. One token needs none.
        """
        rates = self.rates
        half = rates["gpu_expert_half_tokens" if matrices.is_expert else "gpu_half_tokens"]
        half = half * (_METAL_TILE if self.device.backend == "Metal" else 1)
        further = load.step_tokens - 1
        padding = half * further / (further + rates["gpu_tiling_tokens"])
        flops = 2 * matrices.weights * load.touched * (load.tokens + padding)
        if further and matrices.is_expert and self._scans_all_tokens_for_each_expert():
            flops = flops * rates["gpu_unsorted_experts"]
        if matrices.type_name == "mxfp4" and self.is_cuda and self.generation.has_fp4:
            flops = flops / rates["gpu_fp4_matrix"]
        read = load.touched
        if further and matrices.is_expert:
            each = expert_share(self.layout) * min(load.step_tokens, _VECTOR_KERNEL_TOKENS)
            read = larger_of(read, each)
        elif further and self._reads_for_each_token(matrices, load):
            read = read * load.step_tokens
        unpacking_s = self._unpacking_s(matrices) * load.touched
        return matrices.size_bytes * read * self.byte_s, unpacking_s + flops / self.matrix_flops

    def _unpacking_s(self, matrices: Matrices) -> float:
        """On the shaders. It outlasts the reading where they are few, or lack dot products."""
        if matrices.type_name in FLOAT_TYPES:
            return 0.0
        is_emulated = self.device.backend == "SYCL" and matrices.type_name in _LOOKED_UP
        cost = self.rates["sycl_table_unpack"] if is_emulated else 1
        return 2 * matrices.weights * cost / (self.dot_ops * self.rates["gpu_unpack"])

    def _scans_all_tokens_for_each_expert(self) -> bool:
        is_old = not self.layout.traits.has("sorts_tokens_by_expert")
        return is_old and self.device.backend in ("Vulkan", "Metal")

    def _reads_for_each_token(self, matrices: Matrices, load: Load) -> bool:
        """Metal has tiles above 8 tokens. Below, K and I quants are unpacked for each."""
        is_simple = matrices.type_name in FLOAT_TYPES or _SIMPLE.fullmatch(matrices.type_name)
        return self.device.backend == "Metal" and load.step_tokens <= 8 and not is_simple

    def upload_byte_s(self, pinned: bool) -> float:
        if self.device.unified:
            return 2 / self.peak_bytes
        rates = self.rates
        seconds = 1 / (self.device.link_gbs * rates["stream_pinned"])
        if not pinned:  # a thread copies it piece by piece, while the last piece crosses the link
            copy_s = host_slowness(self.layout.setup.machine, rates) / rates["stream_pageable_gbs"]
            seconds = slower_of(seconds, copy_s)
        if self.device.backend in ("Vulkan", "SYCL"):
            seconds = seconds / rates["stream_other"]
        if self.layout.setup.machine.system == "windows":
            seconds = seconds / rates["stream_windows"]
        return seconds / 1e9
