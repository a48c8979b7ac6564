"""One question, answered with all that the page draws."""

from dataclasses import replace

from llamaplan.calibration.local import Predictor
from llamaplan.cost import Layout, Setup
from llamaplan.domain import Measurement, Prediction, Request
from llamaplan.machine import summary
from llamaplan.machine.upgrades import upgrades
from llamaplan.report.json.page import drawn_json
from llamaplan.report.json.results import Json
from llamaplan.store import Store
from llamaplan.web.inputs import PageInputs
from llamaplan.web.pasted import suggested_model
from llamaplan.web.question import Question
from llamaplan.web.solving import solved
from llamaplan.workflows.support.predictions import prediction_of
from llamaplan.workflows.support.predictors import MAX_CALIBRATION_RUNS

_CURVE_STEPS = 16


def answer(inputs: PageInputs, question: Question) -> Json:
    """That nothing fits is an answer too: its `prediction` is null."""
    found = solved(inputs, question)
    model, machine = found.setup.model, found.setup.machine
    drawn = None
    if found.prediction and found.layout:
        curve = _curve(found.layout, found.prediction.request, found.predictor)
        runs = _runs(found.setup, found.predictor)
        drawn = drawn_json(found.prediction, found.layout.placement, curve, runs)
    return {
        "model": model.label,
        "quant": model.quant,
        "machine": summary(machine),
        "assumed": machine.notes,
        "what_ifs": [upgrade._asdict() for upgrade in upgrades(machine)],
        "suggested_model": found.paste and suggested_model(inputs, found.paste, model),
        "fits": found.fits,
        "problem": found.problem,
        "prediction": drawn,
    }


def _curve(layout: Layout, request: Request, predictor: Predictor) -> Prediction:
    """The same settings, from an empty context to the deepest that the request fits in."""
    deepest = layout.deepest(request)
    steps = {min(layout.slot_context * n // _CURVE_STEPS, deepest) for n in range(_CURVE_STEPS + 1)}
    swept = replace(request, depths=tuple(sorted(steps | {request.depth})))
    return prediction_of(layout, swept, predictor)


def _runs(setup: Setup, predictor: Predictor) -> list[Measurement]:
    """Of this model, machine and build. A rehearsal runs only a slice, so it is none of them."""
    model = setup.model
    stored = Store().measurements(setup.machine, setup.build, MAX_CALIBRATION_RUNS)
    return [
        run
        for run, _ in stored
        # A file and its catalogue entry differ in name but not in size; a report, the reverse.
        if (run.model.label == model.label or run.model.size_bytes == model.size_bytes)
        and run.source != "rehearse"
        and (run.id not in predictor.set_aside or run.id in predictor.far_ids)
    ]
