"""One question to an OpenAI-compatible endpoint, answered in JSON."""

import json
import os
import time
from collections.abc import Mapping
from urllib.parse import urlsplit

from llamaplan.basics.text import printable
from llamaplan.domain import InputError

_MAX_ANSWER_BYTES = 2**20
_MAX_ANSWER_TOKENS = 2048


class ChatError(Exception):
    """The endpoint is dead, slow or babbling. The message is a clause, for a warning."""


def chat_endpoint(url: str) -> str:
    """From a server's address, its /v1, or the whole route."""
    try:
        parts = urlsplit(url)
        is_web = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_web = False
    if not is_web:
        raise InputError(f"'{url}' is not a web address. Write it as http://127.0.0.1:8080/v1.")
    base = url.rstrip("/").removesuffix("/chat/completions")
    return base + ("" if urlsplit(base).path else "/v1") + "/chat/completions"


def ask_for_json(
    url: str, system: str, user: str, schema: Mapping[str, object], limit_s: float
) -> object:
    """LLAMAPLAN_PROPOSER_MODEL and LLAMAPLAN_PROPOSER_KEY serve endpoints that need them."""
    import httpx

    key = os.environ.get("LLAMAPLAN_PROPOSER_KEY")
    body = {
        "model": os.environ.get("LLAMAPLAN_PROPOSER_MODEL", "default"),
        "messages": [{"role": "system", "content": system}, {"role": "user", "content": user}],
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "proposal", "strict": True, "schema": schema},
        },
        "max_tokens": _MAX_ANSWER_TOKENS,
    }
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    deadline, answer = time.monotonic() + limit_s, b""
    try:
        with httpx.stream(
            "POST", chat_endpoint(url), json=body, headers=headers, timeout=limit_s
        ) as response:
            if response.status_code != httpx.codes.OK:
                raise ChatError(f"it answered with HTTP status {response.status_code}")
            for chunk in response.iter_bytes():
                answer += chunk
                if len(answer) > _MAX_ANSWER_BYTES or time.monotonic() > deadline:
                    raise ChatError("its answer did not end")
        content = json.loads(answer)["choices"][0]["message"]["content"]
        return json.loads(content.strip().removeprefix("```json").strip("`"))
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ChatError(printable(f"it did not answer ({error or 'timed out'})")) from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ChatError("its answer was not the JSON asked for") from error
