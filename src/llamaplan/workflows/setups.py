"""From what the user named to a model, a machine and a build."""

from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from llamaplan.basics.progress import Progress, Update, silent
from llamaplan.basics.sizes import MIB
from llamaplan.cost import Setup
from llamaplan.domain import Build, EngineError, InputError, Machine, Model, Settings
from llamaplan.engine import (
    default_folder,
    engine_folder,
    install_engine,
    list_devices,
    probe_build,
)
from llamaplan.engine.locate import has_gpu_backend
from llamaplan.flags import named_build
from llamaplan.machine import detect_machine
from llamaplan.model import load_model
from llamaplan.planning import build_warnings
from llamaplan.store import Store

ModelLike = Model | str | Path
EngineLike = Build | str | Path | None
_IK = Build("ik_llama.cpp", "ik")


def as_model(model: ModelLike) -> Model:
    return model if isinstance(model, Model) else load_model(model)


def given_build(engine: EngineLike) -> Build | None:
    """A name, a folder or a Build; None stays None."""
    if engine is None or isinstance(engine, Build):
        return engine
    named = named_build(engine) if isinstance(engine, str) else None
    return named or probe_build(engine_folder(engine))


def installed_build() -> Build | None:
    folder = default_folder()
    return probe_build(folder) if folder else None


def this_machine(engine: EngineLike = None) -> Machine:
    """This machine, with its GPUs as the engine lists them."""
    build = given_build(engine) or installed_build()
    if build is None or build.folder is None:
        return detect_machine(None)
    listed = list_devices(build)
    return detect_machine([] if listed is None and not has_gpu_backend(build) else listed)


def setup_for_predicting(model: ModelLike, machine: Machine | None, engine: EngineLike) -> Setup:
    """Nothing will be run, so the machine and the engine may be only described."""
    loaded, build = as_model(model), given_build(engine)
    is_chosen = build is not None
    if build is None and (machine is None or machine.is_local):
        build = installed_build()
    is_whole, machine = machine is None, machine or this_machine(build)
    if not is_chosen and loaded.ik_only_types and not (build and build.is_ik):
        build = _IK
    if build is None or build == Build(build.family, build.dialect):
        # With no version named, the one that was measured on this machine is the likeliest.
        measured = (
            b for b in Store().measured_builds(machine) if not build or b.family == build.family
        )
        usable = (b for b in measured if b.folder is None and (b.is_ik or not loaded.ik_only_types))
        build = next(usable, build or Build())
    check_readable(loaded, build)
    return Setup(loaded, machine, build, is_narrowed=not is_whole and _is_narrowed(machine, build))


def runnable_build(
    engine: EngineLike, *, install: bool = True, progress: Progress = silent
) -> Build:
    build = given_build(engine) or installed_build()
    if build is None:
        if not install:
            raise EngineError(
                "No llama-server is on PATH, and --no-install forbids fetching one. "
                "Give --engine the folder of your build, or drop --no-install."
            )
        build = probe_build(install_engine(progress))
        for text in (f"Installed conda-forge's {build.label}.", *build_warnings(build)):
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
    if machine is not None and not machine.is_local:
        refuse_described()
    loaded = as_model(model)
    build = runnable_build(engine, install=install, progress=progress)
    check_readable(loaded, build)
    if machine is None:
        return Setup(loaded, this_machine(build), build)
    return Setup(loaded, machine, build, is_narrowed=_is_narrowed(machine, build))


def refuse_described() -> NoReturn:
    raise InputError(
        "This command measures the machine that it runs on, so it cannot take a described "
        "one. Drop --cpu, --ram, --gpu and --machine; --cores, --rpc and --gpu none may stay."
    )


def check_readable(model: Model, build: Build) -> None:
    foreign = model.mainline_only_types if build.is_ik else model.ik_only_types
    if foreign:
        other = "llama.cpp" if build.is_ik else "ik_llama.cpp"
        raise InputError(
            f"{model.label} holds tensor types that only {other} reads ({', '.join(foreign)}), "
            f"so {build.family} cannot load it. Give --engine {other} or the folder of such a "
            "build, or choose another quant."
        )


def _is_narrowed(machine: Machine, build: Build) -> bool:
    if not machine.is_local:
        return False
    whole = this_machine(build)
    has_gpus = any(not gpu.address for gpu in machine.gpus)
    return machine.cpu.cores < whole.cpu.cores or (bool(whole.gpus) and not has_gpus)


def with_companions(setup: Setup, settings: Settings) -> tuple[Setup, list[str]]:
    """With the sizes of the --mmproj and draft files, and a warning for each that is not here."""
    warnings = []
    if settings.mmproj:
        try:
            setup = replace(
                setup, projector_mib=Path(settings.mmproj).expanduser().stat().st_size / MIB
            )
        except (OSError, ValueError, RuntimeError):
            setup = replace(setup, projector_mib=900.0)
            warnings.append(f"The projector {settings.mmproj} is not here; 900 MiB is assumed.")
    if settings.draft_model:
        try:
            setup = replace(setup, draft=load_model(Path(settings.draft_model)))
        except InputError as error:
            warnings.append(f"The draft model's memory is not counted. {error}")
    return setup, warnings
