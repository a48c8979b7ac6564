"""Plans of the catalogue's files, all on one machine and for one workload."""

from collections.abc import Callable
from dataclasses import replace

from llamaplan.calibration.local import Predictor
from llamaplan.cost import Setup
from llamaplan.dialects import parse_flags
from llamaplan.dialects.signs import unreadable_types
from llamaplan.domain import (
    Build,
    Choice,
    DoesNotFitError,
    Machine,
    Model,
    Prediction,
    Role,
    Workload,
)
from llamaplan.model import download_command
from llamaplan.model.catalogue.models import load_from_catalogue
from llamaplan.planning import PlanTask, plan_with_levers
from llamaplan.planning.merit import TurnSpeed
from llamaplan.planning.sketch import Sketch, sketch_of
from llamaplan.recommending.files import PublishedFile
from llamaplan.workflows.support.plan_tasks import task_for, usual_context
from llamaplan.workflows.support.plans import plan_prediction

SetupFor = Callable[[Model], tuple[Setup, Predictor]]


class FilePlans:
    def __init__(
        self, machine: Machine, build: Build, workload: Workload, setup_for: SetupFor
    ) -> None:
        """`build` is the engine at hand. A model that is too new for it gets a later one."""
        self.machine, self.build, self.workload = machine, build, workload
        self.context = workload.context or usual_context(workload)
        self.request = workload.within(self.context)
        self._setup_for = setup_for

    def can_read(self, file: PublishedFile) -> bool:
        return not unreadable_types(_model(file), self.build.family)

    def sketched(self, file: PublishedFile) -> Sketch | None:
        return sketch_of(self._task(file)[0])

    def planned(self, file: PublishedFile) -> Prediction | None:
        task, predictor = self._task(file)
        try:
            return plan_prediction(plan_with_levers(task), predictor)
        except DoesNotFitError:
            return None

    def _task(self, file: PublishedFile) -> tuple[PlanTask, Predictor]:
        setup, predictor = self._setup_for(_model(file))
        workload = replace(self.workload, context=self.context)
        return task_for(setup, predictor, parse_flags([]), workload, "request"), predictor


def choice_of(
    file: PublishedFile, plan: Prediction, usable: TurnSpeed, roles: tuple[Role, ...] = ()
) -> Choice:
    planned = load_from_catalogue(*plan.model.label.split(":", 1))
    return Choice(
        model=file.name,
        quant=file.quant,
        parameters=file.weights.total,
        quality=file.quality,
        plan=plan,
        is_usable=TurnSpeed.of(plan).meets(usable),
        download_command=tuple(download_command(planned) or ()),
        roles=roles,
    )


def _model(file: PublishedFile) -> Model:
    return load_from_catalogue(file.name, file.quant)
