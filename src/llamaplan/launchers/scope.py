"""What a script has set and started so far. The three shells share it."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from llamaplan.domain import InputError, Warn
from llamaplan.launchers.calls import Call, Origin, check_length, unresolved

MAX_STEPS = 100_000
_CHARACTERS_A_STEP, _STEPS_A_CALL = 100, 30
# What the engine or its libraries read. A script's other variables may be its own.
_ENGINE_VARIABLE = re.compile(
    r"(LLAMA_(ARG|API|CACHE)|GGML|CUDA|HIP|ROC\w*|HSA|OMP|ONEAPI|SYCL|ZES|VK|RADV|LD|DYLD|HF)(_|$)"
)

VariableValues = dict[str, list[str]]  # a plain value is a list of one


class Scope:
    def __init__(self, origin: Origin, environment: Mapping[str, str] | None = None) -> None:
        self.origin = origin
        self.values: VariableValues = {name: [value] for name, value in (environment or {}).items()}
        self.exported = set(self.values)
        self.calls: list[Call] = []
        self.name = self.folder = ""
        self.unread: list[str] = []
        self._used: set[str] = set()
        self.steps = 0
        self.first_stray: tuple[int, str] | None = None  # a line of flags, and its first

    def step(self, count: int = 1) -> None:
        self.steps += count
        if self.steps > MAX_STEPS:
            raise InputError(
                f"Reading the launcher takes over {MAX_STEPS:,} steps. Paste the command alone."
            )

    def get(self, name: str) -> list[str] | None:
        self._used.add(name)
        words = self.values.get(name)
        self.step(1 + sum(len(word) + 1 for word in words or ()) // _CHARACTERS_A_STEP)
        return words

    def set(self, name: str, words: Sequence[str], *, exports: bool = False) -> None:
        check_length(sum(len(word) + 1 for word in words))
        self.values[name] = list(words)
        if exports:
            self.exported.add(name)

    def snapshot(self) -> VariableValues:
        self.step(len(self.values) // 10)
        return dict(self.values)

    def environment(self) -> dict[str, str]:
        """Without those that the script exports only to use them itself."""
        return {
            name: " ".join(words)
            for name, words in self.snapshot().items()
            if name in self.exported and (name not in self._used or _ENGINE_VARIABLE.match(name))
        }

    def add(self, calls: Iterable[Call]) -> None:
        for call in calls:
            self.step(_STEPS_A_CALL)
            self.calls.append(
                replace(
                    call,
                    name=call.name or self.name,
                    folder=call.folder or self.folder,
                    unread=(*self.unread[:10], *call.unread),
                )
            )

    def note_stray_flag(self, flag: str, line: int) -> None:
        """A line of flags that the shell takes for a command of its own."""
        if self.calls and not self.calls[-1].warnings:
            warning = Warn.LINE_NOT_CONTINUED(line=line, flag=flag[:40])
            self.calls[-1] = replace(self.calls[-1], warnings=(warning,))
        self.first_stray = self.first_stray or (line, flag[:40])

    def either(self, branches: Iterable[Callable[[], bool]]) -> None:
        """Runs each from the same start. A branch returns whether the script goes on after it."""
        start, ends = self.values, []
        for branch in branches:
            self.values = start
            self.values = self.snapshot()
            if branch():
                ends.append(self.values)
        self.join(ends or [start])

    def join(self, ends: Sequence[VariableValues]) -> None:
        """A value stays only as far as every way here agrees on it."""
        names = dict.fromkeys(name for end in ends for name in end)
        self.step(len(names) * len(ends) // 10)
        self.values = {name: _agreed(name, [end.get(name, []) for end in ends]) for name in names}


def _agreed(name: str, versions: list[list[str]]) -> list[str]:
    first = versions[0]
    if all(version == first for version in versions):
        return first
    # Scripts most often add flags at the end: of an array, or of a text.
    doubt, shortest = unresolved(f"{name} (set under a condition)"), min(versions, key=len)
    if all(len(version) == 1 for version in versions):
        start = min((version[0] for version in versions), key=len)
        is_added_to = all(f"{version[0]} ".startswith(f"{start} ") for version in versions)
        return [f"{start} {doubt}" if start and is_added_to else doubt]
    is_added_to = all(version[: len(shortest)] == shortest for version in versions)
    return [*shortest, doubt] if is_added_to else [doubt]
