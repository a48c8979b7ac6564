"""What is lost when settings move to another build."""

from dataclasses import fields, replace
from typing import Any

from llamaplan.dialects import ik, llama_cpp
from llamaplan.dialects.draft_spelling import (
    drafting_flags,
    has_old_lengths,
    is_spelled_in_stages,
    respelled,
)
from llamaplan.dialects.drafting import drafting_of
from llamaplan.dialects.expert_cache import EXPERT_CACHE_FLAGS
from llamaplan.dialects.render import DEFAULTS, asked_of
from llamaplan.dialects.settings_table import SETTINGS
from llamaplan.dialects.traits import traits_of
from llamaplan.dialects.versions import newest_build
from llamaplan.dialects.words import flag_groups, flags_where
from llamaplan.domain import Build, Settings

_FIELD_ORDER = [field.name for field in fields(Settings)]
_BEFORE_DRAFT_KINDS = Build(date="2026-03")
_DRAFT_CHANGES = (
    "renames_draft_flags",
    "names_draft_kinds",
    "short_drafts_by_default",
    "ignores_unnamed_draft",
)


def portable(
    settings: Settings, build: Build, source: Build | None = None
) -> tuple[Settings, tuple[str, ...]]:
    """The settings that the build can express, and the flags that have no equivalent in it.

    Without a `source`, the flags' own spelling tells whose defaults they rely on.
    """
    changes: dict[str, Any] = {}
    settings, lost = _with_own_drafts(settings, build, source or _spelled_for(settings, build))
    for row in sorted(SETTINGS, key=lambda row: _FIELD_ORDER.index(row.name)):
        if row.only and row.only != build.family:
            lost += row.server(asked_of(row, settings, newest_build(row.only)))[:1]
            changes[row.name] = getattr(DEFAULTS, row.name)
    replaced = []
    for row in SETTINGS:
        value = getattr(settings, row.name)
        for lacking in row.lacking:
            if lacking.family == build.family and value in lacking.values:
                called = lacking.called or f"{row.flags.split()[0]} {value}"
                replaced.append(f"{called} (now {lacking.substitute})")
                changes[row.name] = lacking.substitute
    lost += sorted(replaced)
    if build.is_ik:  # it has one margin for all its GPUs
        changes["fit_margin_mib"] = (max(settings.fit_margin_mib),)

    foreign = llama_cpp.OWN_EXTRAS if build.is_ik else ik.OWN_EXTRAS
    if build.dialect == "mmap":
        foreign |= llama_cpp.NEWEST_EXTRAS
    foreign -= {*drafting_flags(drafting_of(settings, traits_of(build)), traits_of(build))}
    foreign -= build.server_options.intersection(EXPERT_CACHE_FLAGS)
    lost += [" ".join(group) for group in flag_groups(settings.extra) if group[0] in foreign]
    changes["extra"] = flags_where(settings.extra, lambda flag: flag not in foreign)
    return replace(settings, **changes), tuple(lost)


def _spelled_for(settings: Settings, build: Build) -> Build:
    is_staged = is_spelled_in_stages(settings)
    if is_staged in (None, traits_of(build).stages_drafts):
        return build
    return newest_build(ik.FAMILY.name if is_staged else llama_cpp.FAMILY.name)


def _with_own_drafts(settings: Settings, build: Build, source: Build) -> tuple[Settings, list[str]]:
    old, new = traits_of(source), traits_of(build)
    if has_old_lengths(settings):
        old = traits_of(_BEFORE_DRAFT_KINDS)
    is_alike = old.name == new.name and all(old.has(c) == new.has(c) for c in _DRAFT_CHANGES)
    if is_alike or not drafting_of(settings, old).most_tokens:
        return settings, []
    return respelled(settings, old, new)
