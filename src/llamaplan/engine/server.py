"""A real llama-server on loopback: the only proof that a command works."""

import json
import socket
import urllib.error
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from http.client import HTTPException
from pathlib import Path
from typing import Any

from llamaplan.basics.text import printable
from llamaplan.domain import Build, Point, Probe, Run, Settings, Site
from llamaplan.engine.locate import tool
from llamaplan.engine.outcomes import failure
from llamaplan.engine.peaks import PeakWatch
from llamaplan.engine.process import Child, start
from llamaplan.flags import environment, flag_groups, server_flags

CHECK_OUTPUT_TOKENS = 16
_PORT_TRIES = 3
# How the server is reached is ours to choose during a check.
_ADDRESS_FLAGS = ("--host", "--port", "--api-key", "--api-prefix", "--ssl-")
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class ServerError(Exception):
    def __init__(self, run: Run) -> None:
        super().__init__(run.message)
        self.run = run


def private_server_flags(settings: Settings, build: Build, port: int) -> list[str]:
    kept = [g for g in flag_groups(settings.extra) if not g[0].startswith(_ADDRESS_FLAGS)]
    private = replace(settings, extra=tuple(word for group in kept for word in group))
    return [*server_flags(private, build), "--host", "127.0.0.1", "--port", str(port)]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def ask(port: int, route: str, body: object = None, limit_s: float = 5) -> Any:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}{route}", data, {"Content-Type": "application/json"}
    )
    with _DIRECT.open(request, timeout=max(limit_s, 0.1)) as response:
        return json.loads(response.read().decode(errors="replace"))


@contextmanager
def serving(
    build: Build, path: Path, settings: Settings, limit_s: float
) -> Iterator[tuple[Child, int]]:
    """The server and its port, once it is healthy."""
    for tries_left in reversed(range(_PORT_TRIES)):
        port = free_port()
        flags = private_server_flags(settings, build, port)
        command: list[str | Path] = [tool(build, "llama-server"), "-m", path, *flags]
        # It runs where we do, since the user's flags may name files by relative paths.
        folder = Path.cwd() if settings.extra or settings.mmproj or settings.draft_model else None
        with start(command, variables=environment(settings, build), folder=folder) as child:
            in_time = child.wait(limit_s, lambda _, port=port: _is_healthy(port))  # type: ignore[misc]
            if in_time and child.process.poll() is None:
                yield child, port
                return
            done = child.result(timed_out=not in_time)
        if not (tries_left and in_time and _is_taken(port)):
            raise ServerError(failure(done))


def _is_taken(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _is_healthy(port: int) -> bool:
    try:
        return bool(ask(port, "/health", limit_s=1)["status"] == "ok")
    except (OSError, HTTPException, ValueError, KeyError, TypeError):
        return False


def check_in_server(
    build: Build,
    path: Path,
    settings: Settings,
    sites: tuple[Site, ...],
    text: str,
    prompt_tokens: int,
    limit_s: float,
) -> Run:
    """Load at the full context and answer a long prompt. A healthy server proves neither."""
    watch = PeakWatch(sites)
    try:
        with (
            ThreadPoolExecutor(1) as pool,
            serving(build, path, settings, limit_s) as (child, port),
        ):
            answer = pool.submit(_converse, port, text, prompt_tokens, limit_s)
            in_time = child.wait(limit_s, lambda running: watch(running) or answer.done())
            if answer.done() and answer.exception() is None:
                return replace(answer.result(), seconds=child.seconds, peak_mib=watch.peak_mib)
            if in_time:
                child.wait(child.seconds + 1)  # a crash shows in the log a moment later
            run = failure(child.result(timed_out=not in_time))
            if run.outcome == "bad_output" and answer.done():
                return replace(run, message=_described(answer.exception()))
            return run
    except ServerError as error:
        return error.run


def _converse(port: int, text: str, prompt_tokens: int, limit_s: float) -> Run:
    slot_context = int(ask(port, "/props")["default_generation_settings"]["n_ctx"])
    tokens = ask(port, "/tokenize", {"content": text[: prompt_tokens * 8]}, limit_s)["tokens"]
    length = min(prompt_tokens, slot_context - 2 * CHECK_OUTPUT_TOKENS)
    body = {
        "prompt": (tokens * (length // len(tokens) + 1))[:length],
        "n_predict": CHECK_OUTPUT_TOKENS,
        "ignore_eos": True,
        "cache_prompt": False,
        "temperature": 0,
    }
    timings = ask(port, "/completion", body, limit_s)["timings"]
    if timings["prompt_n"] < length - 1 or timings["predicted_n"] < 1:
        return Run("bad_output", message="the server did not process the whole prompt")
    points = (
        Point(Probe("pp", length), float(timings["prompt_per_second"])),
        Point(Probe("tg", CHECK_OUTPUT_TOKENS, length), float(timings["predicted_per_second"])),
    )
    return Run("ok", points)


def _described(error: BaseException | None) -> str:
    if isinstance(error, urllib.error.HTTPError):
        return f"the server answered with HTTP status {error.code}"
    return printable(f"the server's answer could not be used: {error!r}"[:200])
