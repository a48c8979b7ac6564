"""What holds for the measured settings alone: the fit's leftovers, and runs that it set aside."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from math import log
from statistics import median

from llamaplan.cost import Layout
from llamaplan.cost.caches import has_latent_cache
from llamaplan.dialects.passthrough import passed_speed_levers
from llamaplan.dialects.settings_table import SETTINGS
from llamaplan.domain import Point, Probe, Settings, Test
from llamaplan.domain.tokens import MAX_TOKENS

Runs = Sequence[tuple[Layout, Sequence[Point]]]
Curve = tuple[list[float], list[float]]  # log(measured / fitted) against depth
WILD = log(1.3)


@dataclass(frozen=True, slots=True)
class FarSpeed:
    probe: Probe
    tps: float
    context: int  # a smaller one may cure a slow run, so it does not hold there


def position(probe: Probe) -> float:
    return probe.depth + probe.tokens / 2


def curves_of(leftovers: Iterable[tuple[Layout, Probe, float]]) -> dict[str, Curve]:
    errors: dict[str, dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
    for layout, probe, error in leftovers:
        errors[curve_key(layout, probe)][position(probe)].append(error)
    return {key: _curve(by_depth) for key, by_depth in errors.items()}


def _curve(by_depth: dict[float, list[float]]) -> Curve:
    """A wild point between two calm ones is a hiccup. At the deep end it may be a cliff."""
    depths = sorted(by_depth)
    errors = [median(by_depth[depth]) for depth in depths]
    is_wild = [abs(error) > WILD for error in errors]
    kept = [i for i in range(len(depths)) if is_wild[max(i - 1, 0) : i + 2] != [False, True, False]]
    return [depths[i] for i in kept], [errors[i] for i in kept]


def far_speeds(runs: Runs, far: Collection[int]) -> dict[str, list[FarSpeed]]:
    """By `settings_key`. Runs come newest first, and a newer one that is not far has the say."""
    superseded: set[tuple[str, Test]] = set()
    speeds: dict[tuple[str, Probe, int], list[float]] = defaultdict(list)
    for index, (layout, points) in enumerate(runs if far else ()):
        key = settings_key(layout)
        for point in points:
            if index not in far:
                superseded.add((key, point.probe.test))
            elif (key, point.probe.test) not in superseded:
                speeds[key, point.probe, layout.placement.context].append(point.tps)
    found: dict[str, list[FarSpeed]] = {}
    for (key, probe, context), repeats in speeds.items():
        found.setdefault(key, []).append(FarSpeed(probe, median(repeats), context))
    return found


def settings_key(layout: Layout) -> str:
    """Equal where nothing differs that bears on either test, at any length."""
    return "".join(curve_key(layout, Probe(test, MAX_TOKENS)) for test in ("pp", "tg"))


def curve_key(layout: Layout, probe: Probe) -> str:
    """The same work in the same places, with the same settings wherever they bear on it."""
    placement, settings = layout.placement, _in_effect(layout, probe)
    affected = {probe.test} if probe.sequences == 1 else {"pp", "tg"}  # several make a batch
    facts = (
        probe.test,
        probe.sequences,
        layout.setup.model.size_bytes,
        tuple(site.buffer for site in placement.sites),
        placement.tensor_places,
        placement.layer_places,
        tuple(getattr(settings, row.name) for row in SETTINGS if affected & {*row.affects}),
        passed_speed_levers(settings),
    )
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _in_effect(layout: Layout, probe: Probe) -> Settings:
    """With defaults and limits applied, so that two spellings of one run are equal."""
    settings = layout.settings
    uses_scratch = has_latent_cache(layout.setup.model) or not layout.flash
    return replace(
        settings,
        flash_attention=layout.flash,
        threads=layout.threads,
        batch_threads=layout.batch_threads,
        experts_used=layout.experts_used,
        ubatch=min(settings.micro_batch, probe.tokens),
        batch=min(settings.batch, probe.tokens) if len(layout.placement.sites) > 1 else 0,
        attention_scratch_mib=settings.attention_scratch_mib if uses_scratch else 0,
    )
