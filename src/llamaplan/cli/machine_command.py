from typing import Annotated

from cyclopts import Parameter

from llamaplan.cli import options
from llamaplan.cli.output import print_json, print_view
from llamaplan.machine import save_machine
from llamaplan.report.json.others import saved_machine_json
from llamaplan.report.terminal.machine_view import machine_view
from llamaplan.workflows.support.setups import this_machine


def machine(
    *,
    save: Annotated[
        str | None, Parameter(help="Save it under a name, or to a .toml file, for --machine.")
    ] = None,
    engine: options.EngineName = None,
    as_json: options.AsJson = False,
    parts: options.MachineOptions = options.THIS_MACHINE,
) -> None:
    """Show this machine or a described one, and what is assumed of it.

    For example:

        llamaplan machine
        llamaplan machine --machine this --ram "DDR5-6000 2ch" --save desk
        llamaplan machine --cpu "EPYC 9554" --ram 768GB --gpu 2x3090 --save rack.toml
    """
    found = parts.described(engine) or this_machine(engine)
    path = None if save is None else save_machine(found, save)
    if as_json:
        print_json(saved_machine_json(found, path))
    else:
        print_view(machine_view(found, path))
