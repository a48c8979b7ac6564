from typing import Annotated

from cyclopts import Parameter

from llamaplan.basics.sizes import parse_seconds
from llamaplan.cli import options
from llamaplan.cli.output import print_answer, progress_on_stderr
from llamaplan.report.json.others import calibration_json
from llamaplan.report.terminal.machine_view import calibration_view
from llamaplan.workflows.calibrate import calibrate as run_calibration


def calibrate(
    *,
    budget: Annotated[str, Parameter(help="The time to spend, such as 90s or 5m.")] = "2m",
    engine: options.EngineFolder = None,
    no_install: options.NoInstall = False,
    as_json: options.AsJson = False,
    machine: options.MachineOptions = options.THIS_MACHINE,
) -> None:
    """Measure this machine, so that later predictions are its own.

    For example:

        llamaplan calibrate
        llamaplan calibrate --engine ~/llama.cpp/build/bin --budget 5m
    """
    with progress_on_stderr() as progress:
        result = run_calibration(
            budget_s=parse_seconds(budget),
            machine=machine.to_run_on(engine, install=not no_install, progress=progress),
            engine=engine,
            install=not no_install,
            progress=progress,
        )
    print_answer(result, calibration_view, calibration_json, as_json=as_json)
