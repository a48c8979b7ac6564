"""Patches that a language model writes for the files that the user names.

The model returns replacements and the diff is made here, so it cannot reach any other file.
"""

import difflib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from llamaplan.basics.chat import ChatError, ask_for_json, chat_endpoint
from llamaplan.basics.progress import Progress, Update
from llamaplan.basics.text import printable
from llamaplan.domain import CodedWarning, InputError, Warn
from llamaplan.evolving.changes import Change, Patch
from llamaplan.evolving.results import Attempt

_MAX_SHOWN_CHARACTERS = 200_000
_REPLY_LIMIT_S = 900.0
_SYSTEM = (
    "You make llama.cpp faster. Propose one small change to the code shown that speeds up the "
    "workload and leaves the results the same. Reply with a summary and a list of edits. Each "
    "edit replaces `old`, copied exactly and occurring once in the code shown, with `new`."
)


@dataclass(frozen=True, slots=True)
class Proposing:
    url: str
    files: tuple[str, ...]  # below the source's top; PATH:FIRST-LAST names some lines alone
    allow_generated_code: bool = False
    proposals: int = 4


@dataclass(frozen=True, slots=True)
class Excerpt:
    path: str
    before: str
    shown: str
    after: str


def read_excerpts(proposing: Proposing, source: Path) -> list[Excerpt]:
    """Checks all of `proposing`, before any build is spent. `source` is resolved."""
    chat_endpoint(proposing.url)
    if not proposing.allow_generated_code:
        raise InputError(f"{Warn.GENERATED_CODE()} Add --allow-generated-code to accept that.")
    if not proposing.files or proposing.proposals < 1:
        raise InputError("A proposer needs a --file that it may change, and 1 or more --proposals.")
    excerpts = [_read_excerpt(spec, source) for spec in proposing.files]
    if len({excerpt.path for excerpt in excerpts}) < len(excerpts):
        raise InputError("--file names one file twice. Give one range of lines for each file.")
    if sum(len(excerpt.shown) for excerpt in excerpts) > _MAX_SHOWN_CHARACTERS:
        raise InputError(
            f"The files hold over {_MAX_SHOWN_CHARACTERS:,} characters, too many for one prompt. "
            "Name the lines that matter, as in --file PATH:1200-1400."
        )
    return excerpts


def _read_excerpt(spec: str, source: Path) -> Excerpt:
    ranged = re.fullmatch(r"(.+):(\d{1,9})-(\d{1,9})", spec)
    path = Path(os.path.realpath(source / (ranged[1] if ranged else spec)))
    if not path.is_relative_to(source) or not path.is_file():
        raise InputError(f"--file {spec} is no file in {source}. Give a path from its top.")
    try:
        lines = _lines(path.read_bytes().decode())
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read {path} as UTF-8 text. Name a source file.") from error
    first, last = (int(ranged[2]), int(ranged[3])) if ranged else (1, len(lines))
    if not 1 <= first <= min(last, len(lines)):
        raise InputError(f"--file {spec} names no lines: the file has {len(lines)}. Check it.")
    parts = (lines[: first - 1], lines[first - 1 : last], lines[last:])
    return Excerpt(path.relative_to(source).as_posix(), *map("".join, parts))


class PatchProposer:
    """Whatever goes wrong with it costs a warning and no more."""

    def __init__(
        self, proposing: Proposing, excerpts: Sequence[Excerpt], situation: str, progress: Progress
    ) -> None:
        self._proposing, self._situation, self._progress = proposing, situation, progress
        self._excerpts = {excerpt.path: excerpt for excerpt in excerpts}
        self._summaries: dict[Patch, str] = {}
        self._asked = 0
        self.warnings: list[CodedWarning] = []

    def __call__(self, attempts: Sequence[Attempt]) -> Change | None:
        while self._asked < self._proposing.proposals:
            self._asked += 1
            self._progress(Update(f"Asking for proposal {self._asked}"))
            url, prompt = self._proposing.url, self._prompt(attempts)
            try:
                reply = ask_for_json(url, _SYSTEM, prompt, self._schema(), _REPLY_LIMIT_S)
                return Change(patches=(self._patch(reply),))
            except (ChatError, ValueError) as error:
                warning = Warn.PATCH_UNUSABLE(cause=printable(str(error))[:300])
                if warning in self.warnings:  # asking again does not help
                    break
                self.warnings.append(warning)
        return None

    def _prompt(self, attempts: Sequence[Attempt]) -> str:
        files = [f"File {e.path}:\n```\n{e.shown}```" for e in self._excerpts.values()]
        tried = [
            f"Already tried: {self._summaries[patch]} Result: {attempt.reason}."
            for attempt in attempts
            for patch in attempt.change.patches
            if patch in self._summaries
        ]
        return "\n\n".join([*files, self._situation, *tried, *self.warnings])

    def _schema(self) -> dict[str, Any]:
        def record(**properties: object) -> dict[str, Any]:
            closed = {"required": list(properties), "additionalProperties": False}
            return {"type": "object", "properties": properties, **closed}

        text = {"type": "string"}
        edit = record(file=text | {"enum": list(self._excerpts)}, old=text, new=text)
        return record(summary=text, edits={"type": "array", "items": edit, "minItems": 1})

    def _patch(self, reply: object) -> Patch:
        match reply:
            case {"summary": str(summary), "edits": list(edits)}:
                diff = self._diff(edits).encode()
            case _:
                raise ValueError("its reply is not a list of edits")
        if not diff or any(diff == patch.diff for patch in self._summaries):
            raise ValueError("its edits change nothing, or repeat an earlier proposal")
        patch = Patch(f"proposal-{self._asked}.patch", diff, generated=True)
        self._summaries[patch] = summary[:500]
        return patch

    def _diff(self, edits: list[object]) -> str:
        texts = {path: excerpt.shown for path, excerpt in self._excerpts.items()}
        for edit in edits:
            match edit:
                case {"file": str(path), "old": str(old), "new": str(new)} if path in texts:
                    if not old or texts[path].count(old) != 1:
                        raise ValueError(f"the text to replace is not in {path} exactly once")
                    texts[path] = texts[path].replace(old, new)
                case _:
                    raise ValueError("an edit is malformed, or is for a file that was not named")
        return "".join(
            line if line.endswith("\n") else line + "\n\\ No newline at end of file\n"
            for path, excerpt in self._excerpts.items()
            for line in difflib.unified_diff(
                _lines(excerpt.before + excerpt.shown + excerpt.after),
                _lines(excerpt.before + texts[path] + excerpt.after),
                f"a/{path}",
                f"b/{path}",
            )
        )


def _lines(text: str) -> list[str]:
    """At line feeds alone, as git counts them."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)
