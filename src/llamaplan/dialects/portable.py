"""What is lost when settings move to another build."""

from dataclasses import fields, replace
from typing import Any

from llamaplan.dialects import ik, llama_cpp
from llamaplan.dialects.render import DEFAULTS, asked_of
from llamaplan.dialects.settings_table import SETTINGS
from llamaplan.dialects.versions import newest_build
from llamaplan.dialects.words import flag_groups, flags_where
from llamaplan.domain import Build, Settings

_FIELD_ORDER = [field.name for field in fields(Settings)]


def portable(settings: Settings, build: Build) -> tuple[Settings, tuple[str, ...]]:
    """The settings that the build can express, and the flags that have no equivalent in it."""
    changes: dict[str, Any] = {}
    lost: list[str] = []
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
    lost += [" ".join(group) for group in flag_groups(settings.extra) if group[0] in foreign]
    changes["extra"] = flags_where(settings.extra, lambda flag: flag not in foreign)
    return replace(settings, **changes), tuple(lost)
