"""The time of a token and of a prompt, part by part. Devices take turns, so the parts add."""

from collections import defaultdict
from functools import cached_property
from typing import Literal

from llamaplan.cost.constants import Rates, slower_of
from llamaplan.cost.setup import Layout
from llamaplan.cost.time.cpu import CpuTime, is_repacked
from llamaplan.cost.time.gpu import GpuTime
from llamaplan.cost.time.work import DeviceWork, Matrices, active_bytes, expert_share, work_of
from llamaplan.domain import Probe, Ram, Test

TimePart = Literal[
    "ram_read",
    "cpu_arithmetic",
    "cpu_fixed",
    "cpu_attention",
    "gpu_read",
    "gpu_arithmetic",
    "gpu_fixed",
    "gpu_attention",
    "streaming",
    "hops",
    "remote",
]
TimeParts = dict[TimePart, float]
_ROUND_TRIPS_PER_REMOTE_VISIT = 4  # inputs, graph, result, and the mask or positions


class Timing:
    def __init__(self, layout: Layout, rates: Rates, work: list[DeviceWork] | None = None) -> None:
        self.layout, self.rates = layout, rates
        self.work = work or work_of(layout)
        self.gpus = [GpuTime(layout, rates, site.device) for site in layout.placement.sites]

    def seconds(self, probe: Probe) -> float:
        return sum(self.parts(probe).values())

    def parts(self, probe: Probe) -> TimeParts:
        """Seconds for the whole probe. Attention is linear in depth, so the middle stands in."""
        if probe.test == "tg":
            token = self._token(probe.depth + probe.tokens / 2)
            return {part: seconds * probe.tokens for part, seconds in token.items()}
        size = min(self.layout.settings.micro_batch, probe.tokens)
        whole, rest = divmod(probe.tokens, size)
        overlap = self._pipeline_gain(min(whole, self.layout.settings.batch // size))
        batch = self._batch(size, probe.depth + whole * size / 2)
        parts: TimeParts = defaultdict(float, {p: s * whole / overlap for p, s in batch.items()})
        if rest:
            for part, seconds in self._batch(rest, probe.depth + probe.tokens - rest / 2).items():
                parts[part] = parts[part] + seconds
        return parts

    def ceiling_tps(self) -> float:
        """The bandwidth equation: active bytes over peak bandwidth, summed over devices."""
        layout = self.layout
        peaks = {gpu: site.device.bandwidth_gbs for gpu, site in enumerate(layout.placement.sites)}
        peaks[layout.placement.host] = layout.setup.machine.ram.bandwidth_gbs
        return bandwidth_ceiling_tps(
            [(active_bytes(layout, self.work[place]), gbs) for place, gbs in peaks.items()]
        )

    def _cpu(self, place: int, test: Test) -> CpuTime | None:
        layout = self.layout
        if place == layout.placement.host:
            machine = layout.setup.machine
            threads = layout.threads if test == "tg" else layout.batch_threads
            return CpuTime(layout, self.rates, machine.cpu, machine.ram, threads)
        device = layout.placement.sites[place].device
        if device.remote_cpu is None:
            return None
        ram = Ram(device.memory_mib / 1024, device.bandwidth_gbs)
        return CpuTime(layout, self.rates, device.remote_cpu, ram, device.remote_cpu.cores)

    @cached_property
    def _token_cpus(self) -> list[CpuTime | None]:
        return [self._cpu(place, "tg") for place in range(len(self.work))]

    @cached_property
    def _batch_cpus(self) -> list[CpuTime | None]:
        if self.layout.threads == self.layout.batch_threads:
            return self._token_cpus
        return [self._cpu(place, "pp") for place in range(len(self.work))]

    @cached_property
    def _token_without_attention(self) -> TimeParts:
        parts = self._hops(1)
        for place, (work, cpu) in enumerate(zip(self.work, self._token_cpus, strict=True)):
            if cpu is None:
                gpu = self.gpus[place]
                _add(parts, "gpu_read", active_bytes(self.layout, work) * gpu.byte_s)
                _add(parts, "gpu_fixed", gpu.launches_s(work))
                continue
            read_s, decode_s = cpu.token_weights_s(work)
            both_s = slower_of(read_s, decode_s)
            read_share = (read_s / both_s) ** 3
            _add(parts, "ram_read", both_s * read_share)
            _add(parts, "cpu_arithmetic", both_s * (1 - read_share))
            _add(parts, "cpu_fixed", cpu.barriers_s(work))
        return parts

    def _token(self, depth: float) -> TimeParts:
        parts = dict(self._token_without_attention)
        for place, (work, cpu) in enumerate(zip(self.work, self._token_cpus, strict=True)):
            for attention in work.attention:
                seconds = (cpu or self.gpus[place]).attention_s(attention, 1, depth)
                _add(parts, "cpu_attention" if cpu else "gpu_attention", seconds)
        return parts

    def _batch(self, tokens: int, depth: float) -> TimeParts:
        parts = self._hops(tokens)
        # Popular experts take most tokens, so a batch touches fewer than even routing would.
        evenness, share = self.rates["expert_evenness"], expert_share(self.layout)
        touched = 1 - (1 - share) * (1 + (tokens - 1) * share / evenness) ** -evenness
        for place, (work, cpu) in enumerate(zip(self.work, self._batch_cpus, strict=True)):
            if cpu is None:
                self._gpu_batch(parts, self.gpus[place], work, tokens, depth, touched)
            else:
                self._cpu_batch(parts, cpu, place, tokens, depth, touched)
        return parts

    def _loads(self, matrices: Matrices, tokens: int, touched: float) -> tuple[float, float]:
        """Tokens through each touched matrix, and the share of the matrices touched."""
        if matrices.is_expert:
            return tokens * expert_share(self.layout) / touched, touched
        return tokens, 1.0

    def _gpu_batch(
        self,
        parts: TimeParts,
        gpu: GpuTime,
        work: DeviceWork,
        tokens: int,
        depth: float,
        touched: float,
    ) -> None:
        for matrices in work.matrices:
            if matrices.in_prompt:
                seconds = gpu.batch_matrices_s(matrices, *self._loads(matrices, tokens, touched))
                _add(parts, "gpu_arithmetic", seconds)
        for attention in work.attention:
            _add(parts, "gpu_attention", gpu.attention_s(attention, tokens, depth))
        expert_layers = work.ffn_layers if self.layout.experts_used else 0
        upkeep_s = gpu.batch_upkeep_s(expert_layers, work.mixer_layers, tokens, touched)
        _add(parts, "gpu_fixed", gpu.launches_s(work) + upkeep_s)

    def _cpu_batch(
        self, parts: TimeParts, cpu: CpuTime, place: int, tokens: int, depth: float, touched: float
    ) -> None:
        layout, work = self.layout, self.work[place]
        helper = layout.stream_place if place == layout.placement.host else None
        streamed = DeviceWork()
        for matrices in work.matrices:
            if not matrices.in_prompt:
                continue
            if helper is not None and self.is_streamed(matrices, tokens):
                streamed.matrices.append(matrices)
            else:
                seconds = cpu.batch_matrices_s(matrices, *self._loads(matrices, tokens, touched))
                _add(parts, "cpu_arithmetic", seconds)
        # Attention follows its projections to the GPU, unless the GPU has no kernel for it.
        follows = work.mixer_layers > 0 and any(not m.is_expert for m in streamed.matrices)
        if follows and not layout.lacks_gpu_attention_kernel:
            streamed.attention, streamed.mixer_layers = work.attention, work.mixer_layers
        else:
            for attention in work.attention:
                _add(parts, "cpu_attention", cpu.attention_s(attention, tokens, depth))
        _add(parts, "cpu_fixed", cpu.barriers_s(work))
        if helper is None or not streamed.matrices:
            return
        gpu = self.gpus[helper]
        streamed.ffn_layers = work.ffn_layers if any(m.is_expert for m in streamed.matrices) else 0
        self._gpu_batch(parts, gpu, streamed, tokens, depth, touched)
        copied = touched if layout.traits.has("streams_touched_experts") else 1.0
        size_bytes = sum(m.size_bytes * (copied if m.is_expert else 1) for m in streamed.matrices)
        size_bytes = size_bytes + sum(
            a.count * a.cache.cell_bytes * depth for a in streamed.attention
        )
        _add(parts, "streaming", size_bytes * gpu.upload_byte_s(self._is_pinned()))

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
        if dict(settings.environment).get("GGML_CUDA_NO_PINNED") or not settings.pinned_host:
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
                _add(parts, "remote", work.entries * (transfer_s + latency_s))
            else:
                _add(parts, "hops", work.entries * (transfer_s + gpu.hop_s))
        return parts

    def _pipeline_gain(self, batches: int) -> float:
        """With nothing on the host and no override, llama.cpp overlaps micro-batches."""
        layout, host = self.layout, self.work[self.layout.placement.host]
        gpus = sum(bool(self.work[gpu].matrices) for gpu in layout.placement.gpus)
        if gpus < 2 or not layout.traits.pipelines_gpus or host.matrices or host.attention:
            return 1.0
        if layout.settings.overrides or any(s.device.address for s in layout.placement.sites):
            return 1.0
        stages = min(gpus, 4)
        ideal = batches * stages / (batches + stages - 1)
        return 1 + (ideal - 1) * self.rates["pipeline_overlap"]


def bandwidth_ceiling_tps(bytes_and_gbs: list[tuple[float, float]]) -> float:
    return 1 / max(sum(size_bytes / (gbs * 1e9) for size_bytes, gbs in bytes_and_gbs), 1e-12)


def _add(parts: TimeParts, part: TimePart, seconds: float) -> None:
    parts[part] = parts.get(part, 0.0) + seconds
