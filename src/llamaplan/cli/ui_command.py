import threading
import webbrowser
from contextlib import suppress
from typing import Annotated

from cyclopts import Parameter

from llamaplan.basics.progress import Update
from llamaplan.cli import options
from llamaplan.cli.output import progress_on_stderr


def ui(
    *models: options.ModelName,
    machine: Annotated[
        list[str] | None, Parameter(help="A machine's TOML file to offer. Repeatable.")
    ] = None,
    port: Annotated[int, Parameter(help="On 127.0.0.1; 0 takes any free one.")] = 8642,
    no_browser: Annotated[
        bool, Parameter(help="Only print the address.", show_default=False)
    ] = False,
    engine: options.EngineName = None,
) -> None:
    """Open a local page: what runs here, plans, upgrades and the doctor.

    It offers the catalogue, this machine and the saved ones, and what is named here. Examples:

        llamaplan ui
        llamaplan ui model.gguf --machine rig.toml --no-browser
    """
    from llamaplan.web import address_of, listen, read_inputs, server_for

    with listen(port) as listener:
        inputs = read_inputs(models, machine or (), engine)
        with progress_on_stderr() as progress:
            for warning in inputs.warnings:
                progress(Update(warning, lasting=True))
        server, address = server_for(inputs), address_of(listener)
        with suppress(KeyboardInterrupt):  # the usual way to stop, so no failure
            print(f"The page is at {address} (Ctrl+C stops it).", flush=True)
            if not no_browser:  # a terminal's browser would block until it is closed
                threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
            server.run([listener])
