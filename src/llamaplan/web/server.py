"""The socket, and the server on it."""

import errno
import os
import socket

import uvicorn

from llamaplan.domain import InputError
from llamaplan.web.app import create_app
from llamaplan.web.inputs import PageInputs

_LOOPBACK = "127.0.0.1"


def listen(port: int) -> socket.socket:
    """Bound here, since uvicorn would answer a busy port by exiting."""
    if not 0 <= port <= 65535:
        raise InputError(f"{port} is not a port. Give --port 1 to 65535, or 0 for any free one.")
    try:
        return socket.create_server((_LOOPBACK, port))
    except OSError as error:
        is_busy = error.errno == errno.EADDRINUSE
        cause = (
            "is in use, perhaps by another `llamaplan ui`"
            if is_busy
            else f"cannot be opened: {os.strerror(error.errno or 0)}"
        )
        raise InputError(
            f"Port {port} {cause}. Give another with --port, or --port 0 for any free one."
        ) from None


def address_of(listener: socket.socket) -> str:
    return f"http://{_LOOPBACK}:{listener.getsockname()[1]}/"


def server_for(inputs: PageInputs) -> uvicorn.Server:
    """Start it with `run([listener])`."""
    config = uvicorn.Config(
        create_app(inputs), log_level="warning", ws="none", lifespan="off", proxy_headers=False
    )
    return uvicorn.Server(config)
