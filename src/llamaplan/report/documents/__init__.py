"""A result as a document to share: one HTML file, or Markdown for a forum."""

from llamaplan.report.documents.reporting import ReportFormat, format_of, render_report

__all__ = ["ReportFormat", "format_of", "render_report"]
