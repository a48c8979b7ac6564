"""From a question to its setup, and to its plan or its command's prediction."""

from dataclasses import dataclass, replace
from functools import lru_cache

from llamaplan.calibration.local import Predictor
from llamaplan.cost import Layout, Setup, resolve
from llamaplan.domain import DoesNotFitError, Family, Model, Prediction
from llamaplan.planning.draft_files import with_draft_file
from llamaplan.store import Store
from llamaplan.web.inputs import PageInputs
from llamaplan.web.pasted import Paste, explained, read_paste
from llamaplan.web.question import OpenQuestion, Question
from llamaplan.workflows.plan import plan_for
from llamaplan.workflows.support.predictors import predictor_for, what_if_predictor
from llamaplan.workflows.support.setups import on_changed_machine, setup_for_predicting


@dataclass(frozen=True)
class Solved:
    setup: Setup
    predictor: Predictor
    paste: Paste | None
    prediction: Prediction | None = None  # None: no plan fits
    layout: Layout | None = None
    problem: str = ""

    @property
    def fits(self) -> bool:
        return self.prediction is not None and self.prediction.fits

    @property
    def is_command(self) -> bool:
        return self.paste is not None and self.paste.has_command


def setup_for(
    inputs: PageInputs, question: OpenQuestion, model: Model, family: Family | None = None
) -> tuple[Setup, Predictor]:
    """A machine with other parts keeps its engine and its calibration, as in `compare`."""
    build = inputs.build(question, model, family)
    *earlier, machine = inputs.machines_up_to(question)
    for each in (machine, *reversed(earlier)):  # back to the latest that has runs
        setup = setup_for_predicting(model, each, build)
        predictor = predictor_for(setup)
        if predictor.runs or predictor.far_speeds:
            break
    if each is machine:
        return setup, predictor
    changed = on_changed_machine(setup, machine)
    return changed, what_if_predictor(setup, changed)


def solved(inputs: PageInputs, question: Question) -> Solved:
    return _solved(inputs, question, Store().revision)


@lru_cache(maxsize=64)  # so that a change costs one plan, however many setups are compared
def _solved(inputs: PageInputs, question: Question, _store_revision: object) -> Solved:
    model, workload = inputs.model(question.model, question.quant), question.stated_workload()
    paste = read_paste(question) if question.command else None
    setup, predictor = setup_for(inputs, question, model, paste.command.family if paste else None)
    try:
        if paste and paste.has_command:
            found = explained(setup, predictor, question, workload)
        else:
            found = plan_for(setup, predictor, (), workload, question.goal)
    except DoesNotFitError as error:
        return Solved(setup, predictor, paste, problem=str(error))
    if found.build != setup.build:  # that of a far run with the pasted settings
        setup = replace(setup, build=found.build)
        predictor = predictor_for(setup)
    drafting, _ = with_draft_file(setup, found.settings)
    drafting = predictor.with_text(drafting, found.settings, workload)
    return Solved(setup, predictor, paste, found, resolve(drafting, found.settings))
