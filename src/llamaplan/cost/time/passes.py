"""The time of passes through one model, part by part. Devices take turns, so the parts add."""

from dataclasses import replace
from functools import cached_property
from math import sqrt
from typing import NamedTuple

from llamaplan.cost.constants import Rates
from llamaplan.cost.repacking import is_repacked
from llamaplan.cost.residency import NO_PINNING_VARIABLE
from llamaplan.cost.setup import PIPELINE_COPIES, Layout
from llamaplan.cost.time.cpu import CpuTime
from llamaplan.cost.time.gpu import GpuTime
from llamaplan.cost.time.host import host_slowness
from llamaplan.cost.time.misses import CachedExperts, PagedWeights, cached_experts, paged_weights
from llamaplan.cost.time.parts import TimeParts, add, add_all, add_overlapped
from llamaplan.cost.time.step import Load, Loads, Step
from llamaplan.cost.time.work import (
    Attention,
    DeviceWork,
    Matrices,
    active_bytes,
    expert_share,
    work_of,
)
from llamaplan.domain import Probe, Ram

_ROUND_TRIPS_PER_REMOTE_VISIT = 4  # inputs, graph, result, and the mask or positions


class _Attending(NamedTuple):
    device: CpuTime | GpuTime
    attention: Attention
    upload_byte_s: float | None = None  # where the cache is copied to the device for each step


