"""What to run on a machine."""

from dataclasses import asdict

from llamaplan.domain import Choice, Recommendation
from llamaplan.machine import summary
from llamaplan.report.json.results import Json, to_json, warnings_json


def recommendation_json(result: Recommendation) -> Json:
    return {
        "choices": [choice_json(choice) for choice in result.choices],
        "task": result.task,
        "min_tg": result.min_tg_tps,
        "unrated": result.unrated,
        "machine": summary(result.machine),
        **warnings_json(result.warnings),
    }


def choice_json(choice: Choice) -> Json:
    plan = to_json(choice.plan)
    return plan | {
        "model": choice.model,
        "quant": choice.quant,
        "file": plan["model"],
        "parameters": choice.parameters,
        "quality": asdict(choice.quality),
        "roles": choice.roles,
        "usable": choice.is_usable,
        "download_command": choice.download_command,
    }
