"""Models, quants, machines and upgrades side by side, each planned anew."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from llamaplan.basics.arguments import one_or_many
from llamaplan.basics.progress import Progress, Update, silent
from llamaplan.cost import Setup
from llamaplan.domain import (
    CodedWarning,
    Comparison,
    ComparisonRow,
    DoesNotFitError,
    Goal,
    InputError,
    Machine,
    Model,
    ModelInfo,
    Warn,
)
from llamaplan.machine import change_machine
from llamaplan.machine.identity import summary_with_links
from llamaplan.model import download_command, list_quants, with_quant
from llamaplan.planning.advice import machine_warnings
from llamaplan.planning.findings import findings
from llamaplan.workflows.recommend import what_fits
from llamaplan.workflows.support.arguments import (
    EngineLike,
    ModelLike,
    WorkloadLike,
    as_model,
    check_machine,
)
from llamaplan.workflows.support.given_flags import FlagsLike, read_flags, with_companions
from llamaplan.workflows.support.plan_tasks import task_for
from llamaplan.workflows.support.plans import loadable_plan, plan_prediction
from llamaplan.workflows.support.predictors import predictor_for, what_if_predictor
from llamaplan.workflows.support.setups import (
    on_changed_machine,
    setup_for_predicting,
    this_machine,
)

# A row's warnings that put its figures in doubt, and so are shown beside the table.
_SHOWN = (Warn.CACHE_ESTIMATED, Warn.DAMAGED_RUNS, Warn.FLAG_MISSPELT, Warn.FLAGS_NOT_MODELLED)
_SHOWN_CODES = {warning.code for warning in _SHOWN}


def compare(
    models: ModelLike | Sequence[ModelLike],
    flags: FlagsLike = (),
    *,
    quants: Sequence[str] = (),
    changes: Sequence[str] = (),
    machine: Machine | None = None,
    engine: EngineLike = None,
    workload: WorkloadLike = None,
    goal: Goal = "request",
    progress: Progress = silent,
    machines: Mapping[str, Machine] | None = None,
) -> Comparison:
    """A row for each model in each quant (or "all"), on the machine and on each change to it,
    such as "gpu=2x RTX 3090" or "ram=DDR5-6000". `machines` compares several, by their names."""
    if machines and machine:
        raise InputError("Both `machine` and `machines` were given. Give one of them.")
    check_machine(machine)
    if machines and not isinstance(machines, Mapping):
        raise InputError("`machines` maps a name to each Machine, as in {'old': a, 'new': b}.")
    machines = machines or {"": machine or this_machine(engine)}
    names, changes = in_quants(models, quants), one_or_many(changes or ())
    variants = {name: _variants(each, changes) for name, each in machines.items()}
    rows, warnings = [], list[CodedWarning]()
    for index, name in enumerate(names):
        progress(Update("Planning each row", index / len(names)))
        model = as_model(name)
        for machine_name, own in variants.items():
            try:
                setup = setup_for_predicting(model, own[""], engine)
            except InputError as error:  # one engine cannot read every quant of a repo
                if len(names) == 1 or not (model.ik_only_types or model.mainline_only_types):
                    raise
                found = [ComparisonRow(ModelInfo.of(model), "", None, str(error))]
            else:
                found = [
                    _row(setup, *variant, flags, workload, goal, warnings)
                    for variant in own.items()
                ]
            rows += [
                replace(row, machine=machine_name, hardware=_hardware(own[row.change], own[""]))
                for row in found
            ]
    all_machines = [each for own in variants.values() for each in own.values()]
    warnings += [warning for each in all_machines for warning in machine_warnings(each)]
    warnings += [w for row in rows if row.plan for w in row.plan.warnings if w.code in _SHOWN_CODES]
    said = list(findings(rows, goal))
    if not machines.keys() - {""} and not any(row.plan for row in rows):
        said.append(what_fits(machines[""], engine, workload))
    return Comparison(tuple(rows), goal, tuple(said), warnings=tuple(dict.fromkeys(warnings)))


def _variants(machine: Machine, changes: Sequence[str]) -> dict[str, Machine]:
    check_machine(machine)
    return {"": machine} | {change: change_machine(machine, change) for change in changes}


def _hardware(machine: Machine, unchanged: Machine) -> str:
    """With what a change has taken for granted."""
    notes = [note for note in machine.notes if note not in unchanged.notes]
    return " ".join([f"{summary_with_links(machine)}.", *notes])


def in_quants(models: ModelLike | Sequence[ModelLike], quants: Sequence[str]) -> list[ModelLike]:
    names, quants = one_or_many(models), one_or_many(quants or ())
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
    workload: WorkloadLike,
    goal: Goal,
    warnings: list[CodedWarning],
) -> ComparisonRow:
    """Those about the flags are added to `warnings`."""
    changed = on_changed_machine(setup, machine)
    predictor = what_if_predictor(setup, changed) if change else predictor_for(setup)
    setup, given = with_companions(changed, read_flags(flags, changed.build))
    warnings += given.warnings
    info, download = ModelInfo.of(setup.model), tuple(download_command(setup.model) or ())
    try:
        found = loadable_plan(task_for(setup, predictor, given.flags, workload, goal))
    except DoesNotFitError as error:
        return ComparisonRow(info, change, None, str(error), download)
    download = tuple(download_command(found.layout.setup.model) or ())  # it may be the MTP release
    return ComparisonRow(info, change, plan_prediction(found, predictor), "", download)
