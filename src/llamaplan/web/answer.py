"""One question, answered with all that the page draws."""

from dataclasses import replace

from llamaplan.cost import Layout, Setup, resolve
from llamaplan.domain import HOST, DoesNotFitError, Prediction, Request
from llamaplan.flags import block_ranges, parse_command, server_flags, shell_line
from llamaplan.machine import summary
from llamaplan.report.json_form import Json, point_json, to_json
from llamaplan.store import Store
from llamaplan.web.pasted import explained, suggested_model
from llamaplan.web.question import Question
from llamaplan.web.shelf import Shelf
from llamaplan.web.what_ifs import what_ifs
from llamaplan.workflows.plan import plan
from llamaplan.workflows.predictions import prediction_of
from llamaplan.workflows.predictors import MAX_CALIBRATION_RUNS, predictor_for
from llamaplan.workflows.setups import setup_for_predicting

_CURVE_STEPS = 16


def answer(shelf: Shelf, question: Question) -> Json:
    """That nothing fits is an answer too: its `prediction` is null."""
    model, machine = shelf.model(question.model, question.quant), shelf.machine(question)
    workload = question.stated_workload()
    pasted = parse_command(question.command) if question.command else None
    build = shelf.build(question, model, pasted.family if pasted else None)
    setup = setup_for_predicting(model, machine, build)
    reference = pasted.flags.model if pasted else None
    subject = {
        "model": model.label,
        "quant": model.quant,
        "machine": summary(machine),
        "what_ifs": what_ifs(machine),
        "suggested_model": suggested_model(shelf, reference, model) if reference else None,
    }
    try:
        if pasted:
            found = explained(setup, question.command, workload)
        else:
            found = plan(
                model, machine=machine, engine=build, workload=workload, goal=question.goal
            )
    except DoesNotFitError as error:
        return subject | {"fits": False, "problem": str(error), "prediction": None}
    layout = resolve(setup, found.settings)
    details = {
        "command_line": shell_line(found.command, found.environment),
        "remote_command_lines": [shell_line(remote.command) for remote in found.remote_commands],
        "devices": _devices(layout, found),
        "curve": _curve(layout, found.request),
        "measured": _measured(setup),
    }
    return subject | {"fits": found.fits, "problem": "", "prediction": to_json(found) | details}


def _devices(layout: Layout, found: Prediction) -> list[Json]:
    names = {site.name: site.device.name for site in layout.placement.sites} | {HOST: "RAM"}
    return [
        {
            "device": device,
            "name": name,
            "layers": block_ranges(b.block for b in found.blocks if b.device == device),
            "experts": block_ranges(b.block for b in found.blocks if device in b.expert_devices),
        }
        for device, name in names.items()
    ]


def _curve(layout: Layout, request: Request) -> list[Json]:
    """The same settings, from an empty context to the deepest that the request fits in."""
    deepest = max(request.context - request.prompt_tokens - request.output_tokens, 0)
    steps = {min(request.context * n // _CURVE_STEPS, deepest) for n in range(_CURVE_STEPS + 1)}
    swept = replace(request, depths=tuple(sorted(steps | {request.depth})))
    rows: list[Json] = to_json(prediction_of(layout, swept, predictor_for(layout.setup)))["speed"]
    return rows


def _measured(setup: Setup) -> list[Json]:
    """Runs of this model, machine and build, each with the flags that it was run with."""
    points = []
    for stored, _ in Store().measurements(setup.machine, setup.build, MAX_CALIBRATION_RUNS):
        # A file and its catalogue entry differ in name but not in size; a report, the reverse.
        is_same = (
            stored.model.label == setup.model.label
            or stored.model.size_bytes == setup.model.size_bytes
        )
        if is_same and stored.source != "rehearse":  # a rehearsal runs only a slice
            run = {
                "flags": shell_line(server_flags(stored.settings, setup.build)),
                "stand_in": stored.stand_in,
            }
            points += [point_json(point) | run for point in stored.run.points]
    return points
