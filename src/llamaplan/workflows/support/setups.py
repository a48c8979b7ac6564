"""From what the user named to a model, a machine and a build."""

import logging
from dataclasses import replace
from typing import NoReturn

from llamaplan.basics.progress import Progress, Update, silent
from llamaplan.cost import Setup
from llamaplan.dialects.signs import family_needed
from llamaplan.dialects.versions import newest_build
from llamaplan.domain import Build, EngineError, Family, InputError, Machine
from llamaplan.engine import default_folder, install_from_conda, list_devices, probe_build
from llamaplan.engine.backends import why_unseen
from llamaplan.machine import detect_machine, summary
from llamaplan.machine.detection.detect import this_cpu_name
from llamaplan.planning import build_warnings
from llamaplan.store import Store
from llamaplan.workflows.support.arguments import (
    EngineLike,
    ModelLike,
    as_model,
    check_machine,
    given_build,
)
from llamaplan.workflows.support.loadable import check_loadable, check_readable, is_loadable
from llamaplan.workflows.support.predictors import predictor_on

_log = logging.getLogger(__name__)


def installed_build() -> Build | None:
    folder = default_folder()
    return probe_build(folder) if folder else None


def engine_of_family(family: Family | None, machine: Machine | None) -> EngineLike:
    """For a command whose flags tell its family: the installed build, if that is one."""
    installed = installed_build() if family and (machine is None or machine.is_local) else None
    return installed if installed and installed.family == family else family


def this_machine(engine: EngineLike = None) -> Machine:
    """This machine, with its GPUs as the engine lists them."""
    build = given_build(engine) or installed_build()
    if build is None or build.folder is None:
        return detect_machine(None)
    listing = list_devices(build)
    return detect_machine(listing.devices, why_unseen=why_unseen(build, listing))


def built_for_any_cpu(build: Build) -> Build:
    """For another machine: how a local engine was compiled says nothing of the one there."""
    return replace(build, cpu_features=None) if build.folder else build


def on_changed_machine(setup: Setup, machine: Machine) -> Setup:
    """The engine stays, or a comparison would be of two engines."""
    is_other_cpu = machine.cpu.name != setup.machine.cpu.name
    build = built_for_any_cpu(setup.build) if is_other_cpu else setup.build
    return replace(setup, machine=machine, build=build)


def imported_builds(machine: Machine, family: Family | None) -> list[Build]:
    """Those with stored runs that are only described, the most recently measured first."""
    builds = Store().measured_builds(machine)
    return [build for build in builds if build.folder is None and family in (None, build.family)]


def setup_for_predicting(model: ModelLike, machine: Machine | None, engine: EngineLike) -> Setup:
    """Nothing will be run, so the machine and the engine may be only described."""
    check_machine(machine)
    loaded, build = as_model(model), given_build(engine)
    is_chosen = build is not None
    if build is None and (machine is None or machine.is_local):
        build = installed_build()
    is_whole, machine = machine is None, machine or this_machine(build)
    needed = family_needed(loaded)
    if not is_chosen and needed and not (build and build.family == needed):
        build = newest_build(needed)
    if build is None or build == newest_build(build.family):
        # With no version named, the one that calibrates this machine is the likeliest.
        family = build.family if build else needed
        builds = (b for b in imported_builds(machine, family) if predictor_on(machine, b).runs)
        build = next(builds, build or Build())
    passed_over = None
    if not is_chosen and not needed and not is_loadable(loaded, build):
        passed_over, build = build, Build()
    if not machine.is_local and build.folder and machine.cpu.name != this_cpu_name():
        build = built_for_any_cpu(build)
    check_readable(loaded, build)
    _log.info("%s on %s, with %s", loaded.label, summary(machine), build.label)
    is_narrowed = not is_whole and _is_narrowed(machine, build)
    return Setup(loaded, machine, build, is_narrowed=is_narrowed, passed_over=passed_over)


def runnable_build(
    engine: EngineLike, *, install: bool = True, progress: Progress = silent
) -> Build:
    build = given_build(engine) or installed_build()
    if build is None:
        if not install:
            raise EngineError(
                "No llama-server is on PATH, and --no-install forbids fetching one. "
                "Run `llamaplan engine install`, or give --engine the folder of your build."
            )
        build = probe_build(install_from_conda(progress))
        newer = "llama.cpp's own release may be newer and faster: `llamaplan engine install`."
        cautions = [*map(str, build_warnings(build))] or [newer]
        for text in (f"Installed conda-forge's {build.label}.", *cautions):
            progress(Update(text, lasting=True))
    if build.folder is None:
        raise InputError(
            f"This command runs the engine, and '{build.label}' only names one. "
            "Give --engine the folder of its binaries."
        )
    return build


def setup_for_running(
    model: ModelLike,
    machine: Machine | None,
    engine: EngineLike,
    *,
    install: bool = True,
    progress: Progress = silent,
) -> Setup:
    check_can_run_on(machine)
    loaded = as_model(model)
    build = runnable_build(engine, install=install, progress=progress)
    check_loadable(loaded, build)
    if machine is None:
        return Setup(loaded, this_machine(build), build)
    return Setup(loaded, machine, build, is_narrowed=_is_narrowed(machine, build))


def check_can_run_on(machine: Machine | None) -> None:
    check_machine(machine)
    if machine is not None and not machine.is_local:
        refuse_described()


def refuse_described() -> NoReturn:
    raise InputError(
        "This command measures the machine that it runs on, so it cannot take a described "
        "one. Drop --cpu, --ram, --gpu and --machine; --cores, --rpc and --gpu none may stay."
    )


def _is_narrowed(machine: Machine, build: Build) -> bool:
    if not machine.is_local:
        return False
    whole = this_machine(build)
    return machine.cpu.cores < whole.cpu.cores or (bool(whole.gpus) and not machine.has_local_gpus)
