from typing import Annotated

from cyclopts import Parameter

from llamaplan.basics.sizes import parse_seconds
from llamaplan.cli import options
from llamaplan.cli.output import print_json, print_view, progress_on_stderr
from llamaplan.report.json_form import build_json, machine_json, point_json
from llamaplan.report.machine_view import calibration_view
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
    if not as_json:
        print_view(calibration_view(result))
        return
    readings = [
        {
            "purpose": r.purpose,
            **point_json(r.point),
            "before": r.shipped_tps,
            "after": r.fitted_tps,
        }
        for r in result.readings
    ]
    print_json(
        {
            "machine": machine_json(result.machine),
            "engine": build_json(result.build),
            "seconds": result.seconds,
            "readings": readings,
            "warnings": result.warnings,
        }
    )
