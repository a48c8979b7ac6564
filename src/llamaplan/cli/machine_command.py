from typing import Annotated

from cyclopts import Parameter
from rich.console import Group

from llamaplan.cli import options
from llamaplan.cli.output import print_json, print_view
from llamaplan.machine import save_machine
from llamaplan.report.json_form import machine_json
from llamaplan.report.layout import BLANK, line
from llamaplan.report.machine_view import machine_view
from llamaplan.workflows.setups import this_machine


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
        print_json({**machine_json(found), "saved": path and str(path)})
    else:
        print_view(
            Group(machine_view(found), *([BLANK, line(f"Saved to {path}.")] if path else []))
        )
