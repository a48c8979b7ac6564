"""Machines: described in words, read from a file or a report, or detected."""

from llamaplan.machine.describe import describe_machine
from llamaplan.machine.reports import machine_as_report, reported_machine

__all__ = ["describe_machine", "machine_as_report", "reported_machine"]
