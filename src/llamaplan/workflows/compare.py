"""Models, quants and upgrades side by side, each planned anew."""

from collections.abc import Sequence
from dataclasses import replace

from llamaplan.basics.progress import Progress, Update, silent
from llamaplan.cost import Setup
from llamaplan.domain import (
    Comparison,
    ComparisonRow,
    DoesNotFitError,
    Goal,
    InputError,
    Machine,
    Model,
    ModelInfo,
    Workload,
)
from llamaplan.machine import change_machine
from llamaplan.model import download_command, list_quants, with_quant
from llamaplan.planning import Space, best_plan
from llamaplan.planning.findings import findings
from llamaplan.workflows.briefs import brief_for
from llamaplan.workflows.given_flags import FlagsLike, read_flags
from llamaplan.workflows.plan import told
from llamaplan.workflows.predictors import predictor_for
from llamaplan.workflows.setups import (
    EngineLike,
    ModelLike,
    as_model,
    setup_for_predicting,
    this_machine,
    with_companions,
)


def compare(
    models: ModelLike | Sequence[ModelLike],
    flags: FlagsLike = (),
    *,
    quants: Sequence[str] = (),
    changes: Sequence[str] = (),
    machine: Machine | None = None,
    engine: EngineLike = None,
    workload: Workload | None = None,
    goal: Goal = "request",
    progress: Progress = silent,
) -> Comparison:
    """A row for each model in each quant (or "all"), on the machine and on each change to it,
    such as "gpu=2x RTX 3090" or "ram=DDR5-6000"."""
    machine = machine or this_machine(engine)
    machines = {"": machine} | {change: change_machine(machine, change) for change in changes}
    names = in_quants(models, quants)
    rows = []
    for index, name in enumerate(names):
        progress(Update("Planning each row", index / len(names)))
        model = as_model(name)
        try:
            setup = setup_for_predicting(model, machine, engine)
        except InputError as error:  # one engine cannot read every quant of a repo
            if len(names) == 1 or not (model.ik_only_types or model.mainline_only_types):
                raise
            rows.append(ComparisonRow(ModelInfo.of(model), "", None, str(error)))
            continue
        rows += [
            _row(setup, change, changed, flags, workload, goal)
            for change, changed in machines.items()
        ]
    return Comparison(tuple(rows), goal, tuple(findings(rows, goal)))


def in_quants(models: ModelLike | Sequence[ModelLike], quants: Sequence[str]) -> list[ModelLike]:
    names = (
        list(models) if isinstance(models, Sequence) and not isinstance(models, str) else [models]
    )
    if not names:
        raise InputError("No model was given. Name one, such as qwen3-30b-a3b:Q4_K_M.")
    if not quants:
        return names
    specs = [name.spec if isinstance(name, Model) else str(name) for name in names]
    wants_all = [quant.lower() for quant in quants] == ["all"]
    return [
        with_quant(s, quant) for s in specs for quant in (list_quants(s) if wants_all else quants)
    ]


def _row(
    setup: Setup,
    change: str,
    machine: Machine,
    flags: FlagsLike,
    workload: Workload | None,
    goal: Goal,
) -> ComparisonRow:
    # A changed machine keeps this one's calibration, or the change would be lost in the difference.
    predictor = predictor_for(setup)
    if change:
        predictor = replace(predictor, curves={}, measured_tests=frozenset())
    given = read_flags(flags, setup.build)
    setup, _ = with_companions(replace(setup, machine=machine), given.flags.settings)
    info, download = ModelInfo.of(setup.model), tuple(download_command(setup.model) or ())
    try:
        found = best_plan(Space(brief_for(setup, predictor, given.flags, workload, goal)))
    except DoesNotFitError as error:
        return ComparisonRow(info, change, None, str(error), download)
    return ComparisonRow(info, change, told(found, predictor), "", download)
