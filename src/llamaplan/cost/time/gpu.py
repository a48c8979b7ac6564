"""Time on a GPU."""

import re

from llamaplan.cost.caches import RecurrentState
from llamaplan.cost.constants import Rates, slower_of
from llamaplan.cost.setup import Layout
from llamaplan.cost.time.step import Load
from llamaplan.cost.time.work import Attention, DeviceWork, Matrices, expert_share
from llamaplan.domain import FLOAT_TYPES, Device

_USUAL_GPU_GHZ, _USUAL_HOST_GHZ = 2.0, 4.0
_VECTOR_KERNEL_TOKENS = 4  # up to here each token reads its experts anew, shared or not
_SIMPLE = re.compile(r"q\d_[01]|mxfp4|iq4_nl")


class GpuTime:
    def __init__(self, layout: Layout, rates: Rates, device: Device) -> None:
        self.layout, self.rates, self.device = layout, rates, device
        # A remote GPU is taken for what most are.
        self.is_cuda = device.backend in ("CUDA", "RPC")
        self.peak_bytes = device.bandwidth_gbs * 1e9
        self.byte_s = 1 / (self.peak_bytes * rates["gpu_read"])
        tflops = device.matrix_tflops
        self.peak_flops = tflops * 1e12 / (1 + tflops / rates["gpu_large_tflops"])
        share = rates["gpu_matrix" if device.has_matrix_units else "gpu_shader_matrix"]
        self.matrix_flops = self.peak_flops * share
        # CUDA's and Metal's kernels for experts and attention are the mature ones.
        self.is_mature = self.is_cuda or device.backend == "Metal"
        self.age_years = min(layout.traits.age_years, 2)
        # Small kernels wait on the GPU's own clock, and on the thread that queues them.
        host_ghz = layout.setup.machine.cpu.clock_ghz
        self.latency: float = (_USUAL_HOST_GHZ / host_ghz) ** rates["host_clock_power"]
        if self.is_cuda:
            clock = _USUAL_GPU_GHZ / (device.clock_ghz or _USUAL_GPU_GHZ)
            self.latency = self.latency * clock ** rates["gpu_clock_power"]
        else:
            self.latency = self.latency * rates["gpu_other_launch"]
        self.hop_s = 2 * rates["hop_us"] / 1e6 * (1 if self.is_mature else rates["other_hop"])

    def _predates(self, change: str) -> bool:
        """Metal never had the slow paths that these changes replaced."""
        return not self.layout.traits.has(change) and self.device.backend != "Metal"

    def fixed_s(self, work: DeviceWork, experts: Load) -> float:
        """Launches, and the norms, activations and gathering of rows, which only move memory."""
        model, rates, tokens = self.layout.setup.model, self.rates, experts.step_tokens
        expert_layers = work.ffn_layers if self.layout.experts_used else 0
        rows = 2 * work.mixer_layers + expert_layers * self.layout.experts_used
        traffic = tokens * rows * model.embedding_length * rates["gpu_activation_bytes"]
        seconds = self._launches_s(work, tokens) + traffic / self.peak_bytes
        if tokens > 1 and self._predates("batched_experts"):
            launches = expert_layers * model.expert_count * experts.touched
            seconds = seconds + launches * rates["gpu_expert_launch_us"] / 1e6
        return seconds

    def _launches_s(self, work: DeviceWork, tokens: int) -> float:
        rates, model = self.rates, self.layout.setup.model
        # A block's routing stays with its attention even when its experts are elsewhere.
        routed = (work.mixer_layers + work.ffn_layers) / 2 if model.expert_count else 0
        routing_us = rates["gpu_routing_us"] * rates["gpu_routing_age"] ** self.age_years
        launch_us: float = work.mixer_layers * rates["gpu_layer_us"] + routed * routing_us
        launch_us = launch_us * self.latency * (rates["gpu_unfused"] if tokens > 1 else 1)
        if model.expert_count and self._predates("routing_on_device"):
            launch_us = launch_us + work.ffn_layers * rates["gpu_expert_sync_us"]
        return launch_us / 1e6

    def attention_s(self, attention: Attention, tokens: int, depth: float) -> float:
        rates, cache, layer = self.rates, attention.cache, attention.cache.layer
        if isinstance(cache, RecurrentState):
            traffic = cache.updated_elements * (8 + tokens * rates["gpu_recurrent_bytes"])
            return attention.count * traffic / self.peak_bytes
        cells = cache.attended(depth, tokens, self.device.backend)
        read_s = cells * cache.read_bytes / (self.peak_bytes * rates["gpu_cache_read"])
        if self._reads_cache_per_head(attention):
            first_flops = self.peak_bytes * rates["gpu_per_head_attention"]
        else:
            first_flops = self.peak_flops * rates["gpu_token_attention"]
        arithmetic_s = cache.flops(1, cells) / first_flops
        if tokens > 1:
            share = rates["gpu_prompt_attention"]
            if not self.is_mature:
                share = share * rates["gpu_other_attention"]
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
        further = load.step_tokens - 1
        padding = half * further / (further + rates["gpu_tiling_tokens"])
        flops = 2 * matrices.weights * load.touched * (load.tokens + padding)
        if further and matrices.is_expert and not self.is_mature:
            flops = flops * rates["gpu_other_expert_age"] ** self.age_years
        read = load.touched
        if load.step_tokens > _VECTOR_KERNEL_TOKENS:
            read = read * rates["gpu_tiled_read"]
        if further and matrices.is_expert:
            each = expert_share(self.layout) * min(load.step_tokens, _VECTOR_KERNEL_TOKENS)
            read = (read + each + abs(read - each)) / 2  # the larger, of arrays too
        elif further and self._reads_for_each_token(matrices, load):
            read = read * load.step_tokens
        return matrices.size_bytes * read * self.byte_s, flops / self.matrix_flops

    def _reads_for_each_token(self, matrices: Matrices, load: Load) -> bool:
        """Metal has tiles above 8 tokens. Below, K and I quants are unpacked for each."""
        is_simple = matrices.type_name in FLOAT_TYPES or _SIMPLE.fullmatch(matrices.type_name)
        return self.device.backend == "Metal" and load.step_tokens <= 8 and not is_simple

    def upload_byte_s(self, pinned: bool) -> float:
        if self.device.unified:
            return 2 / self.peak_bytes
        rates = self.rates
        seconds = 1 / (self.device.link_gbs * rates["stream_pinned"])
        if not pinned:
            seconds = seconds + 1 / rates["stream_pageable_gbs"]
        return seconds / (1 if self.is_cuda else rates["stream_other"]) / 1e9
