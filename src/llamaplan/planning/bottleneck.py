"""Where the time goes, in plain words."""

from collections import Counter

from llamaplan.cost import Timing
from llamaplan.cost.time.parts import TimePart
from llamaplan.domain import Probe, TimeShare

# What the part is, and what would shorten it.
_WORDS: dict[TimePart, tuple[str, str]] = {
    "ram_read": ("reading weights from RAM", "faster RAM, more channels or a smaller quant"),
    "cpu_arithmetic": ("arithmetic on the CPU", "more or faster cores, or a faster engine build"),
    "cpu_fixed": (
        "CPU threads waiting at each layer",
        "faster cores or a GPU, not a smaller quant",
    ),
    "cpu_attention": ("attention on the CPU", "a shallower context, or the cache on a GPU"),
    "gpu_read": ("reading weights on the GPU", "a GPU with more bandwidth, or a smaller quant"),
    "gpu_arithmetic": ("arithmetic on the GPU", "a faster GPU"),
    "gpu_fixed": ("small GPU steps at each layer", "a newer engine or a faster-clocked GPU"),
    "gpu_attention": ("attention on the GPU", "a shallower context or a faster GPU"),
    "streaming": ("copying weights to the GPU", "a wider PCIe link"),
    "hops": ("hand-overs between devices", "keeping whole layers together"),
    "remote": ("the network", "a faster link, or fewer hosts"),
    "reductions": ("summing the GPUs' parts", "wider PCIe links, or -sm layer"),
    "cache_misses": ("uploading experts that the cache lacks", "a larger cache or a wider link"),
    "disk_read": ("reading weights from the disk", "more RAM, a smaller quant or a faster disk"),
    "drafting": ("drafting", "fewer drafts"),
    "sampling": ("choosing each token on the CPU", "a faster core"),
}
_LEAST_SHARE = 0.005


def time_shares(timing: Timing, probe: Probe, tps: float) -> list[TimeShare]:
    """Scaled to the speed that is reported, which measurements may have corrected."""
    parts = timing.parts(probe)
    total_s = sum(parts.values())
    return [
        TimeShare(probe.test, _WORDS[part][0], 1000 * seconds / total_s / tps)
        for part, seconds in Counter(parts).most_common()
        if seconds / total_s >= _LEAST_SHARE
    ]


def bottleneck(timing: Timing, probes: tuple[Probe, Probe]) -> str:
    sentences = []
    for probe, subject in zip(probes[::-1], ("Generation is", "Prompts are"), strict=True):
        parts = timing.parts(probe)
        part = max(parts, key=parts.__getitem__)
        what, remedy = _WORDS[part]
        is_cut = probe.test == "pp" and probe.tokens > timing.layout.micro_batch
        if is_cut and part in ("gpu_arithmetic", "streaming"):
            remedy = f"a larger micro-batch or {remedy}"
        share = parts[part] / sum(parts.values())
        sentences.append(f"{subject} held back most by {what} ({share:.0%}), which needs {remedy}.")
    return " ".join(sentences)
