"""The verb: a result as a document."""

from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Literal, get_args

from llamaplan.basics.progress import Progress, silent
from llamaplan.domain import Comparison, InputError, Prediction, Result, Sweep, Tuning
from llamaplan.report.documents.blocks import Document, Paragraph
from llamaplan.report.documents.markdown import markdown
from llamaplan.report.documents.model_files import ModelFiles
from llamaplan.report.documents.plan_reports import comparison_report, prediction_report
from llamaplan.report.documents.privacy import Redactor
from llamaplan.report.documents.sweep_report import sweep_report
from llamaplan.report.documents.tuning_report import tuning_report
from llamaplan.workflows.results import load_result

ReportFormat = Literal["html", "markdown"]


def render_report(
    result_or_id: Result | str | None = None,
    format: ReportFormat = "markdown",
    *,
    hashing: bool = True,
    progress: Progress = silent,
) -> str:
    """A document to share, without folders, user names and keys.

    The default is the latest tuning, sweep or comparison. `hashing` reads each model file once.
    """
    if format not in get_args(ReportFormat):
        raise InputError(f"'{format}' is no format. Choose {', '.join(get_args(ReportFormat))}.")
    result = result_or_id
    if result is None:
        result = load_result(None, Tuning, Sweep, Comparison)
    elif isinstance(result, str):
        result = load_result(result)
    redactor = Redactor(result)
    document = _document(redactor.redacted(result), ModelFiles(redactor, hashing, progress))
    credit = f"Written by llamaplan {version('llamaplan')}. Folders and keys are left out."
    document = replace(document, blocks=(*document.blocks, Paragraph(credit)))
    if format == "markdown":
        return markdown(document)
    from llamaplan.report.documents.html import html  # its charts take a second to import

    return html(document)


def format_of(path: Path | None) -> ReportFormat:
    suffix = path.suffix.lower() if path else ""
    if suffix in (".pdf", ".doc", ".docx", ".png"):
        raise InputError(
            f"A report is HTML or Markdown, not {suffix}. Write .html, and print that."
        )
    return "html" if suffix in (".html", ".htm") else "markdown"


def _document(result: Result, files: ModelFiles) -> Document:
    if isinstance(result, Tuning):
        return tuning_report(result, files)
    if isinstance(result, Sweep):
        return sweep_report(result, files)
    if isinstance(result, Prediction):
        return prediction_report(result, files)
    return comparison_report(result, files)
