"""The commands, and how each kind of failure ends."""

import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from difflib import get_close_matches
from typing import NoReturn

from cyclopts import App, CycloptsError, Group, Parameter, UnknownOptionError, UnusedCliTokensError

from llamaplan.cli.output import INTERRUPTED, logging_on_stderr, print_error
from llamaplan.domain import DoesNotFitError, EngineError, InputError, LlamaplanError

_EXIT_STATUS = {EngineError: 1, DoesNotFitError: 3}
_TAKE_FLAGS = ("--command", "--baseline", "--option", "--grid")  # as their values
# No engine has these, so after -- they are misplaced.
_OWN_ALONE = ("--ctx", "--json", "--gpu", "--cpu", "--ram", "--machine", "--users", "--engine")
_HINTS = {
    "--vram": 'Give its size with the card, as in --gpu "RTX 4060 8GB".',
    "--try": "`llamaplan compare MODEL --try` weighs an upgrade.",
}
# A command's module is imported only when it runs.
_COMMANDS = {
    "Predict": (
        "recommend",
        "plan",
        "predict",
        "doctor",
        "compare",
        "convert",
        "models",
        "machine",
        "engine",
        "ui",
    ),
    "Measure": ("tune", "bench", "rehearse", "calibrate", "evolve"),
    "Keep and share": ("import", "history", "report", "export", "serve", "validate"),
}


def build_app() -> App:
    app = App(
        name="llamaplan",
        help=(
            "Predict, plan, measure and tune llama.cpp for big mixture-of-experts models.\n\n"
            "Start with `llamaplan recommend`, and then `plan`, `tune` and `serve` a model."
        ),
        help_epilogue="Every command takes `--verbose`, which logs what it does to stderr.",
        default_parameter=Parameter(negative=()),
        version=_version,
    )
    for order, (title, names) in enumerate(_COMMANDS.items()):
        group = Group(title, sort_key=order)
        for rank, name in enumerate(names):
            function = "import_results" if name == "import" else name
            app.command(
                f"llamaplan.cli.{name}_command:{function}", name=name, group=group, sort_key=rank
            )
    app.command("llamaplan.cli.completion_command:completion", name="completion")
    return app


def _version() -> str:
    from importlib.metadata import version

    return version("llamaplan")


def main() -> NoReturn:
    # One thread is faster on arrays this small, and idle BLAS threads would disturb a benchmark.
    had_setting = "OPENBLAS_NUM_THREADS" in os.environ
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    import numpy  # noqa: F401

    if not had_setting:  # the engine's own BLAS must not inherit it
        del os.environ["OPENBLAS_NUM_THREADS"]
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    for stop in (signal.SIGINT, signal.SIGTERM):  # both clean up and show the best so far
        signal.signal(stop, signal.default_int_handler)
    sys.exit(run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    """The exit status."""
    words = list(arguments)
    cut = words.index("--") if "--" in words else len(words)
    own, engine_flags = words[:cut], tuple(words[cut + 1 :])
    own, is_verbose = _without_verbose(own)
    try:
        with logging_on_stderr() if is_verbose else nullcontext():
            return _dispatch(own, engine_flags)
    except LlamaplanError as error:
        print_error(error, as_json="--json" in own)
        return _EXIT_STATUS.get(type(error), 2)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        message = f"{error.strerror or error}{where}. Check the path, its permissions and the disk."
        print_error(InputError(message), as_json="--json" in own)
        return 2


def _without_verbose(words: list[str]) -> tuple[list[str], bool]:
    """It may stand anywhere, before the command too."""
    rest = [
        word
        for previous, word in zip(["", *words], words, strict=False)
        if word != "--verbose" or previous in _TAKE_FLAGS
    ]
    return rest, len(rest) < len(words)


def _dispatch(own: list[str], engine_flags: tuple[str, ...]) -> int:
    app = build_app()
    own = [*own[1:], "--help"] if own[:1] == ["help"] else own
    names = [name for name in app if not name.startswith("-")]
    is_known = bool(own) and own[0] in names
    if own and not is_known and not own[0].startswith("-"):
        near = "".join(f" Did you mean {name}?" for name in get_close_matches(own[0], names, 1))
        raise InputError(f"'{own[0][:40]}' is no command.{near} There are: {', '.join(names)}.")
    if not is_known and "--version" not in own:
        for name in names:  # the help has a command's summary only once it is imported
            app[name]
    try:
        command, bound, ignored = app.parse_args(own, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        see = f"See `llamaplan {own[0] + ' ' if is_known else ''}--help`"
        raise InputError(
            f"{_explained(error)} {see}; the engine's own flags go after --."
        ) from None
    if misplaced := [word for word in engine_flags if word in _OWN_ALONE]:
        raise InputError(f"{misplaced[0]} is llamaplan's own option. Put it before the --.")
    if engine_flags and "flags" not in ignored and not {"-h", "--help"} & set(own):
        raise InputError("This command takes no engine flags. Remove -- and what follows it.")
    status = command(
        *bound.args, **bound.kwargs, **({"flags": engine_flags} if "flags" in ignored else {})
    )
    return status if isinstance(status, int) else 0


def _explained(error: CycloptsError) -> str:
    if isinstance(error, UnusedCliTokensError) and error.unused_tokens:
        word = error.unused_tokens[0][:40]
        return f"'{word}' is left over. Put a value with spaces in quotes, as in \"RTX 4060\"."
    if isinstance(error, UnknownOptionError):
        option = (error.token.keyword or error.token.value).partition("=")[0]
        if option in _HINTS:
            return f"This command has no {option}. {_HINTS[option]}"
    error.verbose = False
    cause = " ".join(str(error).split()).rstrip(".")
    return cause if cause.endswith("?") else f"{cause}."
