"""The answers of the commands whose results are not stored."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from llamaplan.dialects import shell_line
from llamaplan.domain import Machine, Measurement, Serving
from llamaplan.domain.catalogue import Catalogue
from llamaplan.engine.inventory import FoundEngine
from llamaplan.machine import summary
from llamaplan.planning.advice import machine_warnings
from llamaplan.report.history_files import flags_of
from llamaplan.report.json.results import Json, build_json, machine_json, point_json, warnings_json

if TYPE_CHECKING:  # slow to import
    from llamaplan.calibration.results import Calibration
    from llamaplan.calibration.validation import Validation
    from llamaplan.importing.results import Imported


def error_json(kind: str, message: str) -> Json:
    return {"error": {"kind": kind, "message": message}}


def catalogue_json(catalogue: Catalogue) -> Json:
    models = [
        asdict(model) | {"path": model.path and str(model.path)} for model in catalogue.models
    ]
    return {"models": models, **warnings_json(catalogue.warnings)}


def saved_machine_json(machine: Machine, path: Path | None) -> Json:
    warnings = warnings_json(list(machine_warnings(machine)))
    return {**machine_json(machine), "saved": path and str(path), **warnings}


def engine_json(engine: FoundEngine) -> Json:
    return {
        "folder": str(engine.folder),
        "origin": engine.origin,
        "default": engine.is_default,
        "engine": engine.build and build_json(engine.build),
        "backends": engine.backends,
        "devices": engine.devices,
        **warnings_json(engine.warnings),
    }


def engines_json(engines: Sequence[FoundEngine]) -> Json:
    return {"engines": [engine_json(engine) for engine in engines]}


def file_json(file_format: str, path: Path | None, text: str) -> Json:
    return {"format": file_format, "path": path and str(path), "text": text}


def calibration_json(result: "Calibration") -> Json:
    return {
        "machine": machine_json(result.machine),
        "engine": build_json(result.build),
        "seconds": result.seconds,
        "readings": [
            {
                "purpose": r.purpose,
                **point_json(r.point),
                "before": r.shipped_tps,
                "after": r.fitted_tps,
            }
            for r in result.readings
        ],
        **warnings_json(result.warnings),
    }


def validation_json(result: "Validation") -> Json:
    classes = [asdict(errors) for errors in result.classes]
    backends = [asdict(errors) for errors in result.backends]
    return (
        asdict(result) | {"classes": classes, "backends": backends} | warnings_json(result.warnings)
    )


def serving_json(serving: Serving) -> Json:
    return {
        "source": "tuning" if serving.tuning_id else "plan",
        "id": serving.tuning_id,
        "url": serving.url,
        "context": serving.basis.request.context,
        "evidence": serving.basis.evidence,
        "command": serving.command,
        "environment": dict(serving.environment),
        "command_line": shell_line(
            serving.command, serving.environment, serving.basis.machine.command_shell
        ),
        "passed_over": serving.passed_over,
        **warnings_json(serving.warnings),
    }


def measurement_json(m: Measurement) -> Json:
    return {
        "id": m.id,
        "created": m.created or None,
        "source": m.source,
        "outcome": m.run.outcome,
        "message": m.run.message,
        "stand_in": m.stand_in,
        "model": m.model.label,
        "machine": summary(m.machine),
        "engine": m.build.label,
        "flags": flags_of(m),
        "points": [point_json(point) for point in m.run.points],
    }


def history_json(shown: Sequence[Measurement], total: int, warnings: Sequence[str]) -> Json:
    rows = [measurement_json(measurement) for measurement in shown]
    return {"measurements": rows, "total": total, **warnings_json(warnings)}


def history_file_json(file_format: str, path: Path | None, text: str, left_out: list[str]) -> Json:
    place = {"file": str(path)} if path else {"text": text}
    return {"format": file_format, "left_out": left_out, **place}


def deleted_json(ids: Sequence[str]) -> Json:
    return {"deleted": ids}


def import_json(imported: "Imported") -> Json:
    return {
        "added": [measurement_json(m) for m in imported.added],
        "already_stored": [measurement_json(m) for m in imported.already_stored],
        "skipped": [asdict(row) for row in imported.skipped],
        "missing": [asdict(fact) for fact in imported.missing],
        "notes": imported.notes,
        "set_aside": imported.set_aside,
        **warnings_json(imported.warnings),
    }
