"""A real llama-server on loopback: the only proof that a command works."""

import json
import socket
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from llamaplan.basics.text import printable
from llamaplan.dialects import environment, flags_where, server_flags
from llamaplan.dialects.binding import binding_words
from llamaplan.dialects.passthrough import is_address_flag
from llamaplan.domain import Build, Point, Probe, Run, Settings
from llamaplan.engine.jobs import EngineJob
from llamaplan.engine.locate import tool
from llamaplan.engine.outcomes import diagnosis, failure
from llamaplan.engine.peaks import PeakWatch
from llamaplan.engine.process import Child, start

CHECK_OUTPUT_TOKENS = 16
_PORT_TRIES = 3


class ServerError(Exception):
    def __init__(self, run: Run) -> None:
        super().__init__(run.message)
        self.run = run


class NoAnswerError(Exception):
    """The message is a clause."""


def private_server_flags(settings: Settings, build: Build, port: int) -> list[str]:
    """How the server is reached is ours to choose during a check."""
    private = replace(settings, extra=flags_where(settings.extra, lambda f: not is_address_flag(f)))
    return [*server_flags(private, build), "--host", "127.0.0.1", "--port", str(port)]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def ask(port: int, route: str, body: object = None, limit_s: float = 5) -> Any:
    import httpx  # slow to import, and a plan's dry run has no need of it

    method, url = "GET" if body is None else "POST", f"http://127.0.0.1:{port}{route}"
    try:
        # No proxy may stand between us and loopback, and no certificates need loading.
        response = httpx.request(
            method, url, json=body, timeout=max(limit_s, 0.1), trust_env=False, verify=False
        )
    except httpx.HTTPError as error:
        raise NoAnswerError(f"the server did not answer ({error!r:.150})") from error
    if response.is_error:
        raise NoAnswerError(f"the server answered with HTTP status {response.status_code}")
    return json.loads(response.text)


@contextmanager
def serving(
    build: Build, path: Path, settings: Settings, limit_s: float, own_flags: Sequence[str] = ()
) -> Iterator[tuple[Child, int]]:
    """The server and its port, once it is healthy."""
    for tries_left in reversed(range(_PORT_TRIES)):
        port = free_port()
        flags = [*own_flags, *private_server_flags(settings, build, port)]
        program = (*binding_words(settings), *tool(build, "llama-server"))
        command: list[str | Path] = [*program, "-m", path, *flags]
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
    except (NoAnswerError, ValueError, KeyError, TypeError):
        return False


def check_in_server(job: EngineJob, text: str, prompt_tokens: int) -> Run:
    """Load at the full context and answer a long prompt. A healthy server proves neither."""
    return run_in_server(job, lambda port: _converse(port, text, prompt_tokens, job.limit_s))


def run_in_server(
    job: EngineJob, converse: Callable[[int], tuple[Point, ...]], own_flags: Sequence[str] = ()
) -> Run:
    """`converse` is given the port. What it raises becomes the run's failure."""
    watch = PeakWatch(job.sites)
    try:
        with (
            ThreadPoolExecutor(1) as pool,
            serving(job.build, job.path, job.settings, job.limit_s, own_flags) as (child, port),
        ):
            answer = pool.submit(converse, port)
            in_time = child.wait(job.limit_s, lambda running: watch(running) or answer.done())
            if answer.done() and answer.exception() is None:
                return Run("ok", answer.result(), child.seconds, peak_mib=watch.peak_mib)
            if in_time:
                child.wait(child.seconds + 1)  # a crash shows in the log a moment later
            done = child.result(timed_out=not in_time)
            cause = diagnosis(done)
            if cause.outcome == "bad_output" and answer.done():
                cause = replace(cause, message=_described(answer.exception()))
            return replace(failure(done, cause), peak_mib=watch.peak_mib)
    except ServerError as error:
        return error.run


def _converse(port: int, text: str, prompt_tokens: int, limit_s: float) -> tuple[Point, ...]:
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
        raise NoAnswerError("the server did not process the whole prompt")
    return (
        Point(Probe("pp", length), float(timings["prompt_per_second"])),
        Point(Probe("tg", CHECK_OUTPUT_TOKENS, length), float(timings["predicted_per_second"])),
    )


def _described(error: BaseException | None) -> str:
    if isinstance(error, NoAnswerError):
        return printable(str(error))
    return printable(f"the server's answer could not be used: {error!r}"[:200])
