"""What runs on a machine: the short list, and then each other model in its best quant."""

from functools import lru_cache, partial
from threading import Lock

from llamaplan.domain import Build, DoesNotFitError
from llamaplan.machine import summary
from llamaplan.model.quality import RATINGS_DATE
from llamaplan.report.json.recommendation import choice_json, recommendation_json
from llamaplan.report.json.results import Json
from llamaplan.store import Store
from llamaplan.web.inputs import PageInputs, offered_entry
from llamaplan.web.question import OpenQuestion, Question
from llamaplan.web.solving import setup_for
from llamaplan.workflows.recommend import Advisor
from llamaplan.workflows.support.file_plans import FilePlans

# Blanked, so that one advisor serves whichever model or paste the page shows.
_NO_BEARING = {"model": "", "quant": "", "command": "", "entry": "", "goal": "request"}


def recommendation(inputs: PageInputs, question: OpenQuestion) -> Json:
    """That nothing fits is an answer too: it has no `choices`."""
    advisor, lock = _advisor_for(inputs, question)
    machine = advisor.plans.machine
    subject = {
        "machine": summary(machine),
        "assumed": machine.notes,
        "models": advisor.names,
        "board": {"title": advisor.board.title, "date": RATINGS_DATE},
        "points_per_kld": advisor.board.points_per_kld,
    }
    try:
        with lock:
            return subject | recommendation_json(advisor.recommendation()) | {"problem": ""}
    except DoesNotFitError as error:
        return subject | {"choices": [], "models": [], "warnings": [], "problem": str(error)}


def best_quant(inputs: PageInputs, question: Question) -> Json:
    advisor, lock = _advisor_for(inputs, question)
    with lock:
        choice = advisor.best_of(offered_entry(question.model).name)
    return {"choice": choice and choice_json(choice)}


def _advisor_for(inputs: PageInputs, question: OpenQuestion) -> tuple[Advisor, Lock]:
    situation = OpenQuestion.model_validate(question.model_dump() | _NO_BEARING)
    return _advisor(inputs, situation, Store().revision)


@lru_cache(maxsize=4)
def _advisor(
    inputs: PageInputs, question: OpenQuestion, _store_revision: object
) -> tuple[Advisor, Lock]:
    plans = FilePlans(
        inputs.machines_up_to(question)[-1],
        inputs.build(question) or Build(),
        question.stated_workload(),
        partial(setup_for, inputs, question),
    )
    return Advisor(plans, question.task, question.stated_min_tg()), Lock()
