"""A script for a POSIX shell, which passes its own arguments on."""

import shlex

from llamaplan.launchers.launch import Launch


def shell_script(launch: Launch) -> str:
    parts = [f"exec {shlex.quote(launch.program)}", *map(shlex.join, launch.groups), '"$@"']
    lines = [
        "#!/bin/sh",
        *launch.comments,
        *(f"export {name}={shlex.quote(value)}" for name, value in launch.environment),
        " \\\n  ".join(parts),
    ]
    return "\n".join(lines) + "\n"
