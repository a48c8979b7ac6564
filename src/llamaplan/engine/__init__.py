"""Find, install and run engines, and read their output."""

from llamaplan.engine.conditions import condition_warnings
from llamaplan.engine.devices import list_devices
from llamaplan.engine.exclusive import exclusive_scratch
from llamaplan.engine.families import can_dry_run, dry_run, tools_of
from llamaplan.engine.found import default_folder
from llamaplan.engine.install import install_from_conda
from llamaplan.engine.locate import engine_folder, program, tool, tool_in
from llamaplan.engine.probe import probe_build
from llamaplan.engine.runner import EngineRunner
