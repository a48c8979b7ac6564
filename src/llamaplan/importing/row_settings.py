"""A row's settings: the command's, then the user's flags, then what the engine echoed."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from llamaplan.dialects import Flags, Tool, flag_groups, parse_flags
from llamaplan.dialects.family import EngineFamily
from llamaplan.dialects.passthrough import without_private_parts
from llamaplan.dialects.settings_table import BY_FLAG, PLACEMENT_FIELDS
from llamaplan.dialects.traits import family_named
from llamaplan.domain import Family, InputError, Settings
from llamaplan.importing.cells import Unreadable
from llamaplan.importing.columns import Echo


def with_user_flags(flags: Flags, words: Sequence[str], tool: Tool, family: Family | None) -> Flags:
    own = parse_flags(words, tool=tool, family=family)
    blank = parse_flags([], tool=tool, family=family)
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
def row_settings(flags: Flags, echo: Echo, tool: Tool, family: Family | None) -> Settings:
    fields = {column.field for column, _ in echo}
    for flag in flags.varied:
        if _field_of(flag) not in fields:
            raise Unreadable(
                f"{flag} has several values, and no column tells which is this row's; "
                "give one after --"
            )
    words = [word for column, value in echo if value is not None for word in (column.flag, value)]
    try:
        own = parse_flags(words, tool=tool, family=family)
    except InputError as error:
        raise Unreadable(f"a setting in it cannot be read ({error})") from None
    if own.varied:
        raise Unreadable(f"its value for {own.varied[0]} is a list")
    engine, is_bench = family_named(family), tool == "bench"
    discards_placement = is_bench and engine.bench_fit_discards_placement
    if own.settings.fit:
        fields |= {"fit", "context", *PLACEMENT_FIELDS}
    elif flags.settings.fit and discards_placement and "fit_margin_mib" not in fields:
        fields -= PLACEMENT_FIELDS  # echoed as asked for, and then discarded
    elif is_bench and "fit_margin_mib" in fields:
        fields.add("fit")
    if "cpu_moe_layers" in fields and is_bench and engine.bench_cpu_moe_is_a_rule:
        fields.add("overrides")
    echoed_extras = [column.flag for column, _ in echo if column.field == "extra"]
    return _tidied(_taking(flags.settings, own.settings, fields, echoed_extras), engine)


def _field_of(flag: str) -> str | None:
    return BY_FLAG[flag].name if flag in BY_FLAG else None


def _taking(base: Settings, other: Settings, fields: set[str], extras: Iterable[str]) -> Settings:
    """`extras` are the pass-through flags on which `other` has the last word."""
    replaced = set(extras)
    kept = [word for group in flag_groups(base.extra) if group[0] not in replaced for word in group]
    taken = {name: getattr(other, name) for name in fields}
    return replace(replace(base, **taken), extra=(*kept, *other.extra))


def _tidied(settings: Settings, engine: EngineFamily) -> Settings:
    """Echoed defaults are spelled as a command leaves them, so that like runs compare equal."""
    same_threads = settings.batch_threads == settings.threads
    return replace(
        without_private_parts(settings),
        batch_threads=None if same_threads else settings.batch_threads,
        repack=None if settings.repack == engine.repacks_by_default else settings.repack,
    )
