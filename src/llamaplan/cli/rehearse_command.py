from llamaplan.cli import options
from llamaplan.cli.output import print_result, progress_on_stderr
from llamaplan.report.terminal.prediction_view import prediction_view
from llamaplan.workflows.rehearse import rehearse as run_rehearsal
from llamaplan.workflows.results import kept


def rehearse(
    model: options.ModelName,
    /,
    *,
    engine: options.EngineFolder = None,
    no_install: options.NoInstall = False,
    as_json: options.AsJson = False,
    workload: options.WorkloadOptions = options.USUAL_WORKLOAD,
    machine: options.MachineOptions = options.THIS_MACHINE,
    flags: options.EngineFlags = (),
) -> None:
    """Measure a model before the download, on a slice of random weights.

    It runs the flags after `--`, or else a plan.
    For example:

        llamaplan rehearse qwen3-coder-480b-a35b:IQ4_XS
        llamaplan rehearse gpt-oss-120b:MXFP4 --depth 0,8k -- --n-cpu-moe 28
    """
    with progress_on_stderr() as progress:
        result = run_rehearsal(
            model,
            flags,
            workload=workload.stated(),
            machine=machine.to_run_on(engine, install=not no_install, progress=progress),
            engine=engine,
            install=not no_install,
            progress=progress,
        )
    print_result(kept(result), prediction_view, as_json=as_json)
