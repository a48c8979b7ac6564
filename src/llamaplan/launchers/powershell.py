"""A PowerShell script, which passes its own arguments on."""

import re

from llamaplan.launchers.launch import Launch, cannot_hold


def powershell_script(launch: Launch) -> str:
    if "--%" in launch.words:
        raise cannot_hold("A PowerShell script", "--%", "it is a signal to PowerShell itself")
    # Older versions drop an empty argument, and pass quotes and a last backslash unescaped.
    is_delicate = any(re.search(r'\A\Z|"|\s.*\\\Z', word, re.DOTALL) for word in launch.words)
    groups = (" ".join(map(_literal, group)) for group in launch.groups)
    lines = [
        *(["#Requires -Version 7.3"] if is_delicate else []),
        *launch.comments,
        *(f"$env:{name} = {_literal(value)}" for name, value in launch.environment),
        # Not an array: outside Windows, the * and ~ in its words would be expanded.
        " `\n  ".join([f"& {_literal(launch.program)}", *groups, "@args"]),
        "exit $LASTEXITCODE",
    ]
    return "\n".join(lines) + "\n"


def _literal(word: str) -> str:
    """PowerShell takes typographic single quotes for plain ones, so they are doubled too."""
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"
