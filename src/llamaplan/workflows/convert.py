"""A command rewritten for another engine or version, with its placement kept."""

from dataclasses import replace

from llamaplan.cost import Layout, express, resolve
from llamaplan.dialects import flag_groups, flags_where, portable, traits_of
from llamaplan.dialects.signs import unreadable_types
from llamaplan.dialects.traits import accepts
from llamaplan.domain import Build, InputError, Machine, Prediction, Settings, Warn
from llamaplan.planning.advice import asks_for_gpus
from llamaplan.workflows.predict import predict_given, read_setup
from llamaplan.workflows.support.arguments import (
    EngineLike,
    ModelLike,
    WorkloadLike,
    as_workload,
    given_build,
)
from llamaplan.workflows.support.given_flags import GivenFlags
from llamaplan.workflows.support.requests import with_workload


def convert(
    model: ModelLike | None,
    command: str,
    *,
    to: EngineLike,
    source: EngineLike = None,
    machine: Machine | None = None,
    workload: WorkloadLike = None,
) -> Prediction:
    """The same tensors on each device. Flags with no equivalent are named in the warnings.

    `source` is the engine that the command is for, when its flags do not tell.
    """
    build = given_build(to)
    if build is None:
        raise InputError("No engine to convert to was given. Name one, such as llama.cpp.")
    setup, given = read_setup(model, (), command, machine, source)
    settings, workload = given.flags.settings, as_workload(workload)
    layout = resolve(setup, with_workload(settings, workload))
    if not setup.machine.gpus and asks_for_gpus(settings):
        raise InputError(
            "The command places tensors on GPUs, and the machine has none, so that placement "
            "would be lost. Describe the GPUs that it is for with --gpu."
        )
    settings, lost = _carried_over(layout, build)
    target = replace(setup, build=build)
    settings = express(replace(layout, settings=settings), target)

    warnings = list(given.warnings)
    if lost:
        warnings.append(Warn.FLAGS_LOST(engine=build.label, flags=", ".join(lost)))
    if foreign := unreadable_types(setup.model, build.family):
        warnings.append(Warn.UNREADABLE_TYPES(family=build.family, types=", ".join(foreign)))
    converted = GivenFlags(replace(given.flags, settings=settings), tuple(warnings))
    return predict_given(target, converted, workload)


def _carried_over(layout: Layout, build: Build) -> tuple[Settings, list[str]]:
    settings, source = layout.settings, layout.setup.build
    lost = []
    if source.family != build.family:
        # Defaults that differ between the engines are spelled out.
        if settings.repack and traits_of(build).repacks_by_default:
            lost.append(f"-rtr ({build.family} repacks by itself)")
        slots = layout.slots if layout.streams > 1 else 1
        settings = replace(settings, slots=slots, flash_attention=layout.flash, repack=None)
    settings, untranslatable = portable(settings, build, source)
    flags = [group[0] for group in flag_groups(settings.extra)]
    unknown = [flag for flag in flags if not accepts(build, flag.partition("=")[0])]
    settings = replace(settings, extra=flags_where(settings.extra, lambda f: f not in unknown))
    return settings, [*untranslatable, *lost, *unknown]
