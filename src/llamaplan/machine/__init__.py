"""Machines: described in words, read from a file or a report, or detected."""

from llamaplan.machine.change import change_machine
from llamaplan.machine.describe import describe_machine
from llamaplan.machine.detection.detect import detect_machine
from llamaplan.machine.detection.devices import ListedDevice
from llamaplan.machine.identity import machine_key, summary
from llamaplan.machine.machine_files import load_machine, save_machine, saved_machines
from llamaplan.machine.reports import machine_as_report, reported_machine
from llamaplan.machine.search import search_parts

__all__ = [
    "ListedDevice",
    "change_machine",
    "describe_machine",
    "detect_machine",
    "load_machine",
    "machine_as_report",
    "machine_key",
    "reported_machine",
    "save_machine",
    "saved_machines",
    "search_parts",
    "summary",
]
