import sys
from typing import Annotated

from cyclopts import Parameter

from llamaplan.cli import options
from llamaplan.cli.output import print_json, print_view, progress_on_stderr
from llamaplan.engine.process import hand_over
from llamaplan.report.json.others import serving_json
from llamaplan.report.terminal.serving_view import serving_view
from llamaplan.workflows.serve import DEFAULT_PORT, LOOPBACK, check_address
from llamaplan.workflows.serve import serve as choose_serving
from llamaplan.workflows.support.setups import runnable_build


def serve(
    model: options.ModelName,
    /,
    *,
    host: Annotated[str, Parameter(help="The address to listen on.")] = LOOPBACK,
    port: Annotated[int, Parameter(help="The port to listen on.")] = DEFAULT_PORT,
    engine: options.EngineFolder = None,
    no_install: options.NoInstall = False,
    dry_run: Annotated[
        bool, Parameter(help="Say what would run, and stop.", show_default=False)
    ] = False,
    as_json: options.AsJson = False,
    workload: options.WorkloadOptions = options.USUAL_WORKLOAD,
    machine: options.MachineOptions = options.THIS_MACHINE,
    flags: options.EngineFlags = (),
) -> int:
    """Start llama-server with the best stored tuning, or else with a plan.

    Flags after `--` go to the server. Examples:

        llamaplan serve model.gguf
        llamaplan serve model.gguf --ctx 64k --port 8081 -- --jinja
        llamaplan serve model.gguf --dry-run
    """
    stated = workload.stated()
    with progress_on_stderr() as progress:
        here = machine.to_run_on(engine, install=not no_install, progress=progress)
        build = runnable_build(engine, install=not no_install, progress=progress)
        serving = choose_serving(
            model, flags, machine=here, engine=build, workload=stated, host=host, port=port
        )
    if not dry_run:
        check_address(serving.host, serving.port)
    if as_json:
        print_json(serving_json(serving))
    else:
        print_view(serving_view(serving, "Would serve" if dry_run else "Serving"))
    sys.stdout.flush()  # what is still buffered would be lost with this process
    return 0 if dry_run else hand_over(serving.command, serving.environment)
