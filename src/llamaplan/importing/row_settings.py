"""A row's settings: the command's, then the user's flags, then what the engine echoed."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from llamaplan.domain import InputError, Settings
from llamaplan.flags import Flags, Tool, flag_groups, parse_flags
from llamaplan.flags.options import OPTIONS
from llamaplan.importing.cells import Unreadable
from llamaplan.importing.columns import Echo

_PLACEMENT_FIELDS = {"gpu_layers", "tensor_split", "overrides", "cpu_moe_layers"}
_PRIVATE_FLAGS = ("--api-key", "--api-key-file", "-hft", "--hf-token", "--host", "--port")
_PRIVATE_VARIABLE = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)


def with_user_flags(flags: Flags, words: Sequence[str], tool: Tool, *, ik: bool) -> Flags:
    own, blank = parse_flags(words, tool=tool, ik=ik), parse_flags([], tool=tool, ik=ik)
    typed = {_field_of(word) for word in words}
    fields = {
        name
        for name in own.given
        if name in typed
        or name not in blank.given
        or getattr(own.settings, name) != getattr(blank.settings, name)
    }
    return replace(
        flags,
        settings=_taking(flags.settings, own.settings, fields, own.settings.extra),
        varied=(*(flag for flag in flags.varied if _field_of(flag) not in fields), *own.varied),
    )


@lru_cache(maxsize=64)  # most rows of a table echo the same
def row_settings(flags: Flags, echo: Echo, tool: Tool, *, ik: bool) -> Settings:
    fields = {column.field for column, _ in echo}
    for flag in flags.varied:
        if _field_of(flag) not in fields:
            raise Unreadable(
                f"{flag} has several values, and no column tells which is this row's; "
                "give one after --"
            )
    words = [word for column, value in echo if value is not None for word in (column.flag, value)]
    try:
        own = parse_flags(words, tool=tool, ik=ik)
    except InputError as error:
        raise Unreadable(f"a setting in it cannot be read ({error})") from None
    if own.varied:
        raise Unreadable(f"its value for {own.varied[0]} is a list")
    if own.settings.fit:
        fields |= {"fit", "context", *_PLACEMENT_FIELDS}
    elif flags.settings.fit and tool == "bench" and not ik and "fit_margin_mib" not in fields:
        fields -= _PLACEMENT_FIELDS  # echoed as asked for, and then discarded
    elif tool == "bench" and "fit_margin_mib" in fields:
        fields.add("fit")
    if "cpu_moe_layers" in fields and ik and tool == "bench":
        fields.add("overrides")
    echoed_extras = [column.flag for column, _ in echo if column.field == "extra"]
    return _tidied(_taking(flags.settings, own.settings, fields, echoed_extras), ik=ik)


def _field_of(flag: str) -> str | None:
    if flag in ("-ncmoe", "--n-cpu-moe"):
        return "cpu_moe_layers"
    field = OPTIONS[flag].field if flag in OPTIONS else None
    return "load_mode" if field in ("mmap", "direct_io") else field


def _taking(base: Settings, other: Settings, fields: set[str], extras: Iterable[str]) -> Settings:
    """`extras` are the pass-through flags on which `other` has the last word."""
    replaced = set(extras)
    kept = [word for group in flag_groups(base.extra) if group[0] not in replaced for word in group]
    taken = {name: getattr(other, name) for name in fields}
    return replace(replace(base, **taken), extra=(*kept, *other.extra))


def _tidied(settings: Settings, *, ik: bool) -> Settings:
    """Echoed defaults are spelled as a command leaves them, so that like runs compare equal."""
    same_threads = settings.batch_threads == settings.threads
    return replace(
        without_private_parts(settings),
        batch_threads=None if same_threads else settings.batch_threads,
        repack=settings.repack if settings.repack is ik else None,
    )


def without_private_parts(settings: Settings) -> Settings:
    """Keys and addresses do not bear on speed, and a history is exported and shared."""
    groups = [
        group
        for group in flag_groups(settings.extra)
        if group[0].startswith("-") and group[0].partition("=")[0] not in _PRIVATE_FLAGS
    ]
    return replace(
        settings,
        extra=tuple(word for group in groups for word in group),
        environment=tuple(v for v in settings.environment if not _PRIVATE_VARIABLE.search(v[0])),
    )
