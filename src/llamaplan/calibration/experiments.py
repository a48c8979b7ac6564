"""Small stand-ins that each bring out a few of a machine's constants."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from llamaplan.domain import ALL_LAYERS, Machine, Model, Override, Request, Settings
from llamaplan.model import synthetic_model

# The commonest first. Files hold mxfp4 in their experts alone, and so does its stand-in.
_WEIGHT_TYPES = ("q4_K", "q8_0", "q6_K", "MXFP4_MOE", "iq4_xs", "q5_K")
# Short rows are slow to multiply. In a type that few files use, that taints no other.
_NARROW_TYPE = "q5_1"
_EXPERTS_ON_CPU = (Override("_exps", "CPU"),)


@dataclass(frozen=True, slots=True)
class CalibrationTrial:
    purpose: str
    model: Model
    settings: Settings
    request: Request  # at its longest


def _request(prompt_tokens: int, *depths: int) -> Request:
    return Request(prompt_tokens + max(depths) + 256, prompt_tokens, 64, depths)


def _wide_model(machine: Machine, type_name: str) -> Model:
    """Shaped like a real MoE, with what every token reads well beyond the last-level cache."""
    blocks = min(max(round(machine.cpu.cache_mib / 16), 5), 16, max(int(machine.ram.size_gib), 2))
    return synthetic_model(
        blocks=blocks,
        embedding_length=2048,
        heads=32,
        kv_heads=4,
        head_length=128,
        expert_count=64,
        experts_used=6,
        expert_length=768,
        vocab_size=16384,
        quant=type_name,
    )


def trials_for(machine: Machine) -> Iterator[CalibrationTrial]:
    """The most telling first, so that a short budget loses the least."""
    fast = max(machine.cpu.performance_cores, 1)
    on_cpu = Settings(
        devices=(), gpu_layers=0, slots=1, threads=fast, flash_attention=True, fit=False
    )
    if machine.cpu.numa_nodes > 1:
        on_cpu = replace(on_cpu, numa="distribute")
    wide = {name: _wide_model(machine, name) for name in _WEIGHT_TYPES}
    thin = synthetic_model(blocks=32, expert_count=16, experts_used=4, quant=_NARROW_TYPE)
    attentive = synthetic_model(blocks=6, heads=32, kv_heads=4, head_length=128, quant=_NARROW_TYPE)
    flat, deep = _request(min(64 * fast, 512), 0), _request(128, 0, 1024)

    for name in _WEIGHT_TYPES[:2]:
        yield CalibrationTrial(f"CPU bandwidth and arithmetic, {name}", wide[name], on_cpu, flat)
    yield CalibrationTrial(f"CPU cost per layer, {fast} threads", thin, on_cpu, _request(64, 0))
    yield CalibrationTrial("CPU flash attention", attentive, on_cpu, deep)
    if machine.has_local_gpus:
        on_gpu = replace(on_cpu, devices=None, gpu_layers=ALL_LAYERS)
        hybrid = replace(on_gpu, overrides=_EXPERTS_ON_CPU)
        pinned, batch = replace(hybrid, load_mode="none"), _request(512, 0)
        yield CalibrationTrial("GPU bandwidth and arithmetic", wide["q4_K"], on_gpu, batch)
        yield CalibrationTrial("GPU cost per layer", thin, on_gpu, _request(64, 0))
        yield CalibrationTrial("Hops between GPU and CPU", thin, hybrid, _request(64, 0))
        yield CalibrationTrial("PCIe from mapped memory", wide["q4_K"], hybrid, batch)
        yield CalibrationTrial("PCIe from pinned memory", wide["q4_K"], pinned, batch)
        yield CalibrationTrial("GPU attention", attentive, on_gpu, _request(512, 0, 16384))
    for name in _WEIGHT_TYPES[2:]:
        yield CalibrationTrial(f"CPU bandwidth and arithmetic, {name}", wide[name], on_cpu, flat)
    yield CalibrationTrial(
        "CPU plain attention", attentive, replace(on_cpu, flash_attention=False), deep
    )
    for threads in sorted({fast // 2, fast // 4} - {0}, reverse=True):
        fewer = replace(on_cpu, threads=threads)
        yield CalibrationTrial(
            f"CPU cost per layer, {threads} threads", thin, fewer, _request(64, 0)
        )
        yield CalibrationTrial(
            f"CPU bandwidth, {threads} threads", wide["q8_0"], fewer, _request(64, 0)
        )
