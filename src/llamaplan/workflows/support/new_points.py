"""Imported runs into the store, less the points that it holds already."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

from llamaplan.domain import (
    Build,
    Machine,
    Measurement,
    Model,
    ModelInfo,
    Point,
    Probe,
    Run,
    Sweep,
    Tuning,
)
from llamaplan.importing.identity import keyed_points, own_point_keys
from llamaplan.store import Store, build_key, digest


def store_new_points(
    found: list[tuple[Measurement, Model]],
) -> tuple[tuple[Measurement, ...], tuple[Measurement, ...]]:
    """Those added, and those stored before.

    Points are compared one by one, since the same rows may come split or joined otherwise.
    """
    store, added, already_stored = Store(), [], []
    stored_on = cache(partial(_StoredPoints, store))
    for measurement, model in found:
        known = stored_on(measurement.machine, measurement.build)
        by_owner: dict[str | None, dict[str, Point]] = {}
        for key, point in keyed_points(measurement).items():
            by_owner.setdefault(known.owner(measurement, key, point), {})[key] = point
        for owner, points in by_owner.items():
            new_id = digest(*points, measurement.doubt) if measurement.doubt else digest(*points)
            part = replace(measurement, run=Run("ok", tuple(points.values())), id=owner or new_id)
            if owner is None and (stored := store.add_measurement(part, model)):
                added.append(stored)
                known.add(stored)
            else:
                already_stored.append(part)
    return tuple(added), tuple(already_stored)


class _StoredPoints:
    """Of one machine and engine: the id of the measurement that holds each."""

    def __init__(self, store: Store, machine: Machine, build: Build) -> None:
        self.sure: dict[str, str] = {}
        self.doubted: dict[str, str] = {}
        stored = [measurement for measurement, _ in store.measurements(machine, build)]
        for old in stored:
            renamed = replace(old, machine=machine, build=build)
            self.add(renamed)
            if build_key(old.build) != build_key(build):  # its default was that of another date
                had_flash = old.settings.flash_attention is not False
                self.add(
                    replace(renamed, settings=replace(old.settings, flash_attention=not had_flash))
                )
        own: dict[tuple[str, Probe], list[tuple[float, str]]] = defaultdict(list)
        for old in (measurement for measurement in stored if measurement.source != "import"):
            for point in old.run.points:
                own[old.model.label, point.probe].append((point.tps, old.id))
        for model, point in _reported_points(store) if own else ():
            if rounds := own.get((model.label, point.probe)):
                _, nearest = min((abs(tps - point.tps), run_id) for tps, run_id in rounds)
                self.sure |= dict.fromkeys(own_point_keys(model, point), nearest)

    def add(self, measurement: Measurement) -> None:
        owners = self.doubted if measurement.doubt else self.sure
        owners |= dict.fromkeys(keyed_points(measurement), measurement.id)

    def owner(self, new: Measurement, key: str, point: Point) -> str | None:
        """A fuller text may lift the doubt about a point, and is then stored beside the first."""
        keys = (key, *own_point_keys(new.model, point))
        sure = next((self.sure[key] for key in keys if key in self.sure), None)
        return sure or (self.doubted.get(key) if new.doubt else None)


def _reported_points(store: Store) -> Iterator[tuple[ModelInfo, Point]]:
    """A report gives the means of its rounds, which no single stored run has."""
    for _, result in store.results(Sweep, Tuning):
        if isinstance(result, Sweep):
            yield from ((s.model, point) for s in result.series for point in s.points)
        elif isinstance(result, Tuning):
            points = (point for row in result.rows for point in (row.baseline, row.tuned))
            yield from ((result.winner.model, point) for point in points if point)
