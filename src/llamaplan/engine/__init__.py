"""Find, install and run engines, and read their output."""

from llamaplan.engine.conditions import spoilers
from llamaplan.engine.dry_run import can_dry_run, dry_run
from llamaplan.engine.exclusive import exclusive_scratch
from llamaplan.engine.install import install_engine
from llamaplan.engine.locate import (
    default_folder,
    engine_folder,
    has_tool,
    list_devices,
    probe_build,
    program,
    tool,
)
from llamaplan.engine.runner import EngineRunner, Runner

__all__ = [
    "EngineRunner",
    "Runner",
    "can_dry_run",
    "default_folder",
    "dry_run",
    "engine_folder",
    "exclusive_scratch",
    "has_tool",
    "install_engine",
    "list_devices",
    "probe_build",
    "program",
    "spoilers",
    "tool",
]
