"""The best models and quants for a machine."""

from dataclasses import replace
from math import isfinite
from typing import get_args

from llamaplan.basics.progress import Progress, Update, silent
from llamaplan.basics.sizes import short_tokens
from llamaplan.calibration.local import Predictor
from llamaplan.cost import Setup
from llamaplan.domain import (
    Build,
    Choice,
    DoesNotFitError,
    InputError,
    Machine,
    Model,
    Recommendation,
    Role,
    Task,
    Warn,
    Workload,
)
from llamaplan.domain.workload import usual_kind
from llamaplan.model.catalogue.entries import user_faults
from llamaplan.model.quality import SOUND_BITS, board_for
from llamaplan.planning.advice import machine_warnings
from llamaplan.planning.merit import ANY_SPEED, USABLE_TG_TPS, TurnSpeed, usable_speed
from llamaplan.recommending.files import PublishedFile, published_files
from llamaplan.recommending.finder import Finder
from llamaplan.recommending.shortlist import best_quant, by_speed, first_choice, shortlist
from llamaplan.workflows.support.arguments import (
    EngineLike,
    WorkloadLike,
    as_workload,
    check_machine,
    given_build,
)
from llamaplan.workflows.support.file_plans import FilePlans, choice_of
from llamaplan.workflows.support.predictors import predictor_for
from llamaplan.workflows.support.setups import installed_build, setup_for_predicting, this_machine

RUNNING_TG_TPS = 2.0  # of the largest model, unless a speed is asked for


def recommend(
    *,
    task: Task | None = None,
    min_tg: float | None = None,
    every_model: bool = False,
    machine: Machine | None = None,
    engine: EngineLike = None,
    workload: WorkloadLike = None,
    progress: Progress = silent,
) -> Recommendation:
    """A short list: the most capable model at a usable speed, the fastest good one, the largest
    unrated one and the largest that runs. `every_model` adds each other one in its best quant.

    `task` chooses the rating, and "chat" also the workload, unless one is given. No choice
    generates fewer than `min_tg` tokens a second. Raises DoesNotFitError when there is none.
    """
    advisor = Advisor(
        _plans_on(machine, engine, as_workload(workload or usual_kind(task))), task, min_tg
    )
    found = advisor.recommendation()
    if not every_model:
        return found
    listed = {choice.model for choice in found.choices}
    names, others = [name for name in advisor.names if name not in listed], []
    for index, name in enumerate(names):
        progress(Update("Planning each model", index / len(names)))
        others += [choice] if (choice := advisor.best_of(name)) else []
    others.sort(key=lambda choice: (-(choice.quality.score or 0), -choice.parameters))
    return replace(found, choices=(*found.choices, *others), unrated=())


def what_fits(machine: Machine | None, engine: EngineLike, workload: WorkloadLike) -> str:
    """A sentence for whoever asked for a model that does not."""
    advisor = Advisor(_plans_on(machine, engine, as_workload(workload)))
    first = first_choice(advisor.finder, advisor.files, advisor.usable)
    if first is None:
        return "`llamaplan recommend` lists the models that do fit."
    return (
        f"The most capable model at a usable speed here is {first.name}:{first.quant}; "
        "`llamaplan recommend` lists others."
    )


def _plans_on(machine: Machine | None, engine: EngineLike, workload: Workload) -> FilePlans:
    check_machine(machine)
    chosen = given_build(engine)
    here = installed_build() if not chosen and (machine is None or machine.is_local) else None
    machine = machine or this_machine(chosen or here)

    def setup_for(model: Model) -> tuple[Setup, Predictor]:
        setup = setup_for_predicting(model, machine, chosen)
        return setup, predictor_for(setup)

    return FilePlans(machine, chosen or here or Build(), workload, setup_for)


class Advisor:
    """It keeps what it has planned, so each further answer costs less."""

    def __init__(
        self, plans: FilePlans, task: Task | None = None, min_tg: float | None = None
    ) -> None:
        if task is not None and task not in get_args(Task):
            raise InputError(f"{task!r:.40} is not a task. Choose {' or '.join(get_args(Task))}.")
        if min_tg is not None and not (
            isinstance(min_tg, int | float) and isfinite(min_tg) and min_tg >= 0
        ):
            raise InputError(f"{min_tg!r:.40} is no speed. Give --min-tg in tokens a second.")
        self.plans, self.task, self.min_tg = plans, task, min_tg
        self.finder, self.board = Finder(plans), board_for(task)
        self.usable = usable_speed(plans.request, USABLE_TG_TPS if min_tg is None else min_tg)
        # The least speed that is listed at all.
        self.floor = ANY_SPEED._replace(tg_tps=min_tg or 0)
        self.files = [
            file
            for file in published_files(self.board)
            if file.context_length >= plans.context and file.may_fit(plans.machine)
        ]

    @property
    def names(self) -> list[str]:
        """Of the models that may fit, the best rated first."""
        ranked = sorted(self.files, key=lambda file: (-file.grade, -file.weights.total))
        return list(dict.fromkeys(file.name for file in ranked))

    def best_of(self, name: str) -> Choice | None:
        own = [file for file in self.files if file.name == name]
        found = best_quant(self.finder, own, self.usable, self.floor)
        return self._choice(found) if found else None

    def recommendation(self) -> Recommendation:
        running = ANY_SPEED._replace(tg_tps=RUNNING_TG_TPS) if self.min_tg is None else self.floor
        found = shortlist(self.finder, self.files, self.usable, running)
        found = found or {"fastest": self._fastest()}
        choices = tuple(
            self._choice(file, tuple(role for role in found if found[role] is file))
            for file in dict.fromkeys(found.values())
        )
        machine = self.plans.machine
        warnings = [*machine_warnings(machine)]
        warnings += [Warn.ENTRY_LEFT_OUT(error=error) for error in user_faults()]
        if not any(choice.is_usable for choice in choices):
            warnings.append(Warn.NOTHING_USABLE(tps=self.usable.tg_tps))
        listed = {choice.model for choice in choices}
        unrated = dict.fromkeys(
            file.name
            for file in sorted(self.files, key=lambda file: -file.weights.total)
            if file.quality.rating is None and file.bits >= SOUND_BITS and file.name not in listed
        )
        return Recommendation(
            choices, machine, self.task, self.usable.tg_tps, tuple(unrated), tuple(warnings)
        )

    def _fastest(self) -> PublishedFile:
        """Where the list would be empty."""
        fastest = self.finder.best(self.files, by_speed, ANY_SPEED)
        if fastest is None:
            raise DoesNotFitError(
                f"No model in the catalogue fits at a context of {short_tokens(self.plans.context)}"
                ". Lower --ctx or --users."
            )
        speed = TurnSpeed.of(self._choice(fastest).plan)
        if not speed.meets(self.floor):
            raise DoesNotFitError(
                f"No model is predicted to generate {self.min_tg:g} t/s here. The shortest turn is "
                f"that of {fastest.name}:{fastest.quant}, at {speed.tg_tps:.1f} t/s. "
                "Lower --min-tg."
            )
        return fastest

    def _choice(self, file: PublishedFile, roles: tuple[Role, ...] = ()) -> Choice:
        plan = self.finder.plans[file]
        assert plan is not None
        return choice_of(file, plan, self.usable, roles)
