"""A machine as a table of all its fields, and back again with every field checked."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import asdict, fields
from typing import Any

from llamaplan.basics.text import printable
from llamaplan.domain import Cpu, Device, Disk, InputError, Machine, Ram
from llamaplan.machine.assembly.parts import check_system
from llamaplan.machine.text.phrase import LIMITS, check_device_count
from llamaplan.machine.text.remote import is_address

_RATE = (1e-5, 1e9)
_RANGES = {
    "cores": LIMITS["cores"],
    "efficiency_cores": (0, LIMITS["cores"][1]),
    "threads_per_core": (1, 8),
    "sockets": LIMITS["sockets"],
    "numa_nodes": (1, 256),
    "clock_ghz": LIMITS["GHz"],
    "vector_bits_per_cycle": (32, 16384),
    "cache_mib": (0, 1e6),
    "size_gib": LIMITS["GiB"],
    "speed_mts": (0, LIMITS["MT/s"][1]),
    "channels": (0, LIMITS["channels"][1]),
    "memory_mib": (1, LIMITS["GiB"][1] * 1024),
    **dict.fromkeys(("used_mib", "carved_mib", "ram_margin_mib"), (0, LIMITS["GiB"][1] * 1024)),
    "link_latency_us": (0, LIMITS["ms"][1] * 1000),
    **dict.fromkeys(("fabric_gbs", "bandwidth_gbs", "measured_gbs", "link_gbs"), _RATE),
    **dict.fromkeys(("matrix_tflops", "read_gbs"), _RATE),
}
_TABLES: dict[str, type[Cpu | Ram | Device | Disk]] = {
    "cpu": Cpu,
    "ram": Ram,
    "gpus": Device,
    "remote_cpu": Cpu,
    "disk": Disk,
}
# A file can be carried to another machine, so it never says that it is this one.
_TOP_KEYS = [field.name for field in fields(Machine) if field.name != "is_local"]


def to_full_form(machine: Machine) -> dict[str, Any]:
    table = asdict(machine, dict_factory=lambda items: {k: v for k, v in items if v is not None})
    return {key: table[key] for key in _TOP_KEYS if key in table}


def from_full_form(table: dict[str, Any]) -> Machine:
    from pydantic import TypeAdapter, ValidationError

    _check_keys(table, _TOP_KEYS, "")
    try:
        # By way of JSON, whose strict mode takes lists and tables but never true for a number.
        machine = TypeAdapter(Machine).validate_json(json.dumps(table, default=str), strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"{'.'.join(map(str, first['loc']))}: {first['msg']}. Correct it, or write every "
            'part as text, such as cpu = "EPYC 9554".'
        ) from error
    _check_values(to_full_form(machine), "")
    _check_agreement(machine)
    return machine


def refuse_unknown_keys(table: Mapping[str, Any], known: Collection[str], path: str) -> None:
    for key in table:
        if key not in known:
            raise InputError(f"The key '{path}{key:.60}' is unknown. Use {', '.join(known)}.")


def _check_keys(table: Mapping[str, Any], known: Collection[str], path: str) -> None:
    refuse_unknown_keys(table, known, path)
    for key in table.keys() & _TABLES:
        for inner in table[key] if isinstance(table[key], list) else [table[key]]:
            if isinstance(inner, dict):
                _check_keys(inner, [field.name for field in fields(_TABLES[key])], f"{path}{key}.")


def _check_values(value: object, path: str) -> None:
    if isinstance(value, dict | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _check_values(item, f"{path}.{key}".lstrip("."))
    elif isinstance(value, str):
        if value != printable(value):
            raise InputError(f"{path} holds a control character. Remove it.")
    elif isinstance(value, int | float) and not isinstance(value, bool):
        low, high = _RANGES[path.rpartition(".")[2]]
        if not low <= value <= high:
            raise InputError(f"{path} cannot be {value}. Give between {low:g} and {high:g}.")


def _check_agreement(machine: Machine) -> None:
    check_device_count(len(machine.gpus))
    check_system(machine)
    for cpu in (machine.cpu, *(gpu.remote_cpu for gpu in machine.gpus if gpu.remote_cpu)):
        if cpu.performance_cores < 1:
            raise InputError("efficiency_cores must be fewer than cores, which includes them.")
    is_remote = [gpu.backend == "RPC" for gpu in machine.gpus]
    if is_remote != sorted(is_remote, reverse=True):
        raise InputError("An RPC server follows a local GPU. List the servers first.")
    for index, gpu in enumerate(machine.gpus):
        if not (is_address(gpu.address) if is_remote[index] else not gpu.address):
            raise InputError(f"gpus.{index}.address: give host:port, and only with backend RPC.")
        if not re.fullmatch(r"\w*", gpu.engine_name):
            raise InputError(f"gpus.{index}.engine_name is not a device's. Write it as CUDA0.")
        for field in ("used_mib", "carved_mib"):
            if getattr(gpu, field) > gpu.memory_mib:
                raise InputError(f"gpus.{index}.{field} is more than its memory_mib. Lower it.")
