from typing import Annotated

from cyclopts import Parameter

from llamaplan.cli import options
from llamaplan.cli.output import print_result, progress_on_stderr
from llamaplan.report.terminal.comparison_view import comparison_view
from llamaplan.workflows.compare import compare as compare_plans
from llamaplan.workflows.results import kept


def compare(
    *models: options.ModelName,
    quants: options.Quants = None,
    changes: Annotated[
        list[str] | None,
        Parameter(
            name="--try",
            help="A change: gpu=, gpu+=, ram=, cpu=, cores=, pcie=, disk=, os=, rpc=. Repeatable.",
        ),
    ] = None,
    goal: options.GoalName = "request",
    engine: options.EngineName = None,
    as_json: options.AsJson = False,
    workload: options.WorkloadOptions = options.USUAL_WORKLOAD,
    machine: options.MachineOptions = options.THIS_MACHINE,
    flags: options.EngineFlags = (),
) -> None:
    """Compare models, quants, machines and upgrades, each planned anew.

    For example:

        llamaplan compare glm-4.5-air --quants all
        llamaplan compare gpt-oss-120b --try "gpu=2x RTX 3090" --try ram=DDR5-6000
        llamaplan compare gpt-oss-120b --machine this --machine studio.toml
    """
    machines = machine.each_described(engine)
    with progress_on_stderr() as progress:
        result = compare_plans(
            models,
            flags,
            quants=options.listed(quants),
            changes=changes or (),
            workload=workload.stated(),
            machine=None if machines else machine.described(engine),
            machines=machines,
            engine=engine,
            goal=goal,
            progress=progress,
        )
    print_result(kept(result), comparison_view, as_json=as_json)
