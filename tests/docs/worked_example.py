"""The cost model's worked example, added up by the equations that its page gives."""

from math import hypot

from llamaplan import describe_machine, load_model
from llamaplan.cost import Setup, resolve, shipped
from llamaplan.cost.time.cpu import CpuTime
from llamaplan.cost.time.passes import Passes
from llamaplan.cost.time.step import Load
from llamaplan.dialects import parse_flags
from llamaplan.domain import Build

MODEL, FLAGS = "qwen3-30b-a3b:Q8_0", "-c 16384 -np 1 -ngl 99 --cpu-moe"
MACHINE = describe_machine(cpu="Ryzen 7 7700X", ram="64GB DDR5-6000", gpus=["RTX 3060 12GB"])
DEPTH = 8192


def terms():
    """Each one's name, its working, and its milliseconds."""
    model, rates = load_model(MODEL), shipped().rates
    layout = resolve(Setup(model, MACHINE, Build()), parse_flags(FLAGS.split()).settings)
    passes = Passes(layout, rates)
    (gpu,), (on_gpu, on_host) = passes.gpus, passes.work
    cpu = CpuTime(layout, rates, MACHINE.cpu, MACHINE.ram, layout.threads)
    share, blocks = model.experts_used / model.expert_count, model.block_count

    def weights(name, device, work, load, part=""):
        size_gb = sum(matrices.size_bytes for matrices in work.matrices) / 1e9
        rate_gbs = 1 / device.byte_s / 1e9
        read_ms = 1000 * size_gb * load.touched / rate_gbs
        arithmetic_ms = 1000 * sum(device.matrices_s(each, load)[1] for each in work.matrices)
        working = (
            f"{size_gb:.2f} GB{part} at {rate_gbs:.1f} GB/s is {read_ms:.1f} ms, beside "
            f"{arithmetic_ms:.1f} ms of arithmetic"
        )
        return name, working, hypot(read_ms, arithmetic_ms)

    def each(name, count, unit, seconds):
        return name, f"{count} {unit} at {1e6 * seconds / count:.1f} µs", 1000 * seconds

    (attention,) = on_gpu.attention
    cache_gb = blocks * DEPTH * attention.cache.read_bytes / 1e9
    cache_gbs = gpu.device.bandwidth_gbs * rates["gpu_cache_read"]
    attention_ms = 1000 * gpu.attention_s(attention, 1, DEPTH)
    used = f" × {model.experts_used}/{model.expert_count}"
    return [
        weights("Experts, in RAM", cpu, on_host, Load(1, share, 1), used),
        weights("Other weights, on the GPU", gpu, on_gpu, Load(1, 1, 1)),
        (
            "Attention",
            f"{cache_gb:.2f} GB of cache at {cache_gbs:.0f} GB/s is "
            f"{1000 * cache_gb / cache_gbs:.1f} ms, beside its arithmetic",
            attention_ms,
        ),
        each("Kernel launches", blocks, "blocks", gpu.fixed_s(on_gpu, Load(1, share, 1))),
        each("The CPU's barriers", blocks, "blocks", cpu.barriers_s(on_host)),
        each("Hops", on_gpu.entries, "round trips", on_gpu.entries * gpu.hop_s),
        ("Sampling", f"{model.vocab_size:,} logits", 1000 * passes.sampling_s()),
    ]


def table():
    total_ms = sum(ms for _, _, ms in terms())
    rows = [f"| {name} | {working} | {ms:.1f} |" for name, working, ms in terms()]
    last = f"| **A token** | **{1000 / total_ms:.1f} tokens a second** | **{total_ms:.1f}** |"
    return "\n".join(["| Term | Working | ms |", "|---|---|---|", *rows, last])


if __name__ == "__main__":
    print(table())
