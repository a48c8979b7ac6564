"""The time of a step and of a probe, part by part. Devices take turns, so the parts add."""

from typing import Literal, NamedTuple

from llamaplan.cost.constants import Rates, slower_of
from llamaplan.cost.setup import PIPELINE_COPIES, Layout
from llamaplan.cost.time.cpu import CpuTime, is_repacked
from llamaplan.cost.time.gpu import GpuTime
from llamaplan.cost.time.step import Loads, Step
from llamaplan.cost.time.work import (
    Attention,
    DeviceWork,
    Matrices,
    active_bytes,
    expert_share,
    work_of,
)
from llamaplan.domain import Probe, Ram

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


class _Attending(NamedTuple):
    device: CpuTime | GpuTime
    attention: Attention
    upload_byte_s: float | None = None  # where the cache is copied to the device for each step


class Timing:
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
            for part, seconds in self.step(last).items():
                _add(parts, part, seconds)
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
            _add(
                parts, "cpu_attention" if isinstance(device, CpuTime) else "gpu_attention", seconds
            )
            if upload_byte_s is not None:
                cells = step.depth / attention.cache.layer.tokens_per_cell * step.sequences
                size_bytes = attention.count * attention.cache.cell_bytes * cells
                _add(parts, "streaming", size_bytes * upload_byte_s)
        return parts

    def ceiling_tps(self) -> float:
        """The bandwidth equation: active bytes over peak bandwidth, summed over devices."""
        layout = self.layout
        peaks = {gpu: site.device.bandwidth_gbs for gpu, site in enumerate(layout.placement.sites)}
        peaks[layout.placement.host] = layout.setup.machine.ram.bandwidth_gbs
        return bandwidth_ceiling_tps(
            [(active_bytes(layout, self.work[place]), gbs) for place, gbs in peaks.items()]
        )

    def _cpu(self, place: int, tokens: int) -> CpuTime | None:
        layout = self.layout
        if place == layout.placement.host:
            threads = layout.threads if tokens == 1 else layout.batch_threads
            cpu, ram = layout.setup.machine.cpu, layout.setup.machine.ram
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
        loads = Loads(step, expert_share(self.layout), self.rates)
        for place, work in enumerate(self.work):
            if (cpu := self._cpu(place, step.tokens)) is None:
                self._on_gpu(parts, self.gpus[place], work, loads)
                attending += [_Attending(self.gpus[place], each) for each in work.attention]
            else:
                attending += self._on_cpu(parts, cpu, place, loads)
        return parts, attending

    def _on_gpu(self, parts: TimeParts, gpu: GpuTime, work: DeviceWork, loads: Loads) -> None:
        for matrices in work.matrices:
            read_s, arithmetic_s = gpu.matrices_s(matrices, loads.of(matrices))
            _add_overlapped(parts, ("gpu_read", read_s), ("gpu_arithmetic", arithmetic_s))
        _add(parts, "gpu_fixed", gpu.fixed_s(work, loads.of_experts))

    def _on_cpu(self, parts: TimeParts, cpu: CpuTime, place: int, loads: Loads) -> list[_Attending]:
        layout, work = self.layout, self.work[place]
        helper = layout.stream_place if place == layout.placement.host else None
        streamed = DeviceWork()
        for matrices in work.matrices:
            load = loads.of(matrices)
            if helper is not None and self.is_streamed(matrices, load.step_tokens):
                streamed.matrices.append(matrices)
            else:
                read_s, arithmetic_s = cpu.matrices_s(matrices, load)
                _add_overlapped(parts, ("ram_read", read_s), ("cpu_arithmetic", arithmetic_s))
        _add(parts, "cpu_fixed", cpu.barriers_s(work))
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
        _add(parts, "streaming", size_bytes * upload_byte_s)
        return attending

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


def _add_overlapped(
    parts: TimeParts, first: tuple[TimePart, float], second: tuple[TimePart, float]
) -> None:
    both_s = slower_of(first[1], second[1])
    first_s = both_s * (first[1] / both_s) ** 3
    _add(parts, first[0], first_s)
    _add(parts, second[0], both_s - first_s)


def _add(parts: TimeParts, part: TimePart, seconds: float) -> None:
    parts[part] = parts.get(part, 0.0) + seconds
