"""What the verbs take in place of a model, an engine or a workload."""

from pathlib import Path

from llamaplan.dialects import named_build
from llamaplan.domain import Build, InputError, Machine, Model, Workload, WorkloadKind
from llamaplan.engine import engine_folder, probe_build
from llamaplan.model import load_model

ModelLike = Model | str | Path
EngineLike = Build | str | Path | None
WorkloadLike = Workload | WorkloadKind | None


def as_model(model: ModelLike) -> Model:
    return model if isinstance(model, Model) else load_model(model)


def as_workload(workload: WorkloadLike) -> Workload:
    """A preset's name stands for the preset."""
    return workload if isinstance(workload, Workload) else Workload(workload or Workload().kind)


def check_machine(machine: object) -> None:
    if machine is not None and not isinstance(machine, Machine):
        raise InputError(
            f"{machine!r:.80} is not a Machine. Make one with describe_machine or load_machine."
        )


def given_build(engine: EngineLike) -> Build | None:
    """A name, a folder or a Build; None stays None."""
    if engine is None or isinstance(engine, Build):
        return engine
    named = named_build(engine) if isinstance(engine, str) else None
    return named or probe_build(engine_folder(engine))
