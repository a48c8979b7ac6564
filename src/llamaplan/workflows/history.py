"""The stored measurements: listed, exported and deleted."""

import csv
import io
import json
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

from llamaplan.basics.sizes import GIB
from llamaplan.basics.text import printable
from llamaplan.domain import InputError, Measurement, Model
from llamaplan.flags import environment, server_flags, shell_line
from llamaplan.importing.row_settings import without_private_parts
from llamaplan.machine import machine_as_report, machine_key, summary
from llamaplan.model import catalogue_shape
from llamaplan.store import Store

ExportFormat = Literal["jsonl", "csv"]
_Stored = list[tuple[Measurement, Model]]
_CSV_COLUMNS = (
    *("id", "created", "source", "outcome", "stand_in", "model", "size_gib", "machine", "engine"),
    *("flags", "test", "n", "depth", "tps", "sd_tps"),
)
_FORMULA_STARTS = ("=", "+", "-", "@")


def list_measurements(ids: Sequence[str] = ()) -> list[Measurement]:
    """Those with these ids, or all of them, newest first."""
    return [measurement for measurement, _ in _stored(ids)]


def delete_measurements(ids: Sequence[str]) -> list[Measurement]:
    """All of them or none. Predictions stop using them at once."""
    if not ids:
        raise InputError("No measurement was named. Give ids that `llamaplan history` lists.")
    deleted = list_measurements(ids)
    Store().delete_measurements([measurement.id for measurement in deleted])
    return deleted


def export_measurements(
    ids: Sequence[str] = (), file_format: ExportFormat = "jsonl"
) -> tuple[str, list[str]]:
    """The file's text, oldest first, and the ids that its format cannot hold.

    The corpus format knows a model by its shape in the catalogue, and only runs that worked.
    """
    stored = _stored(ids)[::-1]
    if file_format == "csv":
        return _as_csv([measurement for measurement, _ in stored]), []
    lines, left_out = [], []
    for measurement, model in stored:
        if measurement.run.points and (shape := catalogue_shape(model)):
            lines.append(json.dumps(_as_report(measurement, model, shape)) + "\n")
        else:
            left_out.append(measurement.id)
    return "".join(lines), left_out


def flags_of(measurement: Measurement) -> list[str]:
    """As llama-server takes them, without keys and addresses."""
    return server_flags(without_private_parts(measurement.settings), measurement.build)


def _stored(ids: Sequence[str]) -> _Stored:
    stored = Store().measurements()
    wanted = {wanted.strip().lower() for wanted in ids}
    if unknown := wanted - {measurement.id for measurement, _ in stored}:
        raise InputError(
            f"No measurement has the id '{printable(min(unknown))}'. "
            "`llamaplan history` lists them."
        )
    return [pair for pair in stored if not wanted or pair[0].id in wanted]


def _as_report(measurement: Measurement, model: Model, shape: str) -> dict[str, Any]:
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
        "points": [
            {"test": p.probe.test, "n": p.probe.tokens, "depth": p.probe.depth, "tps": p.tps}
            for p in measurement.run.points
        ],
        "note": "random weights" if measurement.stand_in else None,
    }


def _as_csv(measurements: list[Measurement]) -> str:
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
            (p.probe.test, p.probe.tokens, p.probe.depth, p.tps, p.sd_tps) for p in m.run.points
        ]
        for point in points or [("",) * 5]:
            writer.writerow(map(_inert, (*shared, *point)))
    return text.getvalue()


def _inert(cell: object) -> object:
    """A spreadsheet runs text that starts like a formula, as every flag does."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
