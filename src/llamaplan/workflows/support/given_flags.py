"""The flags or the pasted command that a user gives."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from llamaplan.basics.sizes import MIB
from llamaplan.cost import Setup
from llamaplan.dialects import Flags, parse_flags, portable, split_words
from llamaplan.dialects.drafting import drafting_of
from llamaplan.domain import Build, CodedWarning, InputError, Machine, Warn
from llamaplan.launchers.calls import Origin
from llamaplan.launchers.command import Command, parse_command
from llamaplan.launchers.docker import is_for_cpu_alone
from llamaplan.model import load_model
from llamaplan.planning.draft_files import with_draft_file
from llamaplan.workflows.support.command_models import other_model

FlagsLike = Sequence[str] | str
_ASSUMED_PROJECTOR_MIB = 900.0


@dataclass(frozen=True, slots=True)
class GivenFlags:
    flags: Flags
    warnings: tuple[CodedWarning, ...] = ()
    is_bench: bool = False  # they are those of a pasted llama-bench or sweep-bench


Companions = Callable[[Setup, GivenFlags], tuple[Setup, GivenFlags]]


def words_of(flags: FlagsLike) -> list[str]:
    return split_words(flags) if isinstance(flags, str) else list(map(str, flags))


def read_flags(flags: FlagsLike, build: Build) -> GivenFlags:
    words = words_of(flags)
    if words and not words[0].startswith(("-", "–", "—")):
        raise InputError(
            f"The flags start with '{words[0]}', which is no flag. After -- put llama-server's "
            "flags alone; --command takes a whole command."
        )
    return _for_build(parse_flags(words, family=build.family), build, [])


def peek_command(text: str, entry: str | None = None) -> Command:
    """For its model and its engine."""
    return parse_command(text, entry=entry, origin=origin_on(None))


def origin_on(machine: Machine | None) -> Origin:
    if machine is None:  # until it is known, any count of CPUs serves
        return Origin(home=str(Path.home()), cpus=2)
    home = str(Path.home()) if machine.is_local else None
    return Origin(home=home, cpus=machine.cpu.hardware_threads)


def read_command(text: str, setup: Setup, entry: str | None = None) -> GivenFlags:
    origin = origin_on(setup.machine)
    return given_by(
        parse_command(text, family=setup.build.family, entry=entry, origin=origin), setup
    )


def given_by(command: Command, setup: Setup) -> GivenFlags:
    flags, warnings = command.flags, list(command.warnings)
    if flags.varied:
        warnings.append(Warn.FIRST_VALUE_TAKEN(flags=", ".join(flags.varied)))
    if named := other_model(flags.model, setup.model):
        warnings.append(Warn.OTHER_MODEL(named=named, model=setup.model.label))
        flags = replace(flags, model=None)
    if cause := why_no_gpu_in_container(command, setup.machine):
        warnings.append(Warn.CONTAINER_LACKS_GPU(cause=cause))
    return replace(_for_build(flags, setup.build, warnings), is_bench=command.tool != "server")


def why_no_gpu_in_container(command: Command, machine: Machine) -> str | None:
    container = command.call and command.call.container
    if not container or not machine.has_local_gpus:
        return None
    if is_for_cpu_alone(container):
        return f"The image {container.image} is built for the CPU alone"
    is_given = container.has_gpus or "NVIDIA_VISIBLE_DEVICES" in dict(
        command.flags.settings.environment
    )
    return None if is_given else "The container is given no GPU (--gpus or --device)"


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
