"""The devices that a run uses, in its order and under its names."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import count

from llamaplan.cost.setup import Setup
from llamaplan.domain import Device, InputError, Machine, Settings, Site

_PREFIXES = {"Metal": "MTL"}
_VISIBILITY_VARIABLES = {
    "CUDA_VISIBLE_DEVICES": ("CUDA", "ROCm"),
    "HIP_VISIBLE_DEVICES": ("ROCm",),
    "ROCR_VISIBLE_DEVICES": ("ROCm",),
    "GGML_VK_VISIBLE_DEVICES": ("Vulkan",),
}


def sites_for(setup: Setup, settings: Settings) -> tuple[Site, ...]:
    listed = listed_sites(setup, settings.environment, settings.rpc_servers)
    if settings.devices is None:
        listed = default_sites(listed)
    else:
        by_name = {site.name: site for site in listed}
        for name in settings.devices:
            if name not in by_name:
                raise unknown_device(name, "-dev", [*by_name, "none"])
        listed = tuple(by_name[name] for name in dict.fromkeys(settings.devices))
    if settings.split_mode == "none" and listed:
        if settings.main_gpu >= len(listed):
            raise unknown_device(str(settings.main_gpu), "-mg", list(map(str, range(len(listed)))))
        return (listed[settings.main_gpu],)
    return listed


def default_sites(listed: Sequence[Site]) -> tuple[Site, ...]:
    """Those used without -dev. Unless the engine has said, an integrated GPU is only when alone."""
    has_card = any(site.device.is_card for site in listed)

    def is_used(device: Device) -> bool:
        if device.used_unasked is not None and has_card:
            return device.used_unasked
        return not (has_card and device.shares_host_ram)

    return tuple(site for site in listed if is_used(site.device))


def unknown_device(name: str, flag: str, known: list[str]) -> InputError:
    return InputError(
        f"{flag} names the device {name}, but this machine offers {', '.join(known)}. "
        "Use one of those, or describe the missing GPU with --gpu."
    )


def free_mib(site: Site) -> float:
    return max(site.device.memory_mib - site.device.used_mib, 1.0)


def listed_sites(
    setup: Setup, environment: tuple[tuple[str, str], ...], servers: tuple[str, ...]
) -> tuple[Site, ...]:
    """Every device that the engine would list."""
    traits = setup.traits
    return _listed(
        setup.machine, environment, servers, traits.lists_remote_first, traits.mixes_backends
    )


@lru_cache(maxsize=64)  # not by the setup, which equals no other and would keep its model alive
def _listed(
    machine: Machine,
    environment: tuple[tuple[str, str], ...],
    servers: tuple[str, ...],
    remote_first: bool,
    mixes_backends: bool,
) -> tuple[Site, ...]:
    local = [gpu for gpu in machine.gpus if not gpu.address]
    if not mixes_backends and any(gpu.is_card for gpu in local):
        local = [gpu for gpu in local if gpu.is_card or gpu.used_unasked]
    for variable, value in environment:
        local = _visible(local, _VISIBILITY_VARIABLES.get(variable, ()), value)
    taken = {*machine.left_out, *(gpu.engine_name for gpu in local)}
    sites = []
    for gpu in local:
        names = (f"{_PREFIXES.get(gpu.backend, gpu.backend)}{number}" for number in count())
        name = gpu.engine_name or next(name for name in names if name not in taken)
        taken.add(name)
        sites.append(Site(name, name, gpu))

    by_address = {gpu.address: gpu for gpu in machine.gpus if gpu.address}
    remote = []
    for index, address in enumerate(servers):
        if address not in by_address:
            raise InputError(
                f"--rpc names {address}, which the machine does not describe. Add it before "
                f'the flags, as in --rpc "{address} RTX 3090 10GbE".'
            )
        buffer = f"RPC0[{address}]"  # the number is the device's on that server
        remote.append(Site(f"RPC{index}" if remote_first else buffer, buffer, by_address[address]))
    return (*remote, *sites) if remote_first else (*sites, *remote)


def _visible(gpus: list[Device], backends: tuple[str, ...], value: str) -> list[Device]:
    affected = [gpu for gpu in gpus if gpu.backend in backends]
    if not affected:
        return gpus
    picks = [pick.strip() for pick in value.split(",") if pick.strip() not in ("", "-1")]
    if all(pick.isdecimal() and int(pick) < len(affected) for pick in picks):
        chosen = [affected[int(pick)] for pick in picks]
    else:  # it counts cards that the description leaves out: those described are the visible ones
        chosen = affected[: len(picks)]
    others = [gpu for gpu in gpus if gpu.backend not in backends]
    return [replace(gpu, engine_name="") for gpu in chosen] + others
