"""Find, install and run engines, and read their output."""

from llamaplan.engine.conditions import condition_warnings
from llamaplan.engine.exclusive import exclusive_scratch
from llamaplan.engine.families import can_dry_run, dry_run, tools_of
from llamaplan.engine.install import install_engine
from llamaplan.engine.locate import (
    default_folder,
    engine_folder,
    list_devices,
    probe_build,
    program,
    tool,
)
from llamaplan.engine.runner import EngineRunner, Runner
