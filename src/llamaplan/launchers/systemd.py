"""A systemd user service. The rules are those of systemd.syntax(7) and systemd.service(5)."""

import re

from llamaplan.launchers.launch import Launch, cannot_hold

_NEEDS_ESCAPE = re.compile(r'["\\\x00-\x1f\x7f]')


def systemd_unit(launch: Launch) -> str:
    if _NEEDS_ESCAPE.search(launch.program) or "'" in launch.program:
        reason = "systemd runs no program whose path has a quote, backslash or control character"
        raise cannot_hold("A systemd unit", launch.program, reason)
    # Variables are expanded in the arguments alone: not in the program, nor in Environment.
    arguments = (" ".join(_quoted(w.replace("$", "$$")) for w in group) for group in launch.groups)
    description = f"llama-server for {launch.name}".replace("%", "%%").rstrip("\\")
    lines = [
        *launch.comments,
        "[Unit]",
        f"Description={description}",
        "",
        "[Service]",
        *(f"Environment={_quoted(f'{name}={value}')}" for name, value in launch.environment),
        " \\\n  ".join([f"ExecStart={_quoted(launch.program)}", *arguments]),
        *(["LimitMEMLOCK=infinity"] if "mlock" in launch.source.settings.load_mode else []),
        "Restart=on-failure",
        "RestartSec=10",
        "",
        "[Install]",
        "WantedBy=default.target",
    ]
    return "\n".join(lines) + "\n"


def _quoted(word: str) -> str:
    if re.fullmatch(r"[A-Za-z0-9_./:,=+-]+", word):
        return word
    escaped = _NEEDS_ESCAPE.sub(
        lambda found: f"\\{found[0]}" if found[0] in '"\\' else f"\\x{ord(found[0]):02x}", word
    )
    return '"' + escaped.replace("%", "%%") + '"'
