import sys
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators

from llamaplan.basics.files import write_atomically
from llamaplan.basics.text import counted, printable
from llamaplan.cli import options
from llamaplan.cli.output import print_answer, print_json, print_view
from llamaplan.report.json.others import (
    deleted_json,
    history_file_json,
    history_json,
    measurement_json,
)
from llamaplan.report.terminal.history_view import history_view, measurement_view
from llamaplan.workflows.history import (
    HistoryFormat,
    delete_stored,
    export_measurements,
    list_measurements,
    newest_measurements,
)

history = App(
    name="history",
    help="""List, show, export and delete stored measurements.

For example:

    llamaplan history
    llamaplan history export -o runs.csv
""",
)
_USUAL_ROWS = 50
_Id = Annotated[str, Parameter(help="As `llamaplan history` lists them.")]


@history.default
@history.command(name="list")
def list_all(
    *,
    limit: Annotated[
        int | None,
        Parameter(
            help=f"How many to list. Default: {_USUAL_ROWS}, or with --json all.",
            validator=validators.Number(gt=0, lt=10**9),
        ),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """List the measurements, newest first."""
    if as_json:
        print_json(history_json(*newest_measurements(limit)))
    else:
        print_view(history_view(*newest_measurements(limit or _USUAL_ROWS)))


@history.command
def show(measurement_id: _Id, /, *, as_json: options.AsJson = False) -> None:
    """Show one measurement: its setup, flags and speeds."""
    (measurement,) = list_measurements([measurement_id])
    print_answer(measurement, measurement_view, measurement_json, as_json=as_json)


@history.command
def export(
    *ids: _Id,
    file_format: Annotated[
        HistoryFormat | None,
        Parameter(
            name="--format",
            help="Default: csv for a .csv file, or else jsonl, which `llamaplan validate` reads.",
        ),
    ] = None,
    output: Annotated[
        Path | None, Parameter(name=("--output", "-o"), help="A file. Default: stdout.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Export these measurements, or all of them."""
    file_format = file_format or ("csv" if output and output.suffix.lower() == ".csv" else "jsonl")
    text, left_out = export_measurements(ids, file_format)
    if output:
        write_atomically(output, text)
    if as_json:
        print_json(history_file_json(file_format, output, text, left_out))
        return
    if output:
        print(printable(f"Wrote {output}."))
    else:
        print(text, end="")
    if left_out:
        print(
            f"Left out {counted(len(left_out), 'run')}: failed, damaged, or of a model that the "
            "catalogue lacks.\n--format csv holds every run that can be read.",
            file=sys.stderr,
        )


@history.command
def delete(*ids: _Id, as_json: options.AsJson = False) -> None:
    """Delete measurements, so that predictions stop using them."""
    _, deleted = delete_stored(ids)
    if as_json:
        print_json(deleted_json(deleted))
    else:
        print(f"Deleted {counted(len(deleted), 'measurement')}.")
