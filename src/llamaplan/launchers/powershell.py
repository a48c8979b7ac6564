"""A PowerShell script, which passes its own arguments on."""

from llamaplan.dialects.quoting import is_mangled_by_old_powershell, powershell_literal
from llamaplan.launchers.launch import Launch, cannot_hold


def powershell_script(launch: Launch) -> str:
    if "--%" in launch.words:
        raise cannot_hold("A PowerShell script", "--%", "it is a signal to PowerShell itself")
    is_delicate = any(map(is_mangled_by_old_powershell, launch.words))
    groups = (" ".join(map(powershell_literal, group)) for group in launch.groups)
    lines = [
        *(["#Requires -Version 7.3"] if is_delicate else []),
        *launch.comments,
        *(f"$env:{name} = {powershell_literal(value)}" for name, value in launch.environment),
        # Not an array: outside Windows, the * and ~ in its words would be expanded.
        " `\n  ".join([f"& {powershell_literal(launch.program)}", *groups, "@args"]),
        "exit $LASTEXITCODE",
    ]
    return "\n".join(lines) + "\n"
