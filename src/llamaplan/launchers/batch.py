"""A batch file for cmd, which passes its own arguments on."""

from llamaplan.basics.text import printable
from llamaplan.dialects.quoting import cmd_word
from llamaplan.launchers.launch import Launch, cannot_hold


def batch_file(launch: Launch) -> str:
    assignments = [f"{name}={value}" for name, value in launch.environment]
    for word in (*launch.words, *assignments):
        if word != printable(word) or (word in assignments and '"' in word):
            raise cannot_hold("A batch file", word, "cmd has no way to write it")
    groups = (" ".join(cmd_word(word, in_file=True) for word in group) for group in launch.groups)
    lines = [
        "@echo off",
        *(f"rem {_literal(comment[2:])}" for comment in launch.comments),
        "setlocal DisableDelayedExpansion",
        *(f'set "{_literal(assignment)}"' for assignment in assignments),
        " ^\r\n  ".join([f'"{_literal(launch.program)}"', *groups, "%*"]),
    ]
    if not "".join(lines).isascii():  # cmd reads each line in the code page of that moment
        lines.insert(1, "chcp 65001 >nul")
    return "\r\n".join(lines) + "\r\n"


def _literal(text: str) -> str:
    return text.replace("%", "%%")
