from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from llamaplan.cli import options
from llamaplan.cli.output import print_answer
from llamaplan.report.json.others import validation_json
from llamaplan.report.terminal.validation_view import validation_view
from llamaplan.workflows.validate import validate as check_corpus


def validate(
    corpus: Annotated[
        Path | None,
        Parameter(help="Reported runs in the corpus format. Default: the shipped ones."),
    ] = None,
    /,
    *,
    as_json: options.AsJson = False,
) -> None:
    """Show the predictor's error on reported runs, by class of machine.

    The shipped corpus is cross-validated by machine.
    For example:

        llamaplan validate
        llamaplan history export -o mine.jsonl && llamaplan validate mine.jsonl
    """
    print_answer(check_corpus(corpus), validation_view, validation_json, as_json=as_json)
