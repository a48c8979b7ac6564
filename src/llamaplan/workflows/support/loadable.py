"""Whether an engine can load a model, and the cure where it cannot."""

from llamaplan.basics.text import printable
from llamaplan.dialects.signs import other_family, unreadable_types
from llamaplan.dialects.support import can_load, cure_for, first_builds, in_words
from llamaplan.domain import Build, CodedWarning, InputError, Model, Warn
from llamaplan.engine.architectures import has_architecture


def check_readable(model: Model, build: Build) -> None:
    if foreign := unreadable_types(model, build.family):
        other = other_family(build.family)
        raise InputError(
            f"{model.label} holds tensor types that only {other} reads ({', '.join(foreign)}), "
            f"so {build.family} cannot load it. Give --engine {other} or the folder of such a "
            "build, or choose another quant."
        )


def check_loadable(model: Model, build: Build) -> None:
    """Before a run. Only the engine's own library is proof enough to refuse on."""
    check_readable(model, build)
    if has_architecture(build, model.architecture) is False:
        raise InputError(cannot_load(model, build))


def is_loadable(model: Model, build: Build) -> bool:
    has_it = has_architecture(build, model.architecture)
    is_recent_enough = can_load(build, model.architecture, model.metadata)
    if has_it is None:
        return is_recent_enough
    # A library that has the architecture before its family did is a fork's, or newer than we know.
    return has_it and (is_recent_enough or not can_load(build, model.architecture, {}))


def cannot_load(model: Model, build: Build) -> CodedWarning:
    firsts = first_builds(model.architecture, model.metadata) or {}
    return Warn.ENGINE_CANNOT_LOAD(
        engine=build.label,
        model=model.label,
        architecture=printable(model.architecture),
        needed=f"It takes at least {in_words(firsts)}" if firsts else "It takes a newer build",
        cure=cure_for(build, firsts),
    )
