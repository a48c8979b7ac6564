"""What is lost when settings move to another build."""

from dataclasses import replace
from typing import Any

from llamaplan.domain import Build, Settings
from llamaplan.flags.options import IK_ONLY_EXTRAS, MAINLINE_ONLY_EXTRAS, NEWEST_ONLY_EXTRAS
from llamaplan.flags.render import DEFAULTS, flag_groups
from llamaplan.flags.values import IK_ONLY_CACHE_TYPES

_IK_ONLY_FIELDS = {
    "fused_moe": "-no-fmoe",
    "mla_mode": "-mla",
    "attention_scratch_mib": "-amb",
    "merge_qkv": "--merge-qkv",
    "experts_used": "-ser",
}
_MAINLINE_ONLY_FIELDS = {
    "pinned_host": "--no-host",
    "unified_kv": "-kvu",
    "fit_min_context": "-fitc",
}


def portable(settings: Settings, build: Build) -> tuple[Settings, tuple[str, ...]]:
    """The settings that the build can express, and the flags that have no equivalent in it."""
    changes: dict[str, Any] = {}
    lost: list[str] = []

    def drop(field: str, flag: str, substitute: object = None) -> None:
        changes[field] = getattr(DEFAULTS, field) if substitute is None else substitute
        lost.append(flag if substitute is None else f"{flag} (now {substitute})")

    for field, flag in (_MAINLINE_ONLY_FIELDS if build.is_ik else _IK_ONLY_FIELDS).items():
        if getattr(settings, field) != getattr(DEFAULTS, field):
            drop(field, flag)
    foreign_types = ("f8_e4m3",) if build.is_ik else IK_ONLY_CACHE_TYPES
    for field, flag in (("cache_type_k", "-ctk"), ("cache_type_v", "-ctv")):
        if (cache_type := getattr(settings, field)) in foreign_types:
            drop(field, f"{flag} {cache_type}", "q8_0")
    if settings.split_mode in (("row", "tensor") if build.is_ik else ("attn", "graph")):
        drop("split_mode", f"-sm {settings.split_mode}", "layer")
    if build.is_ik and settings.load_mode == "dio":
        drop("load_mode", "direct I/O", "none")
    if build.is_ik:
        changes["fit_margin_mib"] = (max(settings.fit_margin_mib),)

    foreign = MAINLINE_ONLY_EXTRAS if build.is_ik else IK_ONLY_EXTRAS
    if build.dialect == "mmap":
        foreign |= NEWEST_ONLY_EXTRAS
    groups = flag_groups(settings.extra)
    lost += [" ".join(group) for group in groups if group[0] in foreign]
    changes["extra"] = tuple(word for group in groups if group[0] not in foreign for word in group)
    return replace(settings, **changes), tuple(lost)
