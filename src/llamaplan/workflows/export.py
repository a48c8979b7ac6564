"""The verb: a plan or a tuning's winner as a launcher, as text or in a file."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Literal, cast, get_args

from llamaplan.basics.files import write_atomically
from llamaplan.basics.progress import Progress, Update, silent
from llamaplan.basics.sizes import MIB
from llamaplan.basics.text import read_text
from llamaplan.domain import InputError, Prediction, Shell, Tuning
from llamaplan.launchers.batch import batch_file
from llamaplan.launchers.launch import Launch, cautions, launch_of
from llamaplan.launchers.llama_swap import llama_swap_config
from llamaplan.launchers.powershell import powershell_script
from llamaplan.launchers.preset import preset_cautions, preset_file
from llamaplan.launchers.sh import shell_script
from llamaplan.launchers.systemd import systemd_unit
from llamaplan.workflows.results import load_result

ExportFormat = Literal["shell", "powershell", "llama-swap", "preset", "systemd", "bat"]
MAX_MERGED_BYTES = MIB // 4  # about a thousand models
_WRITERS: dict[ExportFormat, Callable[[Launch], str]] = {
    "shell": shell_script,
    "powershell": powershell_script,
    "bat": batch_file,
    "systemd": systemd_unit,
}
_MERGERS: dict[ExportFormat, Callable[[Launch, str], str]] = {
    "llama-swap": llama_swap_config,
    "preset": preset_file,
}
_BY_EXTENSION: dict[str, ExportFormat] = {
    ".sh": "shell",
    ".ps1": "powershell",
    ".bat": "bat",
    ".cmd": "bat",
    ".yaml": "llama-swap",
    ".yml": "llama-swap",
    ".ini": "preset",
    ".service": "systemd",
}
_BY_SHELL: dict[Shell, ExportFormat] = {"sh": "shell", "powershell": "powershell", "cmd": "bat"}


def export(
    result_or_id: Prediction | Tuning | str | None = None,
    format: ExportFormat = "shell",
    *,
    name: str | None = None,
    existing: str = "",
    progress: Progress = silent,
) -> str:
    """The launcher of a plan or a tuning; by default, of the latest.

    A llama-swap entry or a preset is merged into `existing`, the text of such a file.
    `progress` hears of whatever may keep the launcher from working.
    """
    if format not in get_args(ExportFormat):
        raise InputError(f"'{format}' is no format. Choose {', '.join(get_args(ExportFormat))}.")
    result = _result(result_or_id)
    launch = launch_of(result, name)
    if format in _MERGERS:
        lines = re.sub(r"\r+\n?", "\n", existing).lstrip("\ufeff")
        text = _MERGERS[format](launch, lines.removesuffix("\n") + "\n" if lines.strip() else "")
        text = text.replace("\n", "\r\n") if "\r\n" in existing else text
    else:
        text = _WRITERS[format](launch)
    own = preset_cautions(launch) if format == "preset" else ()
    for caution in (*cautions(result, launch), *own):
        progress(Update(caution, lasting=True))
    return text


def export_to(
    path: Path,
    result_or_id: Prediction | Tuning | str | None = None,
    format: ExportFormat | None = None,
    *,
    name: str | None = None,
    progress: Progress = silent,
) -> str:
    """Write the launcher, or merge it into the file that is there. Returns the file's text."""
    format = format or format_of(path, result_or_id)
    existing = ""
    if format in _MERGERS and path.is_file():
        existing = read_text(path, what=f"{format} file", limit_bytes=MAX_MERGED_BYTES)
    text = export(result_or_id, format, name=name, existing=existing, progress=progress)
    # Without the mark, Windows PowerShell reads a script in the system's code page.
    needs_mark = format == "powershell" and not text.isascii()
    write_atomically(path, "\ufeff" + text if needs_mark else text)
    if format == "shell" and path.is_file():
        mode = path.stat().st_mode
        path.chmod(mode | (mode & 0o444) >> 2)  # whoever may read it may run it
    return text


def format_of(path: Path | None, result_or_id: Prediction | Tuning | str | None) -> ExportFormat:
    if path and path.suffix.lower() in _BY_EXTENSION:
        return _BY_EXTENSION[path.suffix.lower()]
    result = _result(result_or_id)
    source = result.winner if isinstance(result, Tuning) else result
    return _BY_SHELL[source.machine.command_shell]


def _result(result_or_id: Prediction | Tuning | str | None) -> Prediction | Tuning:
    if result_or_id is None or isinstance(result_or_id, str):
        return cast("Prediction | Tuning", load_result(result_or_id, Prediction, Tuning))
    return result_or_id
