"""The inputs of the cost model, and the engine's defaults filled in."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from math import inf

import numpy as np
from numpy.typing import NDArray

from llamaplan.basics.sizes import GIB, round_up
from llamaplan.cost.acceptance import DraftedText
from llamaplan.cost.caches import Cache, as_latent, caches_of
from llamaplan.cost.sockets import Host, host_of
from llamaplan.cost.table import table_of
from llamaplan.dialects import Traits, traits_of
from llamaplan.dialects.drafting import NO_DRAFTING, Drafting, can_draft, drafting_of
from llamaplan.dialects.expert_cache import ExpertCache, expert_cache_of
from llamaplan.dialects.support import drafts_with_mtp, keeps_index
from llamaplan.domain import (
    Backend,
    Build,
    DraftFile,
    Layer,
    Machine,
    Model,
    Placement,
    Request,
    Settings,
    Site,
)
from llamaplan.model.architectures.layers import is_listed

PIPELINE_COPIES = 4  # of each input, one for each micro-batch under way
ALL_FLASH_KERNELS = "FA_ALL_QUANTS"  # among a CUDA build's features
_LAZY_BYTES = 4 * GIB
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
    # Sized as llama-bench and llama-fit-params allocate: logits for every token, and no drafts.
    is_bench: bool = False
    side_draft: DraftFile | None = None  # a draft of which the size alone is known
    passed_over: Build | None = None  # the engine at hand, where it cannot load the model
    text: DraftedText = field(default_factory=DraftedText)

    @cached_property
    def traits(self) -> Traits:
        return traits_of(self.build)


@dataclass(frozen=True, eq=False)
class Layout:
    """A setup with its settings and the placement that they resolve to."""

    setup: Setup
    settings: Settings
    placement: Placement

    @property
    def traits(self) -> Traits:
        return self.setup.traits

    @cached_property
    def unplaced(self) -> "Layout":
        """One object for all the placements of these settings, so what it works out is shared."""
        return unplaced_layout(
            self.setup, self.settings, self.placement.sites, self.placement.context
        )

    @cached_property
    def layer_kinds(self) -> list[Layer]:
        """The model's distinct layers, as this engine caches them."""
        model = self.setup.model
        kinds, rank = table_of(model).layer_kinds, model.metadata.get("attention.kv_lora_rank")
        if self.traits.has_mla_modes and self.settings.mla_mode and isinstance(rank, int):
            return [as_latent(layer, rank) for layer in kinds]
        return kinds

    @cached_property
    def caches(self) -> list[tuple[Cache, ...]]:
        """Of each of `layer_kinds`."""
        if self.placement.layer_places:
            return self.unplaced.caches
        return [caches_of(self, layer) for layer in self.layer_kinds]

    def cache_bytes_by_block(self) -> NDArray[np.float64]:
        """Without the MTP blocks."""
        return self.unplaced._cache_bytes.copy()

    @cached_property
    def _cache_bytes(self) -> NDArray[np.float64]:
        return self.by_block(lambda cache: cache.size_bytes)

    @cached_property
    def chosen_bytes_by_block(self) -> NDArray[np.float64]:
        """For each token, of the marks on the cells that an indexer chose."""
        return self.by_block(lambda cache: cache.chosen_bytes)

    def by_block(self, amount: Callable[[Cache], float]) -> NDArray[np.float64]:
        """Summed over the caches that each block owns."""
        sums = [sum(amount(cache) for cache in caches if cache.is_own) for caches in self.caches]
        return np.array(sums, dtype=float).take(table_of(self.setup.model).layer_kind)

    @cached_property
    def checkpoint_bytes(self) -> int:
        """Of one. 0 where the cache can be rolled back without."""
        return int(self.by_block(lambda cache: cache.checkpoint_bytes).sum())

    @cached_property
    def disk_bytes(self) -> float:
        """Of the lookup table that the engine reads row by row, and never loads."""
        size_bytes, mode = table_of(self.setup.model).lazy_bytes, self.settings.lazy_tables
        if not size_bytes or not self.traits.has("lazy_tables") or mode == "off":
            return 0.0
        # By default a GPU that shares the RAM has it loaded, unless that GPU is Apple's.
        devices = (site.device for site in self.placement.sites)
        is_loaded = any(gpu.shares_host_ram and gpu.backend != "Metal" for gpu in devices)
        return size_bytes if mode == "on" or (size_bytes > _LAZY_BYTES and not is_loaded) else 0.0

    @property
    def checkpoints(self) -> int:
        """The most that the server keeps for each slot."""
        can = self.traits.always_has_server_caches or self.traits.has("checkpoints")
        return self.settings.checkpoints if can and self.checkpoint_bytes else 0

    @property
    def slot_context(self) -> int:
        """The most tokens that one conversation can have."""
        if self.traits.has_cache_per_slot:
            return min(self.stream_cells, self.placement.context)
        return self.placement.context // self.slots

    def deepest(self, request: Request) -> int:
        """The greatest depth at which its prompt and output still fit in a slot."""
        return max(self.slot_context - request.prompt_tokens - request.output_tokens, 0)

    def as_bench(self) -> "Layout":
        """The same tensors in the same places, in a bench tool or the dry run."""
        return replace(self, setup=replace(self.setup, is_bench=True, draft=None, projector_mib=0))

    def is_cache_elsewhere(self, place: int) -> bool:
        return not self.settings.kv_offload and place != self.placement.host

    def backend(self, place: int) -> Backend:
        placement = self.placement
        return "CPU" if place == placement.host else placement.sites[place].device.backend

    def is_cuda(self, place: int) -> bool:
        """ROCm runs CUDA's code."""
        return self.backend(place) in ("CUDA", "ROCm")

    @cached_property
    def slots(self) -> int:
        return self.settings.slots or self.traits.auto_slots

    @cached_property
    def streams(self) -> int:
        """Separate caches: one per slot, unless the slots share one."""
        is_shared = self.settings.slots is None or self.settings.unified_kv
        return self.slots if self.traits.has_cache_per_slot and not is_shared else 1

    @cached_property
    def stream_cells(self) -> int:
        step = 256 if self.flash else self.traits.plain_cell_step
        return round_up(round_up(self.placement.context, step) // self.streams, step)

    @cached_property
    def micro_batch(self) -> int:
        return min(self.settings.micro_batch, self.placement.context)

    @cached_property
    def reserved_outputs(self) -> int:
        """The tokens of a micro-batch that have room for logits."""
        if self.setup.is_bench or not self.traits.has("caps_logits"):
            return self.micro_batch
        return min(self.slots * (1 + self.drafting.most_tokens), self.micro_batch)

    @cached_property
    def drafting(self) -> Drafting:
        return NO_DRAFTING if self.setup.is_bench else drafting_of(self.settings, self.traits)

    @cached_property
    def working_drafts(self) -> Drafting:
        """`drafting`, less a kind that the build lacks, or that has nothing to draft with."""
        drafting, setup = self.drafting, self.setup
        if drafting.kind is None:
            return drafting
        has_file = self.settings.draft_model or drafting.repo or setup.draft or setup.side_draft
        works = can_draft(drafting.kind, self.traits)
        if drafting.kind == "mtp":
            works = works and drafts_with_mtp(setup.build, setup.model.architecture)
        if works and drafting.tokens and (has_file or self.runs_mtp):
            return drafting
        return replace(drafting, kind=None, tokens=0)

    @property
    def speculates(self) -> bool:
        return self.working_drafts.most_tokens > 0

    @cached_property
    def expert_cache(self) -> ExpertCache:
        is_possible = self.placement.sites and not self.setup.is_bench
        return expert_cache_of(self.settings) if is_possible else ExpertCache()

    @cached_property
    def host(self) -> Host:
        """The sockets that the run keeps to."""
        return host_of(self.setup.machine, self.settings)

    @property
    def runs_mtp(self) -> bool:
        return self.settings.mtp and self.setup.model.mtp_blocks > 0 and not self.setup.is_bench

    @cached_property
    def uses_indexer(self) -> bool:
        """Where the model has one. Otherwise every token is attended to."""
        build, architecture = self.setup.build, self.setup.model.architecture
        is_ignored = architecture in self.traits.ignores_indexer_of
        if is_listed(architecture, "chooses_cell_blocks"):  # its blocks must be one sequence's
            is_ignored = is_ignored or self.streams < self.slots or not self.flash
        return keeps_index(build, architecture) and not is_ignored

    @property
    def rollback_tokens(self) -> int:
        """Recurrent state is kept after each drafted token, so that a step can be taken back."""
        can_roll_back = is_listed(self.setup.model.architecture, "rolls_back")
        return self.working_drafts.rollback_tokens if can_roll_back else 0

    @cached_property
    def could_pipeline(self) -> bool:
        """But for its rules. Every layer must be on a local GPU, of which there are several."""
        placement, settings = self.placement, self.settings
        return (
            self.traits.pipelines_gpus
            and len(placement.sites) > 1
            and placement.host not in placement.layer_places
            and settings.kv_offload
            and settings.split_mode == "layer"
            and not any(site.device.address for site in placement.sites)
            and "BLAS" not in (self.setup.build.cpu_features or ())
        )

    @property
    def is_pipelined(self) -> bool:
        return self.could_pipeline and not self.placement.has_rules

    @cached_property
    def lacks_gpu_attention_kernel(self) -> bool:
        """Default CUDA builds have flash attention for a few equal K and V types alone."""
        k, v = self.settings.cache_type_k, self.settings.cache_type_v
        if not self.traits.has_few_flash_kernels or not any(map(self.is_cuda, self.placement.gpus)):
            return False
        has_all = ALL_FLASH_KERNELS in (self.setup.build.cpu_features or ())
        if has_all or self.traits.has("converts_odd_cache_types"):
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
        return asked if asked > 0 else cpu.hardware_threads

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
        """The smallest micro-batch whose dense host weights are streamed."""
        has_blas = "BLAS" in (self.setup.build.cpu_features or ())
        is_left_to_blas = has_blas and self.traits.leaves_dense_work_to_blas
        return inf if is_left_to_blas else self.settings.stream_min_tokens

    @cached_property
    def expert_stream_tokens(self) -> float:
        """The smallest micro-batch whose host experts are streamed."""
        model, threshold = self.setup.model, self.settings.stream_min_tokens
        if model.experts_used and self.traits.has("scales_stream_threshold"):
            return threshold * model.expert_count / model.experts_used
        return threshold


@lru_cache(maxsize=32)
def unplaced_layout(
    setup: Setup, settings: Settings, sites: tuple[Site, ...], context: int
) -> Layout:
    return Layout(setup, settings, Placement(sites, b"", b"", context))
