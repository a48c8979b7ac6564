"""A result's command as a file that starts it, quoted by that file's own rules."""

from llamaplan.report.launchers.exporting import ExportFormat, export, export_to, format_of

__all__ = ["ExportFormat", "export", "export_to", "format_of"]
