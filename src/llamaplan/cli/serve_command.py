import sys
from typing import Annotated

from cyclopts import Parameter
from rich.console import Group, RenderableType

from llamaplan.basics.sizes import short_tokens
from llamaplan.cli import options
from llamaplan.cli.output import print_json, print_view, progress_on_stderr
from llamaplan.engine.process import hand_over
from llamaplan.report.layout import BLANK, bullets, command, line, section
from llamaplan.report.prediction_view import headline
from llamaplan.workflows.serve import DEFAULT_PORT, LOOPBACK, Serving, check_address
from llamaplan.workflows.serve import serve as choose_serving
from llamaplan.workflows.setups import runnable_build

_SHOWN_TUNINGS = 3  # the newest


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
        print_json(_json(serving))
    else:
        print_view(_view(serving, "Would serve" if dry_run else "Serving"))
    sys.stdout.flush()  # what is still buffered would be lost with this process
    return 0 if dry_run else hand_over(serving.command, serving.environment)


def _json(serving: Serving) -> dict[str, object]:
    return {
        "source": "tuning" if serving.tuning_id else "plan",
        "id": serving.tuning_id,
        "url": serving.url,
        "context": serving.basis.request.context,
        "evidence": serving.basis.evidence,
        "command": serving.command,
        "environment": dict(serving.environment),
        "passed_over": serving.passed_over,
        "warnings": serving.warnings,
    }


def _view(serving: Serving, verb: str) -> RenderableType:
    basis = serving.basis
    source = f"tuning {serving.tuning_id}" if serving.tuning_id else "a plan"
    context = short_tokens(basis.request.context)
    why = [
        *(serving.passed_over[:_SHOWN_TUNINGS] or ["No tuning of this model is stored."]),
        "`llamaplan tune` finds the best settings by measurement.",
    ]
    return Group(
        line(f"{verb} {basis.model.label} at {serving.url} with {source}.", "bold"),
        line(f"Context {context}, {basis.build.label}", "dim"),
        *([] if serving.tuning_id else [headline(basis)]),
        *(section(f"First, on {r.address}", command(r.command)) for r in basis.remote_commands),
        BLANK,
        command(serving.command, serving.environment),
        bullets("Why a plan", [] if serving.tuning_id else why),
        bullets("Warnings", serving.warnings, "yellow"),
    )
