"""The user's build command, as argument lists. No shell ever runs it."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from llamaplan.dialects import split_words
from llamaplan.domain import InputError

OPTIONS_MARK = "{options}"
# A word with a space in it was quoted, so operators inside it are plain text.
_SHELL_SYNTAX = re.compile(r"\d?[&|;<>]\S*|\S*(;|&&\S*|\|\S*)|.*(\$\(|`).*", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Recipe:
    steps: tuple[tuple[str, ...], ...]  # at least one holds the mark

    def with_options(self, options: Sequence[str]) -> list[list[str]]:
        return [
            [new for word in step for new in (options if word == OPTIONS_MARK else [word])]
            for step in self.steps
        ]


def parse_recipe(command: str) -> Recipe:
    words = split_words(command)
    steps = [tuple(step) for is_and, step in groupby(words, lambda w: w == "&&") if not is_and]
    if len(steps) != words.count("&&") + 1:
        raise InputError(
            "The build command has an empty step. Write it as: "
            '"cmake -B build && cmake --build build".'
        )
    for step in steps:
        _refuse_shell_syntax(step, "build command")
        if step[0] == "cd":
            raise InputError(
                "The build command cannot use cd: every step runs at the top of the copy. "
                "Name the folder in the step, as in cmake -B build or make -C build."
            )
        if re.match(r"\w+=", step[0]):
            raise InputError(
                f"No shell runs the build command, so {step[0]} sets nothing. Put env before it."
            )
        if step[0] == OPTIONS_MARK or any(OPTIONS_MARK in w and w != OPTIONS_MARK for w in step):
            raise InputError(f"Write {OPTIONS_MARK} as a word of its own, after the program.")
    if OPTIONS_MARK not in words:
        steps[0] += (OPTIONS_MARK,)
    return Recipe(tuple(steps))


def option_words(text: str) -> tuple[str, ...]:
    words = split_words(text)
    if not words:
        raise InputError("An empty --option changes nothing. Give one such as -DGGML_NATIVE=ON.")
    _refuse_shell_syntax(words, "option")
    return tuple(words)


def refuse_mentions(source: Path, words: Iterable[str]) -> None:
    """A build that is told where the checkout is could write to it. `source` is resolved."""
    named = re.compile(re.escape(str(source)) + r"(?![\w.+-])")
    for word in words:
        # The path in -B/path, -DX=/path and /one;/two too, under any of its names.
        pieces = (re.sub(r"^-\w", "", piece) for piece in re.split(r"[=;,]", word))
        paths = (Path(os.path.expandvars(piece)).expanduser() for piece in pieces if _rooted(piece))
        if named.search(word) or any(
            Path(os.path.realpath(path)).is_relative_to(source) for path in paths
        ):
            raise InputError(
                f"'{word}' names the source folder, so the build could write to your checkout. "
                "The build runs at the top of a copy: use relative paths, such as -S . -B build."
            )


def _rooted(text: str) -> bool:
    return text.startswith(("~/", "$HOME/")) or Path(text).is_absolute()


def _refuse_shell_syntax(words: Sequence[str], what: str) -> None:
    for word in words:
        if _SHELL_SYNTAX.fullmatch(word):
            raise InputError(
                f"The {what} holds '{word}', which needs a shell, and none runs it. Write values "
                "out and join steps with ' && ', or put the steps in a script in the checkout."
            )
