import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from llamaplan.basics.files import write_atomically
from llamaplan.basics.text import printable
from llamaplan.cli import options
from llamaplan.cli.output import print_json, progress_on_stderr
from llamaplan.report.json.others import file_json
from llamaplan.workflows import render_report as reporting


def report(
    result_id: Annotated[
        str | None,
        Parameter(name="ID", help="Any result. Default: the latest of tune, bench or compare."),
    ] = None,
    /,
    *,
    format: Annotated[
        reporting.ReportFormat | None,
        Parameter(help="Default: by the file's extension, or else markdown."),
    ] = None,
    output: Annotated[
        Path | None, Parameter(name=("--output", "-o"), help="The file to write.")
    ] = None,
    no_hash: Annotated[
        bool, Parameter(help="Skip the model's SHA-256, which reads it all.", show_default=False)
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Write a result as a web page, or as Markdown for a forum.

    Folders, user names and keys are left out. Examples:

        llamaplan report
        llamaplan report -o tuning.html
        llamaplan report 1f2e3d4c --format markdown -o post.txt
    """
    format = format or reporting.format_of(output)
    with progress_on_stderr() as progress:
        text = reporting.render_report(result_id, format, hashing=not no_hash, progress=progress)
    data = text.encode(errors="replace")  # UTF-8 as the page declares, whatever the terminal's is
    if output is not None:
        write_atomically(output, data)
    if as_json:
        print_json(file_json(format, output, text))
    elif output is None:
        sys.stdout.buffer.write(data)
    else:
        print(printable(f"Wrote {output} ({format})."))
