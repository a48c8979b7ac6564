"""Answers on stdout; progress and errors on stderr."""

import json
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

WIDTH = 80
INTERRUPTED = 130  # the exit status, as shells give it
R = TypeVar("R", Prediction, Tuning, Sweep, Comparison)


def print_json(body: Mapping[str, object]) -> None:
    print(json.dumps({"schema": 1, **body}, indent=2))


def print_view(view: "RenderableType") -> None:
    from rich.console import Console

    console = Console(highlight=False, markup=False, emoji=False)
    console.width = min(console.width, WIDTH) if console.is_terminal else WIDTH
    with console.capture() as captured:
        console.print(view, crop=False)
    print("\n".join(text.rstrip() for text in captured.get().splitlines()))


def print_result(result: R, view: Callable[[R], "RenderableType"], *, as_json: bool) -> None:
    if as_json:
        from llamaplan.report.json_form import to_json

        print_json(to_json(result))
    else:
        from rich.console import Group

        from llamaplan.report.layout import BLANK, line

        print_view(Group(view(result), BLANK, line(f"Saved as {result.id}.", "dim")))


def print_error(error: LlamaplanError, *, as_json: bool) -> None:
    message = printable(" ".join(str(error).split("\n")))
    if as_json:
        print_json({"error": {"kind": error.kind, "message": message}})
    else:
        print(_wrapped(f"llamaplan: {message}"), file=sys.stderr)


def _wrapped(text: str) -> str:
    return textwrap.fill(text, WIDTH, break_long_words=False, break_on_hyphens=False)


@contextmanager
def progress_on_stderr() -> Iterator[Progress]:
    """A terminal gets one line that is rewritten; a log gets each new text once."""
    is_terminal, last = sys.stderr.isatty(), ""
    erase = "\r" + " " * (WIDTH - 1) + "\r" if is_terminal else ""

    def show(update: Update) -> None:
        nonlocal last
        text = printable(update.text)
        if update.lasting:
            print(erase + _wrapped(text), file=sys.stderr, flush=True)
            return
        left = (
            "" if update.seconds_left is None else f" ({short_duration(update.seconds_left)} left)"
        )
        if is_terminal:
            cells = None if update.done is None else round(12 * min(update.done, 1))
            bar = "" if cells is None else f"[{'#' * cells:.<12}] "
            print(
                erase + (bar + text)[: WIDTH - 1 - len(left)] + left,
                end="",
                file=sys.stderr,
                flush=True,
            )
        elif text != last:
            print(text + left, file=sys.stderr, flush=True)
        last = text

    try:
        yield show
    finally:
        print(erase, end="", file=sys.stderr, flush=True)
