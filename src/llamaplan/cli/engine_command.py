from typing import Annotated

from cyclopts import App, Parameter

from llamaplan.cli import options
from llamaplan.cli.output import print_answer, progress_on_stderr
from llamaplan.engine.release_choice import ReleaseBackend
from llamaplan.report.json.others import engine_json, engines_json
from llamaplan.report.terminal.engines_view import engine_view, engines_view
from llamaplan.workflows.engines import install_engine, list_engines

engine = App(
    name="engine",
    help="""List the engines here, with their backends and faults, or install one.

For example:

    llamaplan engine
    llamaplan engine --engine ik_llama.cpp/build
    llamaplan engine install
""",
)


@engine.default
@engine.command(name="list")
def list_all(
    *,
    folders: Annotated[
        list[str] | None, Parameter(name="--engine", help="A folder to list too. Repeatable.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """List the engines that are found. The default is used where no --engine is given."""
    print_answer(list_engines(*folders or ()), engines_view, engines_json, as_json=as_json)


@engine.command
def install(
    *,
    backend: Annotated[
        ReleaseBackend | None, Parameter(help="Default: the one that suits this machine's GPU.")
    ] = None,
    build: Annotated[int | None, Parameter(help="A build's number. Default: the newest.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Fetch llama.cpp's own release from GitHub, check its digest, and make it the default."""
    with progress_on_stderr() as progress:
        installed = install_engine(backend=backend, build=build, progress=progress)
    print_answer(installed, engine_view, engine_json, as_json=as_json)
