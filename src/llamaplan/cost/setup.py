"""The inputs of the cost model, and the engine's defaults filled in."""

from dataclasses import dataclass
from functools import cached_property
from math import inf

from llamaplan.cost.table import table_of
from llamaplan.domain import Build, Layer, Machine, Model, Placement, Settings

NEWEST_YEAR = 2026.9
MLA_ROPE_LENGTH = 64
_SERVER_AUTO_SLOTS = 4
_CUDA_FLASH_TYPES = ("f16", "bf16", "q8_0", "q4_0")


@dataclass(frozen=True, eq=False)
class Setup:
    """Everything but the settings."""

    model: Model
    machine: Machine
    build: Build
    projector_mib: float = 0.0  # the size of the --mmproj file
    draft: Model | None = None
    # The engine would find more cores or GPUs here than `machine` lets it use.
    is_narrowed: bool = False

    @cached_property
    def year(self) -> float:
        if self.build.date is None:
            return NEWEST_YEAR
        return min(int(self.build.date[:4]) + (int(self.build.date[5:7]) - 0.5) / 12, NEWEST_YEAR)


@dataclass(frozen=True, eq=False)
class Layout:
    """A setup with its settings and the placement that they resolve to."""

    setup: Setup
    settings: Settings
    placement: Placement

    @cached_property
    def layer_kinds(self) -> list[Layer]:
        """ik caches the latent alone even of MLA files from before llama.cpp could."""
        model = self.setup.model
        kinds, rank = table_of(model).layer_kinds, model.metadata.get("attention.kv_lora_rank")
        if not (self.setup.build.is_ik and self.settings.mla_mode and isinstance(rank, int)):
            return kinds
        length = rank + MLA_ROPE_LENGTH
        return [Layer("latent", k.heads, 1, length) if k.cache == "full" else k for k in kinds]

    @cached_property
    def slots(self) -> int:
        return self.settings.slots or (1 if self.setup.build.is_ik else _SERVER_AUTO_SLOTS)

    @cached_property
    def streams(self) -> int:
        """Separate caches: one per slot, unless the slots share one."""
        unified = self.settings.unified_kv
        if self.setup.build.is_ik or self.settings.slots is None or unified:
            return 1
        return self.slots

    @cached_property
    def stream_cells(self) -> int:
        step = 32 if self.setup.build.is_ik and not self.flash else 256
        return round_up(round_up(self.placement.context, step) // self.streams, step)

    @cached_property
    def micro_batch(self) -> int:
        return min(self.settings.micro_batch, self.placement.context)

    @cached_property
    def lacks_gpu_attention_kernel(self) -> bool:
        """Default CUDA builds have flash attention for a few equal K and V types alone."""
        k, v = self.settings.cache_type_k, self.settings.cache_type_v
        has_cuda = any(site.device.backend in ("CUDA", "ROCm") for site in self.placement.sites)
        if self.setup.build.is_ik or not has_cuda:
            return False
        if self.setup.year > 2026.7:
            return "iq4_nl" in (k, v)
        return k != v or k not in _CUDA_FLASH_TYPES

    @cached_property
    def flash(self) -> bool:
        if self.settings.flash_attention is None:
            return not self.lacks_gpu_attention_kernel
        return self.settings.flash_attention

    @cached_property
    def threads(self) -> int:
        return self._threads(self.settings.threads)

    @cached_property
    def batch_threads(self) -> int:
        asked = self.settings.batch_threads
        return self.threads if asked is None else self._threads(asked)

    def _threads(self, asked: int | None) -> int:
        cpu = self.setup.machine.cpu
        if asked is None:
            return max(cpu.performance_cores, 1)
        return (
            asked
            if asked > 0
            else cpu.performance_cores * cpu.threads_per_core + cpu.efficiency_cores
        )

    @cached_property
    def stream_place(self) -> int | None:
        """The GPU that takes prompt work on host weights: the first that is not remote."""
        if not self.settings.streaming:
            return None
        local = (i for i, site in enumerate(self.placement.sites) if not site.device.address)
        return next(local, None)

    @cached_property
    def experts_used(self) -> int:
        model = self.setup.model
        return min(self.settings.experts_used or model.experts_used, model.experts_used)

    @cached_property
    def dense_stream_tokens(self) -> float:
        """A BLAS backend takes the dense products for itself, so they are never streamed."""
        build = self.setup.build
        has_blas = not build.is_ik and "BLAS" in (build.cpu_features or ())
        return inf if has_blas else self.settings.stream_min_tokens

    @cached_property
    def expert_stream_tokens(self) -> float:
        """The smallest micro-batch whose host experts are streamed."""
        model, threshold = self.setup.model, self.settings.stream_min_tokens
        if self.setup.build.is_ik and model.experts_used and self.setup.year > 2025.45:
            return threshold * model.expert_count / model.experts_used
        return threshold


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step
