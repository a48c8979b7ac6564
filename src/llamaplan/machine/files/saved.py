"""Machine files: where they are kept, and their two TOML forms."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from llamaplan.basics.files import data_folder, write_atomically
from llamaplan.basics.text import plain, printable, read_text
from llamaplan.domain import InputError, Machine
from llamaplan.machine.files.full_form import from_full_form, refuse_unknown_keys, to_full_form
from llamaplan.machine.text.describe import describe_machine

FILE_VERSION = 1
MAX_FILE_BYTES = 2**20
_SHORT_KEYS = ("name", "cpu", "ram", "gpus", "cores", "rpc", "os", "shell", "ram_margin", "disk")


def saved_machines() -> list[str]:
    return sorted(path.stem for path in _folder().glob("*.toml"))


def save_machine(machine: Machine, path_or_name: str | Path) -> Path:
    import tomli_w

    path = _path_of(path_or_name)
    write_atomically(path, tomli_w.dumps({"version": FILE_VERSION} | to_full_form(machine)))
    return path


def load_machine(path_or_saved_name: str | Path) -> Machine:
    path = _existing_path(path_or_saved_name)
    text = read_text(path, what="machine file", limit_bytes=MAX_FILE_BYTES)
    try:
        table = _with_plain_keys(_parse_toml(text))
        _check_version(table.pop("version", FILE_VERSION))
        is_full = isinstance(table.get("cpu"), dict) or isinstance(table.get("ram"), dict)
        return from_full_form(table) if is_full else _from_short_form(table)
    except RecursionError as error:
        raise InputError(
            f"{path} is nested too deeply. Check that it is a machine file."
        ) from error
    except InputError as error:
        raise InputError(printable(f"{path}: {error}")) from error


def _folder() -> Path:
    return data_folder() / "machines"


def _is_name(text: str) -> bool:
    return not re.search(r"[/\\]|\.toml$", text, re.IGNORECASE)


def _path_of(path_or_name: str | Path) -> Path:
    if isinstance(path_or_name, Path) or not _is_name(path_or_name):
        return Path(path_or_name).expanduser()
    if not re.fullmatch(r"\w[\w .+-]{0,63}", path_or_name) or path_or_name.lower() == "this":
        raise InputError(
            f"'{printable(path_or_name)}' cannot name a machine. Use up to 64 letters, digits and "
            "dashes (but not 'this'), or a path that ends in .toml."
        )
    return _folder() / f"{path_or_name}.toml"


def _existing_path(path_or_name: str | Path) -> Path:
    if isinstance(path_or_name, Path) or not _is_name(path_or_name):
        return _path_of(path_or_name)
    saved = saved_machines()
    alike = [name for name in saved if name.lower() == path_or_name.lower()]
    if alike:
        return _folder() / f"{path_or_name if path_or_name in alike else alike[0]}.toml"
    if path_or_name in {entry.name for entry in Path().iterdir()}:
        return Path(path_or_name)
    choices = f"one of {', '.join(saved)}, or " if saved else ""
    raise InputError(
        printable(f"No machine is saved as '{path_or_name}'. Give {choices}a TOML file's path. ")
        + "Or describe its parts with --cpu, --ram and --gpu."
    )


def _parse_toml(text: str) -> dict[str, Any]:
    import tomllib

    # As it is first: quotes inside a valid file's strings are not to be straightened.
    try:
        return tomllib.loads(text)
    except ValueError:
        try:
            return tomllib.loads(re.sub(r"(?m)^```\w*$", "", plain(text)))  # as pasted from a page
        except ValueError as error:
            raise InputError(
                f'This is not valid TOML: {error}. Write lines such as cpu = "EPYC 9554".'
            ) from error


def _with_plain_keys(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_plain_keys(item) for item in value]
    if not isinstance(value, dict):
        return value
    table: dict[str, Any] = {}
    for typed, item in value.items():
        key = re.sub(r"[ -]", "_", typed.strip().lower())
        key = "gpus" if key == "gpu" else key
        if key in table:
            raise InputError(f"The key '{key}' is given twice. Keep one.")
        table[key] = _with_plain_keys(item)
    return table


def _check_version(version: object) -> None:
    if not re.fullmatch(r"[1-9]\d{0,8}(\.0)?", str(version)):
        raise InputError(f"{version!r:.40} is not a version. Write version = {FILE_VERSION}.")
    if float(str(version)) > FILE_VERSION:
        raise InputError(
            f"This file has version {version}, and this llamaplan reads up to {FILE_VERSION}. "
            "Upgrade llamaplan."
        )


def _from_short_form(table: dict[str, Any]) -> Machine:
    refuse_unknown_keys(table, _SHORT_KEYS, "")
    if not table.keys() - {"name"}:
        raise InputError('No part is described. Add a line such as cpu = "EPYC 9554".')
    cores = _text(table, "cores")
    if cores is not None and not re.fullmatch(r"\s*-?\d{1,9}(\.0)?\s*", cores):
        raise InputError(f"'{cores:.40}' is not a number of cores. Write it as cores = 16.")
    machine = describe_machine(
        cpu=_text(table, "cpu"),
        ram=_text(table, "ram"),
        gpus=["none"] if table.get("gpus") == [] else _texts(table, "gpus"),
        cores=None if cores is None else int(float(cores)),
        rpc=_texts(table, "rpc"),
        os=_text(table, "os"),
        shell=_text(table, "shell"),
        ram_margin=_text(table, "ram_margin"),
        disk=_text(table, "disk"),
    )
    return replace(machine, name=printable(_text(table, "name") or ""))


def _text(table: dict[str, Any], key: str) -> str | None:
    return _as_text(table[key], key) if key in table else None


def _texts(table: dict[str, Any], key: str) -> list[str]:
    value = table.get(key, [])
    return [_as_text(item, key) for item in (value if isinstance(value, list) else [value])]


def _as_text(value: object, key: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InputError(f"'{key}' holds {value!r:.40}. Write its value as text in quotes.")
    return str(value)