class Passes:
    def __init__(self, layout: Layout, rates: Rates, work: list[DeviceWork] | None = None) -> None:
        self.layout, self.rates = layout, rates
        self.work = work or work_of(layout)
        self.gpus = [GpuTime(layout, rates, site.device) for site in layout.placement.sites]
        self._cpus: dict[tuple[int, int], CpuTime] = {}
        self._at_any_depth: dict[Step, tuple[TimeParts, list[_Attending]]] = {}

    def seconds(self, probe: Probe) -> float:
        return sum(self.parts(probe).values())

    def parts(self, probe: Probe) -> TimeParts:
        """Seconds for the whole probe. Attention is linear in depth, so the middle stands in."""
        if probe.test == "tg":
            step = self.step(Step.generating(probe.depth + probe.tokens / 2, probe.sequences))
            return {part: seconds * probe.tokens for part, seconds in step.items()}
        # The prompts of several sequences fill micro-batches together.
        tokens, settings = probe.tokens * probe.sequences, self.layout.settings
        size = min(settings.micro_batch, tokens)
        whole, rest = divmod(tokens, size)
        overlap = self._pipeline_gain(min(whole, settings.batch // size))
        batch = self.step(Step.reading(size, probe.depth + whole * size / probe.sequences / 2))
        parts = {part: seconds * whole / overlap for part, seconds in batch.items()}
        if rest:
            last = Step.reading(rest, probe.depth + probe.tokens - rest / probe.sequences / 2)
            add_all(parts, self.step(last))
        return parts

    def step(self, step: Step) -> TimeParts:
        """Seconds for one pass through the model."""
        shape = step._replace(depth=0)
        if shape not in self._at_any_depth:
            self._at_any_depth[shape] = self._without_attention(shape)
        fixed, attending = self._at_any_depth[shape]
        parts, own_tokens = dict(fixed), step.tokens // step.sequences
        for device, attention, upload_byte_s in attending:
            seconds = device.attention_s(attention, own_tokens, step.depth) * step.sequences
            add(parts, "cpu_attention" if isinstance(device, CpuTime) else "gpu_attention", seconds)
            if upload_byte_s is not None:
                cells = step.depth / attention.cache.layer.tokens_per_cell * step.sequences
                size_bytes = attention.count * attention.cache.cell_bytes * cells
                add(parts, "streaming", size_bytes * upload_byte_s)
        return parts

    def ceiling_tps(self) -> float:
        """The bandwidth equation: active bytes over peak bandwidth, summed over devices."""
        layout = self.layout
        peaks = {gpu: site.device.bandwidth_gbs for gpu, site in enumerate(layout.placement.sites)}
        peaks[layout.placement.host] = layout.host.ram.bandwidth_gbs
        return bandwidth_ceiling_tps(
            [(active_bytes(layout, self.work[place]), gbs) for place, gbs in peaks.items()]
        )

    def reading_s(self, place: int, size_bytes: float, blocks: int) -> float:
        """For one token through so many blocks of that size in all."""
        work = DeviceWork(mixer_layers=blocks, ffn_layers=blocks)
        if cpu := self._cpu(place, 1):
            return size_bytes * cpu.byte_s + cpu.barriers_s(work)
        gpu = self.gpus[place]
        return size_bytes * gpu.byte_s + gpu.fixed_s(work, Load(1, 1.0, 1.0))

    def _cpu(self, place: int, tokens: int) -> CpuTime | None:
        layout = self.layout
        if place == layout.placement.host:
            threads = layout.threads if tokens == 1 else layout.batch_threads
            cpu, ram = layout.host.cpu, layout.host.ram
        elif (device := layout.placement.sites[place].device).remote_cpu is not None:
            cpu, ram = device.remote_cpu, Ram(device.memory_mib / 1024, device.bandwidth_gbs)
            threads = cpu.cores
        else:
            return None
        if (place, threads) not in self._cpus:
            self._cpus[place, threads] = CpuTime(layout, self.rates, cpu, ram, threads)
        return self._cpus[place, threads]

    def _without_attention(self, step: Step) -> tuple[TimeParts, list[_Attending]]:
        """The time that does not depend on the depth, and who attends to which cache."""
        parts, attending = self._hops(step.tokens), []
        if step.outputs and not self.layout.setup.is_bench:  # the bench tools draw random tokens
            add(parts, "sampling", step.outputs * self.sampling_s())
        loads = Loads(step, expert_share(self.layout), self.rates)
        for place, work in enumerate(self.work):
            if (cpu := self._cpu(place, step.tokens)) is None:
                self._on_gpu(parts, self.gpus[place], work, loads)
                attending += [_Attending(self.gpus[place], each) for each in work.attention]
            else:
                attending += self._on_cpu(parts, cpu, place, loads)
        return parts, attending

    def sampling_s(self) -> float:
        """One thread goes through the whole vocabulary, while all else waits."""
        setup, rates = self.layout.setup, self.rates
        slowness = host_slowness(setup.machine, rates)
        return setup.model.vocab_size * rates["sampling_ns"] * slowness / 1e9

    def _on_gpu(self, parts: TimeParts, gpu: GpuTime, work: DeviceWork, loads: Loads) -> None:
        for matrices in loads.reached(work.matrices):
            read_s, arithmetic_s = gpu.matrices_s(matrices, loads.of(matrices))
            add_overlapped(parts, ("gpu_read", read_s), ("gpu_arithmetic", arithmetic_s))
        add(parts, "gpu_fixed", gpu.fixed_s(work, loads.of_experts))

    def _on_cpu(self, parts: TimeParts, cpu: CpuTime, place: int, loads: Loads) -> list[_Attending]:
        layout, work = self.layout, self.work[place]
        is_host = place == layout.placement.host
        helper = layout.stream_place if is_host else None
        streamed = DeviceWork()
        for matrices in loads.reached(work.matrices):
            load = loads.of(matrices)
            if is_host and self._paged:
                add(parts, "disk_read", self._paged.seconds(matrices, load))
            if helper is not None and self.is_streamed(matrices, load.step_tokens):
                streamed.matrices.append(matrices)
            elif is_host and self.cached and matrices.is_expert:
                self.cached.add_time(parts, cpu, matrices, load)
            else:
                read_s, arithmetic_s = cpu.matrices_s(matrices, load)
                add_overlapped(parts, ("ram_read", read_s), ("cpu_arithmetic", arithmetic_s))
        busy = work
        if is_host and self.cached and not self.cached.cpu_share:  # its blocks skip the CPU
            busy = replace(work, ffn_layers=work.ffn_layers * (1 - self.cached.served))
        add(parts, "cpu_fixed", cpu.barriers_s(busy))
        attending = [_Attending(cpu, attention) for attention in work.attention]
        if helper is None or not streamed.matrices:
            return attending
        gpu = self.gpus[helper]
        upload_byte_s = gpu.upload_byte_s(self._is_pinned())
        # Attention follows its projections to the GPU, unless the GPU has no kernel for it.
        follows = work.mixer_layers > 0 and any(not m.is_expert for m in streamed.matrices)
        if follows and not layout.lacks_gpu_attention_kernel:
            streamed.mixer_layers = work.mixer_layers
            attending = [_Attending(gpu, attention, upload_byte_s) for attention in work.attention]
        streamed.ffn_layers = work.ffn_layers if any(m.is_expert for m in streamed.matrices) else 0
        self._on_gpu(parts, gpu, streamed, loads)
        copies_touched = layout.traits.has("streams_touched_experts")
        size_bytes = sum(
            m.size_bytes * (loads.of(m).touched if copies_touched else 1) for m in streamed.matrices
        )
        add(parts, "streaming", size_bytes * upload_byte_s)
        return attending

    @cached_property
    def cached(self) -> CachedExperts | None:
        return cached_experts(self.layout, self.gpus, is_pinned=self._is_pinned())

    @cached_property
    def _paged(self) -> PagedWeights | None:
        return paged_weights(self.layout, self.rates)

    def is_streamed(self, matrices: Matrices, tokens: int) -> bool:
        layout = self.layout
        least = layout.expert_stream_tokens if matrices.is_expert else layout.dense_stream_tokens
        interleaved = matrices.type_name.endswith(("_r4", "_r8", "_r16"))
        is_iqk = "_k" in matrices.type_name and matrices.type_name.startswith("iq")
        if is_iqk and layout.traits.has("streams_repacked_iqk"):
            return tokens >= least
        return tokens >= least and not interleaved and not is_repacked(layout, matrices.type_name)

    def _is_pinned(self) -> bool:
        settings, traits = self.layout.settings, self.layout.traits
        if dict(settings.environment).get(NO_PINNING_VARIABLE) or not settings.pinned_host:
            return False
        is_mapped = settings.load_mode.startswith("mmap") and not traits.pins_despite_mmap
        return traits.has("pins_host_weights") and not is_mapped

    def _hops(self, tokens: int) -> TimeParts:
        parts: TimeParts = {}
        size_bytes = 4 * tokens * self.layout.setup.model.embedding_length
        for place, gpu in enumerate(self.gpus):
            work, device = self.work[place], gpu.device
            transfer_s = 0.0 if device.unified else 2 * size_bytes / (device.link_gbs * 1e9)
            if device.address:
                latency_s = _ROUND_TRIPS_PER_REMOTE_VISIT * device.link_latency_us / 1e6
                add(parts, "remote", work.entries * (transfer_s + latency_s))
            else:
                add(parts, "hops", work.entries * (transfer_s + gpu.hop_s))
            if work.reductions:
                add(parts, "reductions", work.reductions * self._reduction_s(tokens))
        return parts

    def _reduction_s(self, tokens: int) -> float:
        """Each GPU's partial sums reach every other, at the pace of the slowest link."""
        layout, count = self.layout, len(self.gpus)
        values = tokens * layout.setup.model.embedding_length * (count - 1)
        link_gbs = min(gpu.device.link_gbs for gpu in self.gpus) * self.rates["stream_pinned"]
        latency_us = self.rates["reduce_us"] * sqrt(count / 2)
        if not all(gpu.is_cuda for gpu in self.gpus):
            latency_us = latency_us * self.rates["other_hop"]
        latency_us = latency_us + max(gpu.device.link_latency_us for gpu in self.gpus)
        return latency_us / 1e6 + values * layout.traits.reduced_value_bytes / (link_gbs * 1e9)

    def _pipeline_gain(self, batches: int) -> float:
        """Several GPUs can work on one micro-batch each. The busiest sets the pace."""
        layout = self.layout
        if not layout.is_pipelined or batches < 2:
            return 1.0
        blocks = [layout.placement.block_places.count(gpu) for gpu in layout.placement.gpus]
        stages = min(sum(blocks) / max(*blocks, 1), PIPELINE_COPIES) or 1
        ideal = batches * stages / (batches + stages - 1)
        return 1 + (ideal - 1) * self.rates["pipeline_overlap"]


def bandwidth_ceiling_tps(bytes_and_gbs: list[tuple[float, float]]) -> float:
    return 1 / max(sum(size_bytes / (gbs * 1e9) for size_bytes, gbs in bytes_and_gbs), 1e-12)
