"""llama-batched-bench: B sequences read PP tokens each, and then generate TG tokens together."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from llamaplan.dialects.traits import family_named
from llamaplan.domain import Family, Point, Probe, Settings, Test
from llamaplan.importing import cells
from llamaplan.importing.cells import Unreadable

ONE_TOKEN = (
    "this engine's batched-bench repeats one token, which reads too few experts; only the "
    "generation of one sequence is kept"
)
_NOT_USERS = {
    "-pps": "its sequences share one prompt (-pps), which separate users do not",
    "-tgs": "its sequences generate one after another (-tgs), not at once",
}
_LOGGED_FLAGS = {"is_pp_shared": "-pps", "is_tg_separate": "-tgs"}
_LEAST_TELLING_S = 0.01  # a table rounds times to milliseconds


def batched_points(record: Mapping[str, str], decimal_mark: str) -> tuple[Point, ...]:
    """The row's speeds are totals, and its N_KV is the cells of all sequences at the end."""
    if "pl" not in record:
        raise Unreadable("its speeds are totals, and its table lacks batched-bench's column B")
    prompt, output, sequences = (cells.count(record[name]) for name in ("pp", "tg", "pl"))
    lengths: list[tuple[Test, int, int]] = [("pp", prompt, 0), ("tg", output, prompt)]
    probes = [cells.checked_probe(*length, sequences) for length in lengths if length[1]]
    if not probes:
        raise Unreadable("it has neither a prompt nor an answer")
    totals_tps = {p.test: cells.speed(record[f"speed_{p.test}"], decimal_mark)[0] for p in probes}
    if sequences > 1 and prompt and _shares_prompt(record, prompt, totals_tps["pp"]):
        raise Unreadable(_NOT_USERS["-pps"])
    return tuple(Point(probe, totals_tps[probe.test] / sequences) for probe in probes)


def _shares_prompt(record: Mapping[str, str], prompt_tokens: int, total_tps: float) -> bool:
    """A table may come without its header line, but its time shows how many prompts were read."""
    if "is_pp_shared" in record:
        return record["is_pp_shared"].lower() in ("1", "true")
    try:  # a time has three decimals and no thousands, whatever its mark
        seconds = float(record.get("t_pp", "").replace(",", "."))
    except ValueError:
        return False
    return seconds >= _LEAST_TELLING_S and round(seconds * total_tps / prompt_tokens, 0) == 1


def logged_flags(header_line: str) -> tuple[str, ...]:
    return tuple(
        flag for name, flag in _LOGGED_FLAGS.items() if re.search(f"{name} ?= ?1", header_line)
    )


def why_not_users(flags: Collection[str]) -> str | None:
    """Why sequences that ran with these flags do not stand for as many users."""
    return next((cause for flag, cause in _NOT_USERS.items() if flag in flags), None)


def as_allocated(settings: Settings, family: Family | None, probes: Collection[Probe]) -> Settings:
    """It ignores -np and --fit, and makes a slot for each sequence of its largest batch."""
    engine, slots = family_named(family), max(probe.sequences for probe in probes)
    cells_a_sequence = max(probe.depth + probe.tokens for probe in probes)
    context = settings.context or slots * cells_a_sequence
    must_share = engine.has_cache_per_slot and slots * cells_a_sequence > context
    return replace(
        settings,
        context=context,
        slots=slots,
        unified_kv=True if must_share else settings.unified_kv,
        fit=False if engine.fits_by_default else settings.fit,
    )
