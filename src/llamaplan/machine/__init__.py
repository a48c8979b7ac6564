"""Machines: described in words, read from a file or a report, or detected."""

from llamaplan.machine.catalogue.search import search_parts
from llamaplan.machine.detection.detect import detect_machine
from llamaplan.machine.detection.listed import ListedDevice
from llamaplan.machine.files.reports import machine_as_report, reported_machine
from llamaplan.machine.files.saved import load_machine, save_machine, saved_machines
from llamaplan.machine.identity import machine_key, machine_keys, summary
from llamaplan.machine.text.change import change_machine
from llamaplan.machine.text.describe import describe_machine
