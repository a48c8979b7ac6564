"""Stored measurements as rows of the corpus, and as CSV."""

import csv
import io
from collections import Counter

from llamaplan.basics.sizes import GIB
from llamaplan.basics.text import printable
from llamaplan.dialects import environment, server_flags, shell_line
from llamaplan.dialects.passthrough import without_private_parts
from llamaplan.domain import Measurement, Model, Point
from llamaplan.machine import machine_as_report, machine_key, summary
from llamaplan.report.json.results import Json

_CSV_COLUMNS = (
    *("id", "created", "source", "outcome", "stand_in", "model", "size_gib", "machine", "engine"),
    *("flags", "test", "n", "depth", "tps", "sd_tps", "users", "total_tps"),
)
_FORMULA_STARTS = ("=", "+", "-", "@")


def flags_of(measurement: Measurement) -> list[str]:
    """As llama-server takes them, without keys and addresses."""
    return server_flags(without_private_parts(measurement.settings), measurement.build)


def as_corpus_row(measurement: Measurement, model: Model, shape: str) -> Json:
    build = measurement.build
    types = Counter(tensor.type_name for tensor in model.tensors)
    return {
        "id": measurement.id,
        "machine_id": machine_key(measurement.machine),
        "date": build.date,
        "engine": build.family,
        "build": build.number or build.commit or None,
        "tool": "llama-server",  # the dialect of `flags`
        **machine_as_report(measurement.machine),
        "model": model.name,
        "shape": shape,
        "quant": model.quant,
        "file_gib": round(model.size_bytes / GIB, 3),
        "tensor_types": types if model.type_source == "header" else None,
        "flags": shell_line(flags_of(measurement)),
        "points": [_corpus_point(point) for point in measurement.run.points],
        "note": "random weights" if measurement.stand_in else None,
    }


def _corpus_point(point: Point) -> Json:
    """The corpus gives the total of parallel sequences."""
    probe = point.probe
    row: Json = {
        "test": probe.test,
        "n": probe.tokens,
        "depth": probe.depth,
        "tps": point.total_tps,
    }
    return row | {"parallel": probe.sequences} if probe.sequences > 1 else row


def as_csv(measurements: list[Measurement]) -> str:
    """A row for each point; one without a speed for a run that failed."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_CSV_COLUMNS)
    for m in measurements:
        variables = environment(without_private_parts(m.settings), m.build)
        shared = (
            *(m.id, m.created, m.source, m.run.outcome, m.stand_in, m.model.label),
            *(round(m.model.size_bytes / GIB, 3), summary(m.machine), m.build.label),
            shell_line(flags_of(m), variables),
        )
        points: list[tuple[object, ...]] = [
            (
                *(p.probe.test, p.probe.tokens, p.probe.depth),
                *(p.tps, p.sd_tps, p.probe.sequences, p.total_tps),
            )
            for p in m.run.points
        ]
        for point in points or [("",) * 7]:
            writer.writerow(map(_inert, (*shared, *point)))
    return text.getvalue()


def _inert(cell: object) -> object:
    """A spreadsheet runs text that starts like a formula, as every flag does."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
