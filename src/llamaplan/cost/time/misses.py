"""The time of host weights behind a cache: experts that a GPU keeps, and pages of the file."""

from dataclasses import dataclass

from llamaplan.basics.sizes import MIB
from llamaplan.cost.constants import Rates, slower_of
from llamaplan.cost.memory.paging import pageable_bytes
from llamaplan.cost.memory.totals import memory_of
from llamaplan.cost.residency import cacheable_bytes, expert_bytes, miss_share
from llamaplan.cost.setup import Layout
from llamaplan.cost.time.cpu import CpuTime
from llamaplan.cost.time.gpu import GpuTime
from llamaplan.cost.time.parts import TimeParts, add_overlapped
from llamaplan.cost.time.step import Load
from llamaplan.cost.time.work import Matrices

# What is left of a text's locality when the CPU takes every miss, so that the cache stands still.
# One report: 68% hits with a sixth of the experts held, and 19 of 20 misses on the CPU.
_FROZEN_LOCALITY = 0.45
# The same in the page cache, which reads ahead into other experts and keeps no strict order.
# One report: 84% hits with about half of them held.
PAGE_LOCALITY = 0.4


@dataclass(frozen=True, slots=True)
class CachedExperts:
    gpu: GpuTime
    served: float  # the share of the host's experts that the cache serves
    held: float  # the share of those that it holds
    cpu_share: float
    upload_byte_s: float

    def missed(self, touched: float) -> float:
        return miss_share(self.held, touched, 1 - (1 - _FROZEN_LOCALITY) * self.cpu_share)

    def on_cpu(self, touched: float) -> float:
        """The share of the host's experts that the CPU still computes."""
        return 1 - self.served + self.served * self.missed(touched) * self.cpu_share

    def add_time(self, parts: TimeParts, cpu: CpuTime, matrices: Matrices, load: Load) -> None:
        on_cpu = self.on_cpu(load.touched)
        uploaded = self.served * self.missed(load.touched) * (1 - self.cpu_share)
        read_s, arithmetic_s = (s * (1 - on_cpu) for s in self.gpu.matrices_s(matrices, load))
        add_overlapped(parts, ("gpu_read", read_s), ("gpu_arithmetic", arithmetic_s))
        cpu_s = slower_of(*cpu.matrices_s(matrices, load)) * on_cpu
        upload_s = matrices.size_bytes * load.touched * uploaded * self.upload_byte_s
        add_overlapped(parts, ("ram_read", cpu_s), ("cache_misses", upload_s))


def cached_experts(layout: Layout, gpus: list[GpuTime], *, is_pinned: bool) -> CachedExperts | None:
    cache, placement = layout.expert_cache, layout.placement
    if not cache.size_mib or not (served_bytes := float(cacheable_bytes(layout).sum())):
        return None
    counts = [placement.block_places.count(gpu) for gpu in placement.gpus]
    pairs = zip(gpus, counts, strict=True)
    return CachedExperts(
        gpus[counts.index(max(counts))],
        served_bytes / expert_bytes(layout, on_host=True),
        min(cache.size_mib * MIB / served_bytes, 1),
        cache.cpu_share,
        sum(gpu.upload_byte_s(is_pinned) * count for gpu, count in pairs) / sum(counts),
    )


@dataclass(frozen=True, slots=True)
class PagedWeights:
    experts_held: float
    dense_held: float
    byte_s: float

    def seconds(self, matrices: Matrices, load: Load) -> float:
        held = self.experts_held if matrices.is_expert else self.dense_held
        return (
            matrices.size_bytes
            * load.touched
            * miss_share(held, load.touched, PAGE_LOCALITY)
            * self.byte_s
        )


def paged_weights(layout: Layout, rates: Rates) -> PagedWeights | None:
    """Experts lose their pages first, since every token reads the dense weights."""
    disk = layout.setup.machine.disk
    if disk is None or not (paged_bytes := memory_of(layout).host.paged_mib * MIB):
        return None
    routed_bytes = pageable_bytes(layout, of_experts=True)
    dense_bytes = pageable_bytes(layout) - routed_bytes
    return PagedWeights(
        max(1 - paged_bytes / max(routed_bytes, 1), 0),
        1 - max(paged_bytes - routed_bytes, 0) / max(dense_bytes, 1),
        1 / (disk.read_gbs * rates["disk_read"] * 1e9),
    )
