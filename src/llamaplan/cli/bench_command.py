from dataclasses import dataclass
from typing import Annotated

from cyclopts import Group, Parameter

from llamaplan.cli import options
from llamaplan.cli.output import print_result, progress_on_stderr
from llamaplan.dialects.settings_table import BY_FLAG
from llamaplan.domain import InputError
from llamaplan.domain.tokens import parse_token_list, parse_tokens
from llamaplan.report.terminal.sweep_view import sweep_view
from llamaplan.workflows.bench import bench as run_bench
from llamaplan.workflows.compare import in_quants
from llamaplan.workflows.support.experiment import Experiment, parse_users


@Parameter(name="*", group=Group("Experiment", sort_key=0))
@dataclass(frozen=True)
class _ExperimentOptions:
    prompt: Annotated[
        str | None, Parameter(help="Prompt lengths, or 0 for none. Default: one micro-batch.")
    ] = None
    output: Annotated[str, Parameter(help="Generation lengths, or 0 for none.")] = "128"
    depth: Annotated[str, Parameter(help="Depths, such as 0,8k,32k.")] = "0"
    grid: Annotated[
        list[str] | None,
        Parameter(
            help="A flag and its values, such as ub=512,2048. Repeatable.",
            allow_leading_hyphen=True,
        ),
    ] = None
    repetitions: Annotated[int, Parameter(help="Runs of each test.")] = 3
    ctx: Annotated[
        str | None, Parameter(help="The context that --fit leaves room for, for each user.")
    ] = None
    users: Annotated[str, Parameter(help="How many generate at once, such as 1,2,4.")] = "1"
    acceptance: Annotated[
        float | None, Parameter(help="Each drafted token's chance, for a stand-in.")
    ] = None

    def stated(self) -> Experiment:
        return Experiment(
            None if self.prompt is None else parse_token_list(self.prompt),
            parse_token_list(self.output),
            parse_token_list(self.depth),
            _grid(self.grid or []),
            self.repetitions,
            None if self.ctx is None else parse_tokens(self.ctx),
            parse_users(self.users),
            self.acceptance,
        )


def _grid(texts: list[str]) -> dict[str, list[str]]:
    grid: dict[str, list[str]] = {}
    for flag, values in map(_axis, texts):
        grid.setdefault(flag, []).extend(values)
    return grid


def _axis(text: str) -> tuple[str, list[str]]:
    name, _, values = text.partition("=" if "=" in text else " ")
    if not name.strip("-") or not values:
        raise InputError(f"'{text}' is not a grid. Write a flag and its values, as in ub=512,2048.")
    is_short = f"-{name}" in BY_FLAG
    flag = name if name.startswith("-") else ("-" if is_short else "--") + name
    if flag in ("-ts", "--tensor-split") and "/" not in values:
        raise InputError(
            f"In '{text}', commas part the grid's values. Write ts=3/1,1/1 for two splits."
        )
    return flag, [value.strip() for value in values.split(",")]


_USUAL_EXPERIMENT = _ExperimentOptions()


def bench(
    *models: options.ModelName,
    quants: options.Quants = None,
    stand_in: options.StandIn = False,
    engine: options.EngineFolder = None,
    no_install: options.NoInstall = False,
    as_json: options.AsJson = False,
    experiment: _ExperimentOptions = _USUAL_EXPERIMENT,
    machine: options.MachineOptions = options.THIS_MACHINE,
    flags: options.EngineFlags = (),
) -> None:
    """Measure quants, lengths, depths, users or a grid of flags on the real engine.

    Flags after `--` are llama-server's.
    For example:

        llamaplan bench q4.gguf q8.gguf --prompt 0 --output 128,512
        llamaplan bench model.gguf --depth 0,8k,32k -- -ub 2048 --n-cpu-moe 20
        llamaplan bench model.gguf --grid ub=512,2048 --grid fa=on,off
        llamaplan bench model.gguf --users 1,2,4 --depth 8k
        llamaplan bench model.gguf --grid spec-type=none,draft-mtp --depth 2k
    """
    with progress_on_stderr() as progress:
        result = run_bench(
            in_quants(models, options.listed(quants)),
            flags,
            experiment=experiment.stated(),
            machine=machine.to_run_on(engine, install=not no_install, progress=progress),
            engine=engine,
            stand_in=stand_in,
            install=not no_install,
            progress=progress,
        )
    print_result(result, sweep_view, as_json=as_json)
