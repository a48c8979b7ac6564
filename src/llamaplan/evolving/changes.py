"""What is tried on the engine: build options and patches."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from llamaplan.basics.sizes import MIB
from llamaplan.basics.text import printable
from llamaplan.domain import InputError
from llamaplan.evolving.recipe import option_words

_MAX_PATCH_BYTES = 16 * MIB


@dataclass(frozen=True, slots=True)
class Patch:
    name: str
    diff: bytes = field(repr=False)  # as it is on disk: decoding could change its context lines
    generated: bool = False  # by a language model


@dataclass(frozen=True, slots=True)
class Change:
    options: tuple[str, ...] = ()
    patches: tuple[Patch, ...] = ()

    @property
    def label(self) -> str:
        options = [shlex.join(self.options)] if self.options else []
        return printable(" + ".join([*options, *(patch.name for patch in self.patches)]))

    def __add__(self, other: "Change") -> "Change":
        return Change(self.options + other.options, self.patches + other.patches)


def read_changes(options: Sequence[str], patch_files: Sequence[Path]) -> list[Change]:
    """One change for each text of options, which may hold several, and one for each file."""
    changes = [Change(options=option_words(text)) for text in options]
    changes += [Change(patches=(_read_patch(path.expanduser()),)) for path in patch_files]
    return list(dict.fromkeys(changes))


def _read_patch(path: Path) -> Patch:
    try:
        with path.open("rb") as file:
            diff = file.read(_MAX_PATCH_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"Cannot read the patch {path}: {error.strerror}. Check the path."
        ) from error
    if len(diff) > _MAX_PATCH_BYTES or not re.search(rb"^(\+\+\+|diff --git) ", diff, re.MULTILINE):
        raise InputError(
            f"{path} is not a unified diff of up to {_MAX_PATCH_BYTES // MIB} MiB. "
            "Write it with git diff or diff -u."
        )
    return Patch(path.name, diff)
