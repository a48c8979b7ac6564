"""What makes a point the same one again, in whatever file or format it comes."""

from dataclasses import replace

from llamaplan.domain import Measurement, ModelInfo, Point
from llamaplan.machine import machine_key
from llamaplan.store import build_key, digest

_FEWEST_LAYERS_MEANING_ALL = 99


def keyed_points(measurement: Measurement) -> dict[str, Point]:
    """By what every format keeps: tables round speeds, and records echo what tables omit."""
    s = measurement.settings
    means_all = (s.gpu_layers or 0) >= _FEWEST_LAYERS_MEANING_ALL
    settings = replace(
        s,
        context=None,
        slots=1,  # batched-bench's follow from the rows that were pasted
        gpu_layers=None if means_all else s.gpu_layers,
        flash_attention=s.flash_attention is not False,
    )
    setup = machine_key(measurement.machine), build_key(measurement.build), measurement.model.label
    shared = digest(setup, settings)
    points = sorted(measurement.run.points, key=_order)
    return {digest(shared, point.probe, f"{point.tps:.2f}"): point for point in points}


def own_point_keys(model: ModelInfo, point: Point) -> list[str]:
    """For a point that llamaplan measured, whose report spells the flags otherwise than the store.

    A file and its catalogue entry differ in name but not in size; a rebuilt file, the reverse.
    """
    return [
        digest(name, point.probe, f"{point.tps:.2f}") for name in (model.label, model.size_bytes)
    ]


def _order(point: Point) -> tuple[int, str, int, int, float]:
    probe = point.probe
    return probe.depth, probe.test, probe.tokens, probe.sequences, point.tps
