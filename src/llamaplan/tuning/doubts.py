"""What may be true of a machine beyond the cost model: small effects, and a few surprises."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal, NamedTuple

from llamaplan.cost.time.parts import CPU_PARTS, GPU_PARTS, TimePart
from llamaplan.dialects.settings_table import SETTINGS
from llamaplan.domain import Test
from llamaplan.planning.knobs import Knob

BOTH: tuple[Test, ...] = ("pp", "tg")
HOST_PARTS: tuple[TimePart, ...] = ("ram_read", *CPU_PARTS)
_LINK_PARTS: tuple[TimePart, ...] = ("streaming", "cache_misses", "reductions")
_ONLY_TEST = {row.name: row.affects for row in SETTINGS if len(row.affects) == 1}
del _ONLY_TEST["load_mode"]  # it also decides the size of the weights' pages
_CPU_KNOBS = ("threads", "batch_threads", "numa", "repack", "pinned_host", "one_socket")

# How much a choice may matter in any case, in log time. The table of settings may say more.
_USUAL_EFFECT = 0.014
_EFFECTS = {"attention": 0.03, "numa": 0.04, "one_socket": 0.04, "split_mode": 0.1}
_EFFECTS |= {"expert_cache": 0.1, "margin_mib": 0.003, "parts": 0.005, "batch": 0.005}
_LOAD_MODE_ON_CPU = 0.06  # a mapped file can be slower to go through than memory of its own
_CLIFF_CHANCE = 0.2  # that a knob has one
_ODD_SHARE = 0.1  # of cliffs: those that slow a test which the knob should not touch
_CLIFF_FACTOR, _CPU_CLIFF_FACTOR, _CLIFF_SPREAD = 1.65, 1.8, 0.55


class Condition(NamedTuple):
    """A knob's value, or one side of it."""

    knob: str
    relation: Literal["is", "at least", "below"]
    value: Any

    def holds(self, choices: Mapping[str, Any]) -> bool:
        own = choices[self.knob]
        if self.relation == "is":
            return bool(own == self.value)
        return bool(own >= self.value) == (self.relation == "at least")


@dataclass(frozen=True, slots=True)
class Surprise:
    """Under a condition, some parts of the time are so many times what was predicted."""

    chance: float
    factor: float
    spread: float  # of its size, as a share of the factor's effect in logs
    tests: tuple[Test, ...] = BOTH
    parts: tuple[TimePart, ...] | None = None  # None is all
    condition: Condition | None = None


def conditions_of(knob: Knob) -> list[Condition]:
    if knob.searched.ordered:
        sides = product(knob.values[1:], ("at least", "below"))
        return [Condition(knob.name, side, value) for value, side in sides]  # type: ignore[arg-type]
    return [Condition(knob.name, "is", value) for value in knob.values if len(knob.values) > 1]


def usual_effect(knob: Knob, test: Test, *, has_devices: bool) -> float:
    if test not in _ONLY_TEST.get(knob.name, BOTH):
        return 0.0
    if knob.name == "load_mode" and test == "tg" and not has_devices:
        return _LOAD_MODE_ON_CPU
    return knob.searched.unknown_effect or _EFFECTS.get(knob.name, _USUAL_EFFECT)


def is_for_cpu(knob: Knob) -> bool:
    return knob.name in _CPU_KNOBS


def is_for_host_weights(knob: Knob) -> bool:
    return knob.name in ("streaming", "load_mode", "stream_min_tokens")


def surprises_of(knobs: Sequence[Knob]) -> Iterator[Surprise]:
    """Detection may be far off about any part, and any knob may hide a cliff."""
    for parts, chance in (
        (_LINK_PARTS, 0.05),
        (HOST_PARTS, 0.04),
        (CPU_PARTS, 0.03),
        (("ram_read",), 0.02),
        (GPU_PARTS, 0.01),
        (("gpu_attention", "cpu_attention"), 0.02),
        (("hops", "remote"), 0.02),
    ):
        for factor, share in ((3.0, 1.0), (9.0, 1.0), (0.3, 0.5)):
            yield Surprise(chance * share, factor, 0.3, parts=parts)
    for knob in knobs:
        yield from _cliffs(knob)


def _cliffs(knob: Knob) -> Iterator[Surprise]:
    conditions, only = conditions_of(knob), _ONLY_TEST.get(knob.name)
    choices: list[tuple[Test, ...]] = [("pp",), ("tg",), BOTH]
    for condition, tests in product(conditions, choices):
        share = 1 / 3 if only is None else 1 - _ODD_SHARE if tests == only else _ODD_SHARE / 2
        chance = _CLIFF_CHANCE * share / len(conditions)
        if is_for_cpu(knob):
            chance /= 2
            yield Surprise(chance, _CPU_CLIFF_FACTOR, _CLIFF_SPREAD, tests, HOST_PARTS, condition)
        yield Surprise(chance, _CLIFF_FACTOR, _CLIFF_SPREAD, tests, None, condition)
