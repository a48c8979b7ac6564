"""What holds for every build of one family of engines."""

from dataclasses import dataclass

from llamaplan.domain import Family


@dataclass(frozen=True, kw_only=True)
class EngineFamily:
    name: Family
    # Programs
    rpc_program: str
    has_build_numbers: bool  # that tell its date
    has_complete_help: bool  # an option that --help leaves out is refused
    downloads_models: bool  # -hf
    reads_presets: bool
    threshold_variable: str | None  # sets the streaming threshold, where no flag does
    # Placement
    fits_by_default: bool
    lists_remote_first: bool  # and names them RPC0, RPC1, rather than by their addresses
    takes_no_devices: bool  # -dev none
    orders_cpu_moe_with_rules: bool  # or else every -ot outranks --n-cpu-moe
    bench_cpu_moe_is_a_rule: bool  # for the first blocks, unlike its server's
    bench_fit_discards_placement: bool
    # Caches
    auto_slots: int
    has_cache_per_slot: bool
    shortens_window_cache: bool  # by default
    plain_cell_step: int  # a cache without flash attention is a multiple of this
    has_mla_modes: bool
    # Kernels
    repacks_by_default: bool
    has_iqk_kernels: bool  # its own for the CPU's matrices and attention
    has_few_flash_kernels: bool  # for pairs of cache types, in a default CUDA build
    needs_gate_beside_up: bool
    pins_despite_mmap: bool
    leaves_dense_work_to_blas: bool
    pipelines_gpus: bool
