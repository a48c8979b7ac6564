"""Settings as the flags of llama-bench and of the dry run, whose dialects differ again."""

from dataclasses import replace

from llamaplan.domain import ALL_LAYERS, Build, Settings
from llamaplan.flags.options import IK_SWITCHES
from llamaplan.flags.render import (
    DEFAULTS,
    changed,
    flag_groups,
    rules,
    server_flags,
    shares,
    valued,
)

# Options that a server and a bench share by name, but not by meaning.
_FALSE_FRIENDS = ("-p", "-n", "-r", "-o", "-d", "-v", "-w", "--verbose", "--output", "--no-warmup")
_NEVER_TOKENS = 1_000_000  # ik multiplies this by the expert count in a 32-bit integer


def bench_flags(settings: Settings, build: Build) -> list[str]:
    """The placement must be explicit: llama-bench has no context to fit for, and ik's reads
    --n-cpu-moe differently from its server. Every 0/1 flag gets a digit: a word reads as 0."""
    s = settings
    words = [
        *valued("--rpc", ",".join(s.rpc_servers) or None),
        *("-ngl", str(ALL_LAYERS if s.gpu_layers is None else s.gpu_layers)),
        *changed("-sm", s, "split_mode"),
        *changed("-mg", s, "main_gpu"),
        *valued("-ts", shares(s, "/")),
        *valued("-ot", rules(s.overrides, "," if build.is_ik else ";")),
        *("-b", str(s.batch), "-ub", str(s.ubatch)),
        *("-fa", _digit(s.flash_attention is not False)),
        *("-ctk", s.cache_type_k, "-ctv", s.cache_type_v),
        *(["-nkvo", "1"] if not s.kv_offload else []),
        *valued("--numa", s.numa),
    ]
    if build.dialect == "load-mode":
        words += changed("-lm", s, "load_mode")
    else:
        words += ["-mmp", _digit(s.load_mode.startswith("mmap"))]
    words += _ik_flags(s) if build.is_ik else _mainline_flags(s, build)
    return words + bench_extras(s, build)[0]


def dry_run_flags(settings: Settings, build: Build) -> list[str]:
    """For llama-fit-params, which lacks the server's own options."""
    bare = replace(
        settings,
        unified_kv=None,
        slots=None if settings.unified_kv else settings.slots,
        prompt_cache_mib=DEFAULTS.prompt_cache_mib,
        checkpoints=DEFAULTS.checkpoints,
        mmproj=None,
        draft_model=None,
        mtp=False,
        extra=(),
        repack=False,  # repacked bytes would land in no row
    )
    return server_flags(bare, build)


def _digit(state: bool) -> str:
    return "1" if state else "0"


def _mainline_flags(s: Settings, build: Build) -> list[str]:
    can_set_repack = s.repack is not None and "--repack" in build.bench_options
    return [
        *valued("-t", s.threads),
        *valued("-dev", None if s.devices is None else "/".join(s.devices) or "none"),
        *(["-nopo", "1"] if not s.streaming else []),
        *(["--no-host", "1"] if not s.pinned_host else []),
        *(["--repack", _digit(bool(s.repack))] if can_set_repack else []),
        *(["-dio", "1"] if s.load_mode == "dio" and build.dialect == "mmap" else []),
    ]


def _ik_flags(s: Settings) -> list[str]:
    words = [
        *("-rtr", _digit(bool(s.repack)), "-fmoe", _digit(s.fused_moe)),
        *("-mla", str(s.mla_mode), "-amb", str(s.attention_scratch_mib)),
        *("-mqkv", _digit(s.merge_qkv)),
        *(["-ser", f"{s.experts_used},1"] if s.experts_used else []),
        *(["-tgb", f"{s.threads},{s.batch_threads or s.threads}"] if s.threads else []),
    ]
    threshold = s.stream_min_tokens if s.streaming else _NEVER_TOKENS
    if threshold != DEFAULTS.stream_min_tokens:
        words += ["-cuda", f"offload-batch-size={threshold}"]
    return words


def bench_extras(settings: Settings, build: Build) -> tuple[list[str], list[str]]:
    """Of the flags that are only passed through: the words for this llama-bench, and the flags
    that it cannot take."""
    words, left_out = [], []
    for flag, *values in flag_groups(settings.extra):
        if build.is_ik and flag in IK_SWITCHES:
            words += ["-muge" if flag.startswith("--merge-up") else flag, "1"]
        elif flag in build.bench_options and flag not in _FALSE_FRIENDS and len(values) == 1:
            words += [flag, *values]
        else:
            left_out.append(flag)
    return words, left_out
