"""The routes. docs/ui.md describes them, and keys are only ever added."""

import mimetypes
from pathlib import Path
from typing import Annotated, Literal

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from llamaplan.domain import LlamaplanError, Tuning
from llamaplan.domain.workload import PRESETS, Workload, WorkloadKind
from llamaplan.machine import search_parts, summary
from llamaplan.model.catalogue.entries import all_entries
from llamaplan.report.json.page import stored_tuning_json
from llamaplan.report.json.results import Json
from llamaplan.store import Store
from llamaplan.web import overview
from llamaplan.web.answer import answer
from llamaplan.web.comparison import comparison
from llamaplan.web.diagnosis import diagnosis
from llamaplan.web.fits import fits
from llamaplan.web.guard import guard
from llamaplan.web.inputs import PageInputs
from llamaplan.web.pasted import reading
from llamaplan.web.question import MAX_NAME_CHARACTERS, OpenQuestion, Question, Questions
from llamaplan.web.responses import error_response, json_response
from llamaplan.workflows.support.plan_tasks import DEFAULT_CONTEXT

MAX_TUNINGS = 50  # the newest
_STATIC_FOLDER = Path(__file__).parent / "static"
_SEE_DOCS = "docs/ui.md lists the routes and their fields."
Name = Annotated[str, Query(max_length=MAX_NAME_CHARACTERS)]


def create_app(inputs: PageInputs) -> FastAPI:
    # FastAPI's own docs pages load from a CDN, and its telemetry can be switched on from outside.
    app = FastAPI(openapi_url=None, telemetry={"auto_configure": False})
    app.middleware("http")(guard)
    _explain_errors(app)
    # Windows' registry may call a script plain text, which browsers refuse as a module.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/static", StaticFiles(directory=_STATIC_FOLDER))

    @app.get("/")
    def page() -> Response:
        return FileResponse(_STATIC_FOLDER / "index.html")

    @app.get("/api/choices")
    def choices() -> Response:
        return json_response(_choices(inputs))

    @app.get("/api/quants")
    def quants(model: Name) -> Response:
        rows = [{"quant": m.quant, "size_bytes": m.size_bytes} for m in inputs.quants(model)]
        return json_response({"quants": rows})

    @app.get("/api/parts")
    def parts(kind: Literal["cpu", "gpu"], query: Name = "") -> Response:
        return json_response({"parts": search_parts(kind, query)})

    @app.post("/api/answer")
    def answered(question: Question) -> Response:
        return json_response(answer(inputs, question))

    @app.post("/api/recommend")
    def recommended(question: OpenQuestion) -> Response:
        return json_response(overview.recommendation(inputs, question))

    @app.post("/api/best-quant")
    def best_quant(question: Question) -> Response:
        return json_response(overview.best_quant(inputs, question))

    @app.post("/api/fits")
    def fitting(question: OpenQuestion) -> Response:
        return json_response(fits(inputs, question))

    @app.post("/api/comparison")
    def compared(asked: Questions) -> Response:
        return json_response(comparison(inputs, asked.questions))

    @app.post("/api/paste")
    def pasted(question: OpenQuestion) -> Response:
        return json_response(reading(inputs, question))

    @app.post("/api/diagnosis")
    def diagnosed(question: Question) -> Response:
        return json_response(diagnosis(inputs, question))

    @app.get("/api/tunings")
    def tunings() -> Response:
        stored = Store().results(Tuning, limit=MAX_TUNINGS)
        rows = [
            stored_tuning_json(created, run) for created, run in stored if isinstance(run, Tuning)
        ]
        return json_response({"tunings": rows})

    return app


def _choices(inputs: PageInputs) -> Json:
    model, quant = inputs.first_model
    return {
        "start": {"model": model, "quant": quant, "machine": inputs.first_machine},
        "opens_on": "plan" if inputs.names_model else "machine",
        "given_models": list(inputs.files),
        "catalogue_models": sorted(entry.name for entry in all_entries()),
        "machines": [{"name": n, "summary": summary(m)} for n, m in inputs.machines.items()],
        "workloads": {kind: _usual_lengths(kind) for kind in PRESETS},
    }


def _usual_lengths(kind: WorkloadKind) -> Json:
    usual = Workload(kind).within(DEFAULT_CONTEXT)
    return {"prompt": usual.prompt_tokens, "output": usual.output_tokens, "depth": usual.depth}


def _explain_errors(app: FastAPI) -> None:
    @app.exception_handler(LlamaplanError)
    def refused(_: Request, error: LlamaplanError) -> Response:
        return error_response(400, error.kind, str(error))

    @app.exception_handler(RequestValidationError)
    def malformed(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        field = [part for part in first["loc"] if isinstance(part, str)][-1]
        return error_response(400, "input", f"'{field:.40}': {first['msg']}. {_SEE_DOCS}")

    @app.exception_handler(HTTPException)
    def unrouted(_: Request, error: HTTPException) -> Response:
        return error_response(error.status_code, "input", f"{error.detail}. {_SEE_DOCS}")

    @app.exception_handler(Exception)
    def failed(_: Request, error: Exception) -> Response:
        message = f"llamaplan failed ({type(error).__name__}). Report the trace in its terminal."
        return error_response(500, "error", message)
