"""Plans, tunings, sweeps and comparisons."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from llamaplan.dialects import shell_line
from llamaplan.domain import (
    Build,
    Comparison,
    InputError,
    Machine,
    ModelInfo,
    Point,
    Prediction,
    Rate,
    Result,
    Sweep,
    Tuning,
)
from llamaplan.domain.warnings import warning_codes
from llamaplan.machine import summary

SCHEMA = 1
Json = dict[str, Any]


def to_json(result: Result) -> Json:
    if isinstance(result, Prediction):
        return _prediction(result)
    if isinstance(result, Tuning):
        return _tuning(result)
    if isinstance(result, Comparison):
        return _comparison(result)
    if isinstance(result, Sweep):
        return _sweep(result)
    raise InputError("to_json takes a Prediction, a Tuning, a Sweep or a Comparison.")


def warnings_json(warnings: Sequence[str]) -> Json:
    return {"warnings": warnings, "warning_codes": warning_codes(warnings)}


def command_line(result: Prediction) -> str:
    return shell_line(result.command, result.environment, result.machine.command_shell)


def machine_json(machine: Machine) -> Json:
    settled = {"os": machine.system, "shell": machine.command_shell}
    return {"summary": summary(machine), **asdict(machine), **settled}


def build_json(build: Build) -> Json:
    return {
        "label": build.label,
        "family": build.family,
        "dialect": build.dialect,
        "number": build.number,
        "commit": build.commit,
        "cpu_features": build.cpu_features,
    }


def point_json(point: Point) -> Json:
    probe = point.probe
    return {
        "test": probe.test,
        "n": probe.tokens,
        "depth": probe.depth,
        "users": probe.sequences,
        "tps": point.tps,
        "total_tps": point.total_tps,
        "sd": point.sd_tps,
        "sd_tps": point.sd_tps,
        "samples": point.samples_tps,
        "step_tokens": point.step_tokens,
        "acceptance": point.acceptance,
        "evidence": "rehearsed" if point.is_yield_predicted else "measured",
    }


def _model(model: ModelInfo) -> Json:
    return {
        "label": model.label,
        "size_bytes": model.size_bytes,
        "bits_per_weight": round(model.bits_per_weight, 3),
        "type_source": model.type_source,
    }


def _rate(rate: Rate) -> Json:
    return {key: value for key, value in asdict(rate).items() if value is not None}


def _prediction(result: Prediction) -> Json:
    return {
        "schema": SCHEMA,
        "id": result.id,
        "fits": result.fits,
        "evidence": result.evidence,
        "command": result.command,
        "environment": dict(result.environment),
        "command_line": command_line(result),
        **warnings_json(result.warnings),
        "notes": result.notes,
        "memory": [asdict(row) | {"total_mib": row.total_mib} for row in result.memory],
        "speed": [
            {
                "depth": row.depth,
                "pp": _rate(row.pp),
                "tg": _rate(row.tg) | {"total_tps": row.tg.tps * result.request.users},
            }
            for row in result.speed
        ],
        "first_token_s": result.first_token_s,
        "request_s": result.request_s,
        "opening_s": result.opening_s,
        "rereading_s": result.rereading_s,
        "turn_s": result.turn_s,
        "plan_gain": result.plan_gain,
        "bottleneck": result.bottleneck,
        "time_shares": [asdict(share) for share in result.time_shares],
        "reasons": [asdict(reason) for reason in result.reasons],
        "levers": [asdict(lever) for lever in result.levers],
        "blocks": [asdict(block) for block in result.blocks],
        "remote_commands": [asdict(remote) for remote in result.remote_commands],
        "workload": asdict(result.request),
        "model": _model(result.model),
        "machine": summary(result.machine),
        "engine": build_json(result.build),
    }


def _tuning(result: Tuning) -> Json:
    rehearsed = {"evidence": result.evidence} if result.stand_in else {}
    return _prediction(result.winner) | {
        "id": result.id,
        "runs": result.runs,
        "verified": result.verified,
        "gain": asdict(result.gain),
        "verdict": result.verdict,
        "goal": result.goal,
        "baseline": {"name": result.baseline_name, "command": result.baseline_command},
        "comparison": [
            {
                "baseline": point_json(row.baseline) | rehearsed,
                "tuned": point_json(row.tuned) | rehearsed,
                "gain": asdict(row.gain),
            }
            for row in result.rows
        ],
        "trials": [asdict(trial) for trial in result.trials],
        "confirmation_runs": result.confirmation_runs,
        "rounds": result.rounds,
        "peak_mib": dict(result.peak_mib),
        "seconds": result.seconds,
        "seed": result.seed,
        "stand_in": result.stand_in,
        "interrupted": result.interrupted,
    }


def _sweep(result: Sweep) -> Json:
    return {
        "schema": SCHEMA,
        "id": result.id,
        "evidence": "measured",
        "machine": summary(result.machine),
        "engine": build_json(result.build),
        "repetitions": result.repetitions,
        **warnings_json(result.warnings),
        "series": [
            {
                "label": series.label,
                "model": _model(series.model),
                "command": series.command,
                "outcome": series.outcome,
                "message": series.message,
                "stand_in": series.stand_in,
                "in_server": series.in_server,
                "peak_mib": dict(series.peak_mib),
                "points": [point_json(point) for point in series.points],
            }
            for series in result.series
        ],
    }


def _comparison(result: Comparison) -> Json:
    return {
        "schema": SCHEMA,
        "id": result.id,
        "goal": result.goal,
        "findings": result.findings,
        **warnings_json(result.warnings),
        "rows": [
            {
                "model": _model(row.model),
                "change": row.change,
                "machine": row.machine,
                "hardware": row.hardware,
                "fits": row.plan is not None,
                "problem": row.problem,
                "download_command": row.download_command,
                "plan": row.plan and _prediction(row.plan),
            }
            for row in result.rows
        ],
    }
