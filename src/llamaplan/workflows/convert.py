"""A command rewritten for another engine or version, with its placement kept."""

from dataclasses import replace

from llamaplan.cost import Layout, express, resolve
from llamaplan.domain import Build, InputError, Machine, Prediction, Settings, Workload
from llamaplan.flags import flag_groups, portable
from llamaplan.planning.advice import asks_for_gpus
from llamaplan.workflows.given_flags import Given
from llamaplan.workflows.predict import predict_given, read_setup
from llamaplan.workflows.setups import EngineLike, ModelLike, given_build, with_companions


def convert(
    model: ModelLike | None,
    command: str,
    *,
    to: EngineLike,
    source: EngineLike = None,
    machine: Machine | None = None,
    workload: Workload | None = None,
) -> Prediction:
    """The same tensors on each device. Flags with no equivalent are named in the warnings.

    `source` is the engine that the command is for, when its flags do not tell.
    """
    build = given_build(to)
    if build is None:
        raise InputError("No engine to convert to was given. Name one, such as llama.cpp.")
    setup, given = read_setup(model, (), command, machine, source)
    setup, missing = with_companions(setup, given.flags.settings)
    settings, workload = given.flags.settings, workload or Workload()
    layout = resolve(setup, replace(settings, context=settings.context or workload.context))
    if not setup.machine.gpus and asks_for_gpus(settings):
        raise InputError(
            "The command places tensors on GPUs, and the machine has none, so that placement "
            "would be lost. Describe the GPUs that it is for with --gpu."
        )
    settings, lost = _carried_over(layout, build)
    target = replace(setup, build=build)
    settings = express(replace(layout, settings=settings), target)

    warnings = [*given.warnings, *missing]
    if lost:
        warnings.append(f"{build.label} has no equivalent of: {', '.join(lost)}.")
    if foreign := setup.model.mainline_only_types if build.is_ik else setup.model.ik_only_types:
        warnings.append(
            f"{build.family} cannot load this file, which holds tensor types that only the other "
            f"engine reads ({', '.join(foreign)}). Use the command with another quant of its size."
        )
    converted = Given(replace(given.flags, settings=settings), tuple(warnings))
    return predict_given(target, converted, workload)


def _carried_over(layout: Layout, build: Build) -> tuple[Settings, list[str]]:
    settings, source = layout.settings, layout.setup.build
    lost = []
    if source.is_ik != build.is_ik:
        # Defaults that differ between the engines are spelled out.
        slots = layout.slots if layout.streams > 1 else 1
        lost += ["-rtr (llama.cpp repacks by itself)"] * bool(source.is_ik and settings.repack)
        settings = replace(settings, slots=slots, flash_attention=layout.flash, repack=None)
    settings, untranslatable = portable(settings, build)
    if build.server_options and not build.is_ik:
        groups = flag_groups(settings.extra)
        known = [group for group in groups if group[0].partition("=")[0] in build.server_options]
        lost += [group[0] for group in groups if group not in known]
        settings = replace(settings, extra=tuple(word for group in known for word in group))
    return settings, [*untranslatable, *lost]
