"""A plan that the engine would load, and its prediction."""

from dataclasses import replace

from llamaplan.calibration.local import Predictor
from llamaplan.dialects.drafting import chooses_drafts
from llamaplan.domain import InputError, Prediction, Reason
from llamaplan.planning import Plan, PlanTask, plan_with_levers, reasons_for
from llamaplan.planning.advice import load_blockers
from llamaplan.planning.draft_files import with_draft_file
from llamaplan.planning.share import share_warnings
from llamaplan.workflows.support.predictions import prediction_of


def loadable_plan(task: PlanTask) -> Plan:
    """Only the user's own flags can keep it from loading."""
    found = plan_with_levers(task)
    if blocker := next(load_blockers(found.layout), None):
        raise InputError(blocker)
    return found


def plan_prediction(
    found: Plan, predictor: Predictor, model_words: tuple[str, str] | None = None
) -> Prediction:
    prediction = prediction_of(found.layout, found.space.task.request, predictor, model_words)
    warnings = (*prediction.warnings, *share_warnings(found))
    reasons = reasons_for(found)
    if "--no-mmproj" in prediction.command and "--no-mmproj" not in found.layout.settings.extra:
        why = "or else any projector in the repo would be fetched and loaded too"
        reasons = (Reason("--no-mmproj", why), *reasons)
    own = found.space.task.own
    if own and not chooses_drafts(own) and found.layout.setup.side_draft:
        _, side_file = with_draft_file(found.layout.setup, found.layout.settings)
        warnings += (side_file,) if side_file else ()
    return replace(prediction, reasons=reasons, warnings=warnings, levers=found.levers)
