"""What is asked of the engine, whatever its dialect spells it."""

from dataclasses import dataclass
from typing import Literal

LoadMode = Literal["mmap", "none", "mlock", "mmap+mlock", "dio"]
ALL_LAYERS = 999


@dataclass(frozen=True, slots=True)
class Override:
    """One `-ot` rule: the first rule whose regex is found in a tensor's name places it."""

    pattern: str
    buffer: str  # "CPU", "CUDA0"


@dataclass(frozen=True, slots=True)
class Settings:
    """None is "the engine's default", which differs between engines."""

    context: int | None = None
    # Placement
    gpu_layers: int | None = None
    overrides: tuple[Override, ...] = ()
    cpu_moe_layers: int = 0  # the server's meaning, which differs between the engines
    cpu_moe_position: int | None = None  # how many overrides outrank it; None is all
    tensor_split: tuple[float, ...] = ()
    devices: tuple[str, ...] | None = None  # -dev; () is "none"
    split_mode: str = "layer"
    main_gpu: int = 0
    rpc_servers: tuple[str, ...] = ()
    fit: bool | None = None
    fit_margin_mib: tuple[int, ...] = (1024,)  # per device; the last value repeats
    fit_min_context: int = 4096
    # Work
    batch: int = 2048
    ubatch: int = 512
    threads: int | None = None
    batch_threads: int | None = None
    flash_attention: bool | None = None
    streaming: bool = True  # copy host weights to a GPU for prompt batches
    stream_min_tokens: int = 32
    repack: bool | None = None
    pinned_host: bool = True
    load_mode: LoadMode = "mmap"
    numa: str | None = None
    # Cache
    cache_type_k: str = "f16"
    cache_type_v: str = "f16"
    kv_offload: bool = True
    slots: int | None = None
    unified_kv: bool | None = None
    full_window_cache: bool | None = None
    prompt_cache_mib: int = 8192
    checkpoints: int = 32
    # Models loaded beside the main one
    mmproj: str | None = None
    draft_model: str | None = None
    mtp: bool = False
    # ik_llama.cpp only
    fused_moe: bool = True
    mla_mode: int = 3
    attention_scratch_mib: int = 256
    merge_qkv: bool = False
    experts_used: int | None = None  # -ser
    # Kept as given
    extra: tuple[str, ...] = ()
    environment: tuple[tuple[str, str], ...] = ()
    # Last, so that the fields above keep their positions as arguments
    lazy_tables: Literal["auto", "on", "off"] = "auto"  # read from the disk, row by row
    bound_nodes: str | None = None  # "0" or "0-3": numactl keeps threads and memory to these

    @property
    def micro_batch(self) -> int:
        """The engine caps -ub at -b."""
        return min(self.ubatch, self.batch)
