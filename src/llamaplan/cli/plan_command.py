from typing import Annotated

from cyclopts import Parameter

from llamaplan.cli import options
from llamaplan.cli.output import print_result
from llamaplan.domain import DoesNotFitError
from llamaplan.planning.task import DEFAULT_MARGIN_MIB
from llamaplan.report.terminal.prediction_view import prediction_view
from llamaplan.workflows.plan import plan as find_plan
from llamaplan.workflows.recommend import what_fits
from llamaplan.workflows.results import kept


def plan(
    model: options.ModelName,
    /,
    *,
    goal: options.GoalName = "request",
    lowest_kv: options.LowestKv = "q8_0",
    margin: options.Margin = DEFAULT_MARGIN_MIB,
    simple: Annotated[
        bool,
        Parameter(
            help="Only --n-cpu-moe and plain numbers, as LM Studio takes.", show_default=False
        ),
    ] = False,
    engine: options.EngineName = None,
    as_json: options.AsJson = False,
    workload: options.WorkloadOptions = options.USUAL_WORKLOAD,
    machine: options.MachineOptions = options.THIS_MACHINE,
    flags: options.EngineFlags = (),
) -> None:
    """Find the best settings by prediction, and print the command.

    Flags after `--` are held fixed.
    For example:

        llamaplan plan gpt-oss-120b:MXFP4 --ctx 64k
        llamaplan plan glm-4.5-air:Q4_K_M --gpu "RTX 4090" --ram "96GB DDR5"
        llamaplan plan model.gguf --goal tg -- --jinja --port 8080
    """
    described, work = machine.described(engine), workload.stated()
    try:
        result = find_plan(
            model,
            flags,
            workload=work,
            machine=described,
            engine=engine,
            goal=goal,
            lowest_kv=lowest_kv,
            margin_mib=margin,
            simple=simple,
        )
    except DoesNotFitError as error:
        raise DoesNotFitError(f"{error} {what_fits(described, engine, work)}") from None
    print_result(kept(result), prediction_view, as_json=as_json)
