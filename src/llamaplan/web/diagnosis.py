"""The doctor's findings on a paste, for the machine and the model that the page shows."""

from llamaplan.report.json.diagnosis import diagnosis_json
from llamaplan.report.json.results import Json
from llamaplan.web.inputs import PageInputs
from llamaplan.web.pasted import read_paste, without_companions
from llamaplan.web.question import Question
from llamaplan.web.solving import setup_for
from llamaplan.workflows.doctor import diagnosis_of
from llamaplan.workflows.support.doctor_case import examine_setup


def diagnosis(inputs: PageInputs, question: Question) -> Json:
    paste, model = read_paste(question), inputs.model(question.model, question.quant)
    setup, predictor = setup_for(inputs, question, model, paste.command.family)
    case = examine_setup(
        paste.source, setup, predictor, question.stated_workload(), without_companions
    )
    return diagnosis_json(diagnosis_of(paste.source, case))
