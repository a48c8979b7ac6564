"""The columns that echo a setting, under the names of every engine, format and age."""

from collections.abc import Mapping
from typing import NamedTuple

from llamaplan.importing import cells


class Column(NamedTuple):
    flag: str
    field: str  # of Settings


_COLUMNS = {
    "ngl n_gpu_layers": Column("-ngl", "gpu_layers"),
    "n_cpu_moe ncmoe": Column("--n-cpu-moe", "cpu_moe_layers"),
    "ot tensor_buft_overrides override_tensor": Column("-ot", "overrides"),
    "ts tensor_split": Column("-ts", "tensor_split"),
    "dev devices": Column("-dev", "devices"),
    "sm split_mode": Column("-sm", "split_mode"),
    "main_gpu": Column("-mg", "main_gpu"),
    "fitt fit_target": Column("-fitt", "fit_margin_mib"),
    "fitc fit_min_ctx": Column("-fitc", "fit_min_context"),
    "n_kv_max n_ctx": Column("-c", "context"),
    "n_batch": Column("-b", "batch"),
    "n_ubatch": Column("-ub", "ubatch"),
    "threads n_threads": Column("-t", "threads"),
    "n_threads_batch": Column("-tb", "batch_threads"),
    "fa flash_attn flash_attn_type": Column("-fa", "flash_attention"),
    "type_k": Column("-ctk", "cache_type_k"),
    "type_v": Column("-ctv", "cache_type_v"),
    "nkvo no_kv_offload": Column("-nkvo", "kv_offload"),
    "nopo no_op_offload": Column("-nopo", "streaming"),
    "noh no_host": Column("--no-host", "pinned_host"),
    "mmap use_mmap": Column("-mmp", "load_mode"),
    "dio use_direct_io": Column("-dio", "load_mode"),
    "lm load_mode": Column("-lm", "load_mode"),
    "rtr repack": Column("--repack", "repack"),
    "fmoe fused_moe": Column("-fmoe", "fused_moe"),
    "mla mla_attn": Column("-mla", "mla_mode"),
    "amb attn_max_batch attn_max_b": Column("-amb", "attention_scratch_mib"),
    "mqkv": Column("-mqkv", "merge_qkv"),
    "ser": Column("-ser", "experts_used"),
    "cuda_params": Column("-cuda", "extra"),
    "ger grouped_er": Column("-ger", "extra"),
    "muge": Column("-muge", "extra"),
    "thp use_thp": Column("-thp", "extra"),
    "rcache": Column("-rcache", "extra"),
    "sas": Column("-sas", "extra"),
    "no_fug no_fused_up_gate": Column("-no-fug", "extra"),
    "no_ooae": Column("-no-ooae", "extra"),
    "poll": Column("--poll", "extra"),
    "cpu_mask": Column("--cpu-mask", "extra"),
}
COLUMNS = {name: column for names, column in _COLUMNS.items() for name in names.split()}
IK_COLUMNS = frozenset(
    (  # noqa: SIM905
        "rtr fmoe fused_moe mla mla_attn amb attn_max_batch attn_max_b mqkv ser ger grouped_er "
        "muge thp use_thp rcache sas no_fug no_ooae override_tensor"
    ).split()
)
_COUNT_FLAGS = ("-ngl", "--n-cpu-moe", "-fitt", "-fitc", "-c", "-b", "-ub", "-t", "-tb", "-amb")
# Echoed values that mean that the flag was not given.
_UNSET = {
    "-ot": "none",
    "-fitt": "0",
    "-fitc": "0",
    "-tb": "-1",
    "--poll": "50",
    "--cpu-mask": "0x0",
}
_FLASH_WORDS = {"-1": "auto"}

Echo = tuple[tuple[Column, str | None], ...]  # None: the column says that the flag was not given


def echoed_settings(record: Mapping[str, str]) -> Echo:
    return tuple(
        (COLUMNS[name], _value(COLUMNS[name].flag, cell))
        for name, cell in sorted(record.items())
        if name in COLUMNS and cell
    )


def _value(flag: str, cell: str) -> str | None:
    if flag != "-ser":  # whose "7,0" is a pair
        cell = cells.without_zero_decimals(cell)
    if flag in _COUNT_FLAGS:
        cell = str(cells.count(cell))
    elif flag == "-ts":  # shares are joined by slashes, so a comma is a decimal mark
        cell = cell.replace(",", ".")
    elif flag == "-fa":
        cell = _FLASH_WORDS.get(cell, cell)
    return None if cell.lower() == _UNSET.get(flag) else cell
