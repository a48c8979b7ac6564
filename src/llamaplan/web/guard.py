"""Keeps other sites out of a server that any page in the user's browser can address."""

import re
from collections.abc import Awaitable, Callable

from fastapi import Request, Response

from llamaplan.web.responses import error_response

MAX_BODY_BYTES = 1024 * 1024
# Any port, so that an SSH tunnel works: it is the name that a rebinding site cannot choose.
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


async def guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
    response = _refusal(request) or await proceed(request)
    response.headers.update(_HEADERS)
    return response


def _refusal(request: Request) -> Response | None:
    headers = request.headers
    if not _LOOPBACK_HOST.fullmatch(headers.get("host", "")):
        message = "The Host header does not name this computer. Use 127.0.0.1 or localhost."
        return error_response(403, "forbidden", message)
    if _is_cross_site(request):
        message = "Requests from other sites are refused. Use the page that llamaplan serves."
        return error_response(403, "forbidden", message)
    if "transfer-encoding" in headers:
        return error_response(411, "input", "The body has no stated size. Send a Content-Length.")
    if int(headers.get("content-length", "0")) > MAX_BODY_BYTES:
        message = f"The body is over {MAX_BODY_BYTES // 1024} KiB. Paste less of the log."
        return error_response(413, "input", message)
    return None


def _is_cross_site(request: Request) -> bool:
    headers = request.headers
    is_page = request.method == "GET" and request.scope["path"] == "/"
    if is_page and headers.get("sec-fetch-dest") == "document":
        return False  # a followed link to a shared address: its site gets to read nothing
    own_origin = f"http://{headers['host']}"
    site = headers.get("sec-fetch-site", "none")
    return headers.get("origin", own_origin) != own_origin or site not in ("none", "same-origin")
