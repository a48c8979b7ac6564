"""JSON responses, in the command line's form."""

import json

from fastapi import Response

from llamaplan.basics.text import printable
from llamaplan.report.json.others import error_json
from llamaplan.report.json.results import SCHEMA, Json


def json_response(body: Json, status: int = 200) -> Response:
    return Response(json.dumps({"schema": SCHEMA} | body), status, media_type="application/json")


def error_response(status: int, kind: str, message: str) -> Response:
    return json_response(error_json(kind, printable(message)), status)
