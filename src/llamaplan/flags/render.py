"""Settings as the flags of one build's llama-server."""

import shlex
from collections.abc import Iterable, Sequence

from llamaplan.domain import Build, Override, Settings
from llamaplan.flags.parse import STREAM_THRESHOLD_VARIABLE, is_flag

DEFAULTS = Settings()
_LOAD_FLAGS = {
    "mmap": [],
    "none": ["--no-mmap"],
    "mlock": ["--no-mmap", "--mlock"],
    "mmap+mlock": ["--mlock"],
    "dio": ["-dio"],
}
# When options that plans always carry arrived in llama.cpp.
_ARRIVED = {"-fit": "2025-12", "-cram": "2025-10", "--ctx-checkpoints": "2025-10"}
_FLASH_TAKES_A_VALUE = "2025-09"


def server_flags(settings: Settings, build: Build) -> list[str]:
    """Settings that the build cannot express are left out: `portable` lists them."""
    s = settings
    words = [
        *valued("--rpc", ",".join(s.rpc_servers) or None),  # first: later flags name its devices
        *valued("-c", s.context),
        *valued("-np", s.slots),
        *valued("-dev", None if s.devices is None else ",".join(s.devices) or "none"),
        *valued("-ngl", s.gpu_layers),
        *changed("-sm", s, "split_mode"),
        *changed("-mg", s, "main_gpu"),
        *valued("-ts", shares(s, ",")),
        *_rules(s),
        *_fit(s, build),
        *(["-b", str(s.batch), "-ub", str(s.ubatch)] if _batches_changed(s) else []),
        *valued("-t", s.threads),
        *valued("-tb", s.batch_threads),
        *_flash(s, build),
        *changed("-ctk", s, "cache_type_k"),
        *changed("-ctv", s, "cache_type_v"),
        *(["-nkvo"] if not s.kv_offload else []),
        *valued("--numa", s.numa),
        *_load_mode(s, build),
        *(_ik_flags(s) if build.is_ik else _mainline_flags(s)),
        *(changed("-cram", s, "prompt_cache_mib") if accepts(build, "-cram") else []),
        *(
            changed("--ctx-checkpoints", s, "checkpoints")
            if accepts(build, "--ctx-checkpoints")
            else []
        ),
        *valued("--mmproj", s.mmproj),
        *valued("-md", s.draft_model),
    ]
    if s.mtp and "--spec-type" not in s.extra:
        words += ["--spec-type", "mtp" if build.is_ik else "draft-mtp"]
    return words + list(s.extra)


def environment(settings: Settings, build: Build) -> tuple[tuple[str, str], ...]:
    if build.is_ik or settings.stream_min_tokens == DEFAULTS.stream_min_tokens:
        return settings.environment
    return (*settings.environment, (STREAM_THRESHOLD_VARIABLE, str(settings.stream_min_tokens)))


def accepts(build: Build, option: str) -> bool:
    if build.is_ik:  # its help leaves out options that it takes
        return True
    if build.server_options:
        return option in build.server_options
    return build.date is None or build.date >= _ARRIVED.get(option, "")


def shell_line(command: Sequence[str], variables: Iterable[tuple[str, str]] = ()) -> str:
    """One line for a POSIX shell."""
    return " ".join([*(f"{k}={shlex.quote(v)}" for k, v in variables), shlex.join(command)])


def flag_groups(words: Sequence[str]) -> list[list[str]]:
    """Each flag with its values."""
    groups: list[list[str]] = []
    for word in words:
        if is_flag(word) or not groups:
            groups.append([])
        groups[-1].append(word)
    return groups


def valued(flag: str, value: object) -> list[str]:
    return [] if value is None else [flag, str(value)]


def changed(flag: str, settings: Settings, field: str) -> list[str]:
    value = getattr(settings, field)
    return [] if value == getattr(DEFAULTS, field) else [flag, str(value)]


def shares(settings: Settings, separator: str) -> str | None:
    return separator.join(repr(float(v)).removesuffix(".0") for v in settings.tensor_split) or None


def rules(overrides: Sequence[Override], separator: str) -> str | None:
    return separator.join(f"{rule.pattern}={rule.buffer}" for rule in overrides) or None


def _on_off(state: bool | None) -> str | None:
    return None if state is None else "on" if state else "off"


def _flash(s: Settings, build: Build) -> list[str]:
    if not build.is_ik and build.date is not None and build.date < _FLASH_TAKES_A_VALUE:
        return ["-fa"] * bool(s.flash_attention)
    return valued("-fa", _on_off(s.flash_attention))


def _batches_changed(s: Settings) -> bool:
    return (s.batch, s.ubatch) != (DEFAULTS.batch, DEFAULTS.ubatch)


def _rules(s: Settings) -> list[str]:
    position = len(s.overrides) if s.cpu_moe_position is None else s.cpu_moe_position
    return [
        *valued("-ot", rules(s.overrides[:position], ",")),
        *changed("--n-cpu-moe", s, "cpu_moe_layers"),
        *valued("-ot", rules(s.overrides[position:], ",")),
    ]


def _fit(s: Settings, build: Build) -> list[str]:
    margins = ",".join(map(str, s.fit_margin_mib))
    has_margin = s.fit_margin_mib != DEFAULTS.fit_margin_mib
    if build.is_ik:
        return (["--fit"] if s.fit else []) + (["--fit-margin", margins] if has_margin else [])
    if not accepts(build, "-fit"):
        return []
    return [
        *valued("-fit", _on_off(s.fit)),
        *(["-fitt", margins] if has_margin else []),
        *changed("-fitc", s, "fit_min_context"),
    ]


def _load_mode(s: Settings, build: Build) -> list[str]:
    return (
        changed("-lm", s, "load_mode") if build.dialect == "load-mode" else _LOAD_FLAGS[s.load_mode]
    )


def _mainline_flags(s: Settings) -> list[str]:
    wanted = {
        "--no-op-offload": not s.streaming,
        "--no-host": not s.pinned_host,
        "--repack": s.repack is True,
        "--no-repack": s.repack is False,
        "-kvu": s.unified_kv is True,
        "--no-kv-unified": s.unified_kv is False,
        "--swa-full": s.full_window_cache is True,
    }
    return [flag for flag, is_wanted in wanted.items() if is_wanted]


def _ik_flags(s: Settings) -> list[str]:
    wanted = {
        "-rtr": s.repack is True,
        "-no-fmoe": not s.fused_moe,
        "--merge-qkv": s.merge_qkv,
        "--swa-compress": s.full_window_cache is False,
    }
    threshold = s.stream_min_tokens != DEFAULTS.stream_min_tokens
    return [
        *(flag for flag, is_wanted in wanted.items() if is_wanted),
        *changed("-mla", s, "mla_mode"),
        *changed("-amb", s, "attention_scratch_mib"),
        *(["-op", "-1,0"] if not s.streaming else []),
        *(["-cuda", f"offload-batch-size={s.stream_min_tokens}"] if threshold else []),
        *(["-ser", f"{s.experts_used},1"] if s.experts_used else []),
    ]
