from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from llamaplan.cli import options
from llamaplan.cli.output import print_answer
from llamaplan.report.json.diagnosis import diagnosis_json
from llamaplan.report.terminal.diagnosis_view import diagnosis_view
from llamaplan.workflows.doctor import doctor as diagnose
from llamaplan.workflows.results import kept


def doctor(
    files: Annotated[
        list[Path] | None, Parameter(name="FILE", help="A launcher, a server's log or a post.")
    ] = None,
    /,
    *,
    command: options.CommandText = None,
    url: Annotated[str | None, Parameter(help="The address of a running server.")] = None,
    model: Annotated[
        str | None, Parameter(help="As for plan, where the command's cannot be found.")
    ] = None,
    entry: options.LauncherEntry = None,
    test: Annotated[
        bool, Parameter(help="Send the running server one short request.", show_default=False)
    ] = False,
    seen_tg: Annotated[
        options.TokensASecond, Parameter(help="The generation speed that you see.")
    ] = None,
    seen_pp: Annotated[
        options.TokensASecond, Parameter(help="The prompt speed that you see.")
    ] = None,
    engine: options.EngineName = None,
    as_json: options.AsJson = False,
    workload: options.WorkloadOptions = options.USUAL_WORKLOAD,
    machine: options.MachineOptions = options.THIS_MACHINE,
) -> None:
    """Say why a setup is slow, and print a better command.

    With nothing given, it examines the llama-server that runs on this machine.
    For example:

        llamaplan doctor --test
        llamaplan doctor start.bat server.log
        llamaplan doctor config.yaml --entry coder --seen-tg 9
    """
    result = diagnose(
        files or (),
        command=command,
        url=url,
        model=model,
        entry=entry,
        test=test,
        seen_pp=seen_pp,
        seen_tg=seen_tg,
        machine=machine.described(engine),
        engine=engine,
        workload=workload.stated(),
    )
    result = replace(result, best=result.best and kept(result.best))
    print_answer(result, diagnosis_view, diagnosis_json, as_json=as_json)
