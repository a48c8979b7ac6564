"""The flags or the pasted command that a user gives."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from llamaplan.basics.sizes import MIB
from llamaplan.cost import Setup
from llamaplan.dialects import Flags, parse_command, parse_flags, portable, split_words
from llamaplan.dialects.drafting import drafting_of
from llamaplan.domain import Build, CodedWarning, InputError, Warn
from llamaplan.model import load_model
from llamaplan.planning.draft_files import with_draft_file

FlagsLike = Sequence[str] | str
_ASSUMED_PROJECTOR_MIB = 900.0


@dataclass(frozen=True, slots=True)
class GivenFlags:
    flags: Flags
    warnings: tuple[CodedWarning, ...] = ()
    is_bench: bool = False  # they are those of a pasted llama-bench or sweep-bench


def read_flags(flags: FlagsLike, build: Build) -> GivenFlags:
    words = split_words(flags) if isinstance(flags, str) else list(map(str, flags))
    if words and not words[0].startswith(("-", "–", "—")):
        raise InputError(
            f"The flags start with '{words[0]}', which is no flag. After -- put llama-server's "
            "flags alone; --command takes a whole command."
        )
    return _for_build(parse_flags(words, family=build.family), build, [])


def read_command(text: str, build: Build) -> GivenFlags:
    command = parse_command(text, family=build.family)
    warnings = []
    if command.launcher:
        warnings.append(Warn.LAUNCHER_LEFT_OUT(launcher=" ".join(command.launcher)))
    if command.flags.varied:
        warnings.append(Warn.FIRST_VALUE_TAKEN(flags=", ".join(command.flags.varied)))
    return replace(_for_build(command.flags, build, warnings), is_bench=command.tool != "server")


def _for_build(flags: Flags, build: Build, warnings: list[CodedWarning]) -> GivenFlags:
    settings, lost = portable(flags.settings, build)
    if lost:
        warnings.append(Warn.FLAGS_LOST(engine=build.label, flags=", ".join(lost)))
    return GivenFlags(Flags(settings, flags.given, flags.model, flags.tests), tuple(warnings))


def as_given(setup: Setup, given: GivenFlags) -> tuple[Setup, GivenFlags]:
    """For the flags' tool, and with the published draft that they ask for."""
    setup, warning = with_draft_file(replace(setup, is_bench=given.is_bench), given.flags.settings)
    return setup, replace(given, warnings=(*given.warnings, warning)) if warning else given


def with_companions(setup: Setup, given: GivenFlags) -> tuple[Setup, GivenFlags]:
    """Also with the --mmproj and draft files, and a warning for each that is not to be had."""
    setup, given = as_given(setup, given)
    settings, warnings = given.flags.settings, list(given.warnings)
    draft_repo = drafting_of(settings, setup.traits).repo
    if settings.mmproj:
        try:
            projector_mib = Path(settings.mmproj).expanduser().stat().st_size / MIB
        except (OSError, ValueError, RuntimeError):
            projector_mib = _ASSUMED_PROJECTOR_MIB
            warnings.append(Warn.PROJECTOR_ASSUMED(name=settings.mmproj, mib=projector_mib))
        setup = replace(setup, projector_mib=projector_mib)
    if draft := Path(settings.draft_model) if settings.draft_model else draft_repo:
        try:
            setup = replace(setup, draft=load_model(draft), side_draft=None)
        except InputError as error:
            warnings += [] if setup.side_draft else [Warn.DRAFT_NOT_COUNTED(error=error)]
    return setup, replace(given, warnings=tuple(warnings))


def own_model_words(setup: Setup, given: GivenFlags) -> tuple[str, str] | None:
    """The user's own -m or -hf names their file, which a catalogue entry only describes."""
    name = given.flags.model
    if name is None or setup.model.path is not None:
        return None
    if name.lower().endswith(".gguf") or not re.fullmatch(r"[\w.-]+/[\w.-]+(:[\w.-]+)?", name):
        return "-m", name
    return ("-hf", name) if setup.traits.downloads_models else None
