"""`python tests/docs/command_reference.py` writes docs/commands.md from the commands themselves."""

import inspect
from pathlib import Path

from llamaplan.cli.app import build_app

PAGE = Path(__file__).parents[2] / "docs" / "commands.md"
_SHARED_GROUPS = ("Workload", "Machine")


def commands(app=None, prefix=""):
    """Each command's name and app, subcommands included."""
    app = app or build_app()
    for name in app:
        if not name.startswith("-"):
            yield prefix + name, app[name]
            yield from commands(app[name], f"{prefix}{name} ")


def row(argument):
    parameter, default = argument.parameter, argument.field_info.default
    names = [name for name in parameter.name if name.startswith("-")] or parameter.name[:1]
    choices = argument.get_choices() or ()
    meaning = [parameter.help or "", f"One of {', '.join(choices)}." * bool(choices)]
    if isinstance(default, str | int | float) and not isinstance(default, bool):
        meaning.append(f"Default: {default}.")
    return f"| `{', '.join(names)}` | {' '.join(filter(None, meaning))} |"


def table(rows):
    return "\n".join(["| Option | Meaning |", "|---|---|", *rows]) if rows else ""


def reference():
    sections, shared = [], {}
    for name, app in commands():
        if app.default_command is None:
            continue
        own, groups = [], {}
        for argument in app.assemble_argument_collection(parse_docstring=True):
            if argument.show and argument.parameter.parse is not False:
                group = argument.parameter.group[0].name.partition(" ")[0]
                rows = groups.setdefault(group, []) if group in _SHARED_GROUPS else own
                rows.append(row(argument))
        shared = groups | shared
        links = " and ".join(f"[{group.lower()}](#{group.lower()}-options)" for group in groups)
        parts = [f"## {name}", inspect.getdoc(app.default_command), table(own)]
        sections += [*parts, f"It also takes the {links} options." * bool(groups)]
    for group, rows in shared.items():
        sections += [f"## {group} options", table(rows)]
    head = ["# Command reference", "Generated from the commands, like their `--help`."]
    head.append(build_app().help_epilogue)
    return "\n\n".join(filter(None, head + sections)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
