from dataclasses import replace
from functools import partial
from typing import Annotated

from cyclopts import Parameter

from llamaplan.cli import options
from llamaplan.cli.output import print_answer, progress_on_stderr
from llamaplan.domain import Task
from llamaplan.domain.workload import usual_kind
from llamaplan.machine.detection.other_systems import windows_shell
from llamaplan.report.json.recommendation import recommendation_json
from llamaplan.report.terminal.recommendation_view import recommendation_view
from llamaplan.workflows.recommend import recommend as find_models


def recommend(
    *,
    task: Annotated[
        Task | None, Parameter(help="Rate models for it. chat also takes the chat workload.")
    ] = None,
    min_tg: Annotated[
        options.TokensASecond, Parameter(help="The least tokens a second to generate. Default: 10.")
    ] = None,
    every_model: Annotated[
        bool, Parameter(name="--all", help="Add every model that fits.", show_default=False)
    ] = False,
    engine: options.EngineName = None,
    as_json: options.AsJson = False,
    workload: options.WorkloadOptions = options.USUAL_WORKLOAD,
    machine: options.MachineOptions = options.THIS_MACHINE,
) -> None:
    """List the best models and quants for a machine.

    For example:

        llamaplan recommend
        llamaplan recommend --task coding --min-tg 30 --ctx 64k
        llamaplan recommend --gpu "RTX 5070 Ti" --ram "64GB DDR5-6000"
    """
    if task:
        workload = replace(workload, workload=workload.workload or usual_kind(task))
    with progress_on_stderr() as progress:
        result = find_models(
            task=task,
            min_tg=min_tg,
            every_model=every_model,
            machine=machine.described(engine),
            engine=engine,
            workload=workload.stated(),
            progress=progress,
        )
    words = [
        *options.typed(machine),
        *options.typed(workload),
        *(("--engine", engine) if engine else ()),
    ]
    view = partial(recommendation_view, options=words, shell=windows_shell() or "sh")
    print_answer(result, view, recommendation_json, as_json=as_json)
