"""Answers on stdout; progress, errors and the log on stderr."""

import json
import logging
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from llamaplan.basics.progress import Progress, Update
from llamaplan.basics.sizes import short_duration
from llamaplan.basics.text import printable
from llamaplan.domain import Comparison, LlamaplanError, Prediction, Sweep, Tuning

if TYPE_CHECKING:
    from rich.console import RenderableType

    from llamaplan.report.json.results import Json

WIDTH = 80
INTERRUPTED = 130  # the exit status, as shells give it
T = TypeVar("T")
R = TypeVar("R", Prediction, Tuning, Sweep, Comparison)


def print_json(body: Mapping[str, object]) -> None:
    from llamaplan.report.json.results import SCHEMA

    print(json.dumps({"schema": SCHEMA, **body}, indent=2))


def print_view(view: "RenderableType") -> None:
    from rich.console import Console

    console = Console(highlight=False, markup=False, emoji=False)
    console.width = min(console.width, WIDTH) if console.is_terminal else WIDTH
    with console.capture() as captured:
        console.print(view, crop=False)
    print("\n".join(text.rstrip() for text in captured.get().splitlines()))


def print_answer(
    answer: T, view: Callable[[T], "RenderableType"], form: Callable[[T], "Json"], *, as_json: bool
) -> None:
    if as_json:
        print_json(form(answer))
    else:
        print_view(view(answer))


def print_result(result: R, view: Callable[[R], "RenderableType"], *, as_json: bool) -> None:
    """Of the kinds that are stored."""
    from llamaplan.report.json.results import to_json
    from llamaplan.report.terminal.layout import with_saved_id

    print_answer(result, lambda r: with_saved_id(view(r), r.id), to_json, as_json=as_json)


def print_error(error: LlamaplanError, *, as_json: bool) -> None:
    message = printable(" ".join(str(error).split("\n")))
    if as_json:
        from llamaplan.report.json.others import error_json

        print_json(error_json(error.kind, message))
    else:
        print(_wrapped(f"llamaplan: {message}"), file=sys.stderr)


def _wrapped(text: str) -> str:
    return textwrap.fill(text, WIDTH, break_long_words=False, break_on_hyphens=False)


@contextmanager
def logging_on_stderr() -> Iterator[None]:
    handler, log = logging.StreamHandler(), logging.getLogger("llamaplan")
    handler.setFormatter(_OneLine("%(asctime)s %(name)s: %(message)s", "%H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)


class _OneLine(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


@contextmanager
def progress_on_stderr() -> Iterator[Progress]:
    """A terminal gets a bar; a log gets each new text once."""
    if not sys.stderr.isatty() or logging.getLogger("llamaplan").isEnabledFor(logging.INFO):
        yield _progress_as_lines()
        return
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.BarColumn(12),
        progress.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,  # a thread that redraws would disturb a measurement
        redirect_stdout=False,
    )
    task = bar.add_task("", total=1, visible=False)

    def show(update: Update) -> None:
        if update.lasting:
            bar.console.out(_wrapped(printable(update.text)), highlight=False)
        else:
            text, done = _with_time_left(update), update.done or 0
            bar.update(task, description=text, completed=done, visible=True, refresh=True)

    with bar:
        yield show


def _progress_as_lines() -> Progress:
    last = ""

    def show(update: Update) -> None:
        nonlocal last
        if update.lasting:
            print(_wrapped(printable(update.text)), file=sys.stderr, flush=True)
        elif update.text != last:
            print(_with_time_left(update), file=sys.stderr, flush=True)
            last = update.text

    return show


def _with_time_left(update: Update) -> str:
    left = "" if update.seconds_left is None else f" ({short_duration(update.seconds_left)} left)"
    return printable(update.text) + left
