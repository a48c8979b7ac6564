"""A service in a Docker Compose file."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from llamaplan.domain import CodedWarning, InputError, Warn
from llamaplan.launchers.calls import Container, unresolved
from llamaplan.launchers.docker import IMAGE_PORT, contained, mounts_of
from llamaplan.launchers.launch import Launch, cannot_merge, overriding_variables
from llamaplan.launchers.programs import container_calls
from llamaplan.launchers.scope import Scope
from llamaplan.launchers.sh import nested_calls
from llamaplan.launchers.yaml_edits import unmistakable, with_entry
from llamaplan.launchers.yaml_values import YamlError, as_list, as_mapping, as_text, read_yaml

_VARIABLE = re.compile(r"\$\$|\$([A-Za-z_]\w*)|\$\{(\w+)(?:(:?[-+?])((?:[^{}]|\{[^{}]*\})*))?\}")
_LIMITS = ("cpus", "cpuset", "mem_limit", "memory")
_ALL_NVIDIA = {"driver": "nvidia", "count": "all", "capabilities": ["gpu"]}


def compose_file(launch: Launch, existing: str = "") -> str:
    """A service with the same name keeps its other keys, volumes, ports and variables."""
    name, inner = service_name(launch), contained(launch)
    try:
        config = read_yaml(existing) or {}
    except YamlError as cause:
        raise cannot_merge(str(cause)) from None
    if not isinstance(config, Mapping) or (config and "services" not in config):
        raise cannot_merge("it is no compose file, which has a mapping named services")
    old = as_mapping(as_mapping(config.get("services")).get(name))
    volumes = list(map(_escaped, inner.volumes))
    targets = {target for _, target in mounts_of(volumes)}
    kept = [v for v in as_list(old.get("volumes")) if not targets & {t for _, t in _mounts([v])}]
    first_port = next(iter(as_list(old.get("ports"))), IMAGE_PORT)
    port = (
        str(as_mapping(first_port).get("target", first_port)).rpartition(":")[2].partition("/")[0]
    )
    own_port = ["--port", port] if port.isdecimal() and int(port[:9]) != IMAGE_PORT else []
    changes: dict[str, object] = {
        "image": inner.image,
        "command": [_escaped(word) for group in inner.groups for word in group] + own_port,
        "ports": old.get("ports") or [_escaped(inner.published)],
        "volumes": [*kept, *volumes],
    }
    if launch.environment:
        own = {variable: _escaped(value) for variable, value in launch.environment}
        changes["environment"] = _variables(old) | own
    if inner.has_nvidia and not _has_gpus(old):
        reserved = {"resources": {"reservations": {"devices": [_ALL_NVIDIA]}}}
        changes |= {"gpus": "all"} if "deploy" in old else {"deploy": reserved}
    if inner.devices and "devices" not in old:
        changes["devices"] = [f"{device}:{device}" for device in inner.devices]
    if inner.locks_memory:
        changes["ulimits"] = {**as_mapping(old.get("ulimits")), "memlock": -1}
    text = with_entry(existing or "\n".join([*launch.comments, ""]), ("services", name), changes)
    for volume, _ in mounts_of(volumes):
        if re.fullmatch(r"[\w-]+", volume):  # a named one must be declared
            is_new = "volumes" not in config and not text.lstrip().startswith("{")
            text = with_entry(f"{text}volumes:\n" if is_new else text, ("volumes", volume), {})
    return text


def service_name(launch: Launch) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]+", launch.name):
        raise InputError(
            f"A service cannot be named {launch.name!r}. Give --name letters, digits and dashes."
        )
    return launch.name


def compose_cautions(launch: Launch, text: str) -> Iterator[CodedWarning]:
    service = read_yaml(text)["services"][service_name(launch)]
    found = overriding_variables(launch, _variables(service))
    found += [key for key in ("entrypoint", "env_file", *_LIMITS) if key in service]
    found += ["device_ids"] if _gpu_ids(service) else []
    if found:
        yield Warn.PLAN_OVERRIDDEN(where="The service", settings=", ".join(found))


def _escaped(text: str) -> str:
    return unmistakable(text.replace("$", "$$"))


def read_compose(text: str, scope: Scope) -> None:
    config = as_mapping(read_yaml(text))
    services = {"": config} if "image" in config else as_mapping(config.get("services", config))
    has_dot_env = scope.origin.file and (scope.origin.file.parent / ".env").is_file()
    unread = [".env"] if has_dot_env and re.search(r"\$[{\w]", text) else []
    for name, service in ((as_text(n), as_mapping(own)) for n, own in services.items()):
        resources = as_mapping(as_mapping(service.get("deploy")).get("resources"))
        limits = {**service, **as_mapping(resources.get("limits"))}
        container = Container(
            _filled(as_text(service.get("image"))),
            tuple((_filled(host), inside) for host, inside in _mounts(service.get("volumes"))),
            has_gpus=_has_gpus(service) or "devices" in service,
            gpu_ids=_gpu_ids(service),
            limits=tuple(f"{key}: {as_text(limits[key])}" for key in _LIMITS if key in limits),
        )
        variables = {
            variable: unresolved(f"${variable}") if value is None else _filled(as_text(value))
            for variable, value in _variables(service).items()
        }
        files = [as_text(as_mapping(f).get("path", f)) for f in as_list(service.get("env_file"))]
        files += ["the service that it extends"] if "extends" in service else []
        entrypoint, command = (_words(service.get(key)) for key in ("entrypoint", "command"))
        scope.step(len(command) + len(variables) + len(container.mounts))
        calls = container_calls(
            container, entrypoint, command, variables, partial(nested_calls, scope), unread + files
        )
        scope.add(replace(call, name=name) for call in calls)


def _filled(text: str) -> str:
    """As if no variable were set where compose is started."""

    def value(found: re.Match[str]) -> str:
        if found[0] == "$$" or (found[3] or "").endswith("+"):
            return "$" if found[0] == "$$" else ""
        is_default = (found[3] or "").endswith("-")
        return _filled(found[4]) if is_default else unresolved(f"${found[1] or found[2]}")

    return _VARIABLE.sub(value, text)


def _words(command: object) -> list[str]:
    if not isinstance(command, str):
        return [_filled(as_text(word)) for word in as_list(command)]
    try:
        return shlex.split(_filled(command))
    except ValueError:
        raise YamlError("a quote in a service's command is not closed") from None


def _variables(service: Mapping[str, Any]) -> dict[str, object]:
    given = service.get("environment")
    if isinstance(given, Mapping):
        return {as_text(name): value for name, value in given.items()}
    pairs = (as_text(line).partition("=") for line in as_list(given))
    return {name: value if has_value else None for name, has_value, value in pairs}


def _mounts(volumes: object) -> Iterator[tuple[str, str]]:
    for volume in as_list(volumes):
        if isinstance(volume, Mapping):
            yield as_text(volume.get("source")), as_text(volume.get("target"))
        else:
            yield from mounts_of([re.sub(r"\$\{[^}]*\}", lambda m: _filled(m[0]), as_text(volume))])


def _reserved(service: Mapping[str, Any]) -> list[Any]:
    resources = as_mapping(as_mapping(service.get("deploy")).get("resources"))
    devices = as_mapping(resources.get("reservations")).get("devices")
    return [*as_list(devices), *as_list(service.get("gpus"))]


def _has_gpus(service: Mapping[str, Any]) -> bool:
    return bool(_reserved(service) or service.get("runtime") or service.get("privileged"))


def _gpu_ids(service: Mapping[str, Any]) -> str:
    lists = (as_list(as_mapping(device).get("device_ids")) for device in _reserved(service)[:64])
    ids = ",".join(as_text(number) for numbers in lists for number in numbers[:64])
    return ids if re.fullmatch(r"[\d,]+", ids) else ""
