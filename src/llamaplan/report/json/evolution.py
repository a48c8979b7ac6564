"""What `evolve` found."""

from dataclasses import asdict

from llamaplan.evolving import Attempt, Evolution, winning_patch_files
from llamaplan.report.json.results import SCHEMA, Json, warnings_json


def evolution_json(evolution: Evolution) -> Json:
    request, winner = evolution.request, evolution.winner
    patch_files = [str(path) for path in winning_patch_files(evolution)]
    return {
        "schema": SCHEMA,
        "evidence": evolution.evidence,
        "winner": _attempt_json(winner) | {"patch_files": patch_files} if winner else None,
        "candidates": [_attempt_json(attempt) for attempt in evolution.attempts],
        "gates": asdict(evolution.gates) | {"max_kl": evolution.max_kl},
        "source": str(evolution.source),
        "build": evolution.build_command,
        "model": evolution.model.label,
        "stand_in": evolution.stand_in,
        "flags": list(evolution.flags),
        "workload": {
            "prompt": request.prompt_tokens,
            "output": request.output_tokens,
            "depth": request.depth,
        },
        "seconds": round(evolution.seconds, 1),
        "folder": str(evolution.folder),
        **warnings_json(evolution.warnings),
    }


def _attempt_json(attempt: Attempt) -> Json:
    change = attempt.change
    return {
        "label": change.label,
        "options": list(change.options),
        "patches": [patch.name for patch in change.patches],
        "generated": any(patch.generated for patch in change.patches),
        "verdict": attempt.verdict,
        "reason": attempt.reason,
        "kl": dict(attempt.kl),
        "gain": asdict(attempt.gain) if attempt.gain else None,
        "request_s": list(attempt.request_s),
        "unchanged_request_s": list(attempt.unchanged_request_s),
    }
