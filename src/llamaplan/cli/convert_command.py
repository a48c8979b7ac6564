from typing import Annotated

from cyclopts import Parameter

from llamaplan.cli import options
from llamaplan.cli.output import print_result
from llamaplan.report.terminal.prediction_view import prediction_view
from llamaplan.workflows.convert import convert as convert_command
from llamaplan.workflows.results import kept


def convert(
    model: Annotated[str | None, Parameter(help="As for plan. The command may name it.")] = None,
    /,
    *,
    command: Annotated[str, Parameter(help="The command, as pasted.", allow_leading_hyphen=True)],
    to: Annotated[str, Parameter(help="The engine to write it for: a name or a folder.")],
    engine: Annotated[
        str | None, Parameter(help="The engine that it is for now, if its flags do not tell.")
    ] = None,
    as_json: options.AsJson = False,
    workload: options.WorkloadOptions = options.USUAL_WORKLOAD,
    machine: options.MachineOptions = options.THIS_MACHINE,
) -> None:
    """Rewrite a command for another engine or version, keeping its placement.

    For example:

        llamaplan convert model.gguf --command "$(cat run.sh)" --to ik_llama.cpp
        llamaplan convert model.gguf --command "--no-mmap -ngl 99" --to llama.cpp
    """
    result = convert_command(
        model,
        command,
        to=to,
        source=engine,
        workload=workload.stated(),
        machine=machine.described(engine),
    )
    print_result(kept(result), prediction_view, as_json=as_json)
