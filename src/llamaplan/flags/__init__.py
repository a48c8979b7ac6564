"""Settings parsed from, and rendered to, each dialect. Pure."""

from llamaplan.flags.command import Command, parse_command
from llamaplan.flags.parse import Flags, Tool, parse_flags
from llamaplan.flags.patterns import block_pattern, block_ranges
from llamaplan.flags.portable import portable
from llamaplan.flags.render import environment, flag_groups, server_flags, shell_line
from llamaplan.flags.render_bench import bench_flags, dry_run_flags
from llamaplan.flags.shell import PROGRAM, split_words
from llamaplan.flags.versions import month_of_build, named_build

__all__ = [
    "PROGRAM",
    "Command",
    "Flags",
    "Tool",
    "bench_flags",
    "block_pattern",
    "block_ranges",
    "dry_run_flags",
    "environment",
    "flag_groups",
    "month_of_build",
    "named_build",
    "parse_command",
    "parse_flags",
    "portable",
    "server_flags",
    "shell_line",
    "split_words",
]
