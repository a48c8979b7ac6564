"""The machine behind a series."""

import re

from llamaplan.basics.text import printable
from llamaplan.cost import Layout, memory_of
from llamaplan.domain import InputError, Machine
from llamaplan.importing.cells import Unreadable
from llamaplan.importing.found import Hardware, StatedSeries
from llamaplan.machine import describe_machine
from llamaplan.machine.catalogue.gpus import find_card

MACHINE_OPTIONS = "--cpu, --ram and --gpu, or --machine"
_CPU_BACKENDS = {"cpu", "blas", "rpc", "zendnn"}
# Vulkan and SYCL builds are left out: packagers ship them to machines without a GPU.
_SURE_GPU_BACKENDS = {"cuda", "rocm", "metal", "mtl"}
_VRAM_SLACK = 1.05  # sizes from the catalogue are not exact


def listed_machine(hardware: Hardware) -> Machine:
    try:
        return describe_machine(
            cpu=hardware.cpu,
            ram=hardware.ram,
            gpus=hardware.gpus,
            cores=hardware.cores,
            rpc=hardware.remotes,
        )
    except InputError as error:
        raise InputError(
            f"The hardware that the text lists cannot be read. {error} "
            f"Or describe the machine with {MACHINE_OPTIONS}."
        ) from None


def used_no_gpu(series: StatedSeries) -> bool:
    backends = set(series.hardware.backends)
    return bool(backends) and backends <= _CPU_BACKENDS and not series.settings.rpc_servers


def contradiction(series: StatedSeries, machine: Machine) -> str | None:
    """Why the series plainly did not run on this machine, as a clause."""
    hardware, settings, cpu = series.hardware, series.settings, machine.cpu
    printed_numbers, own_numbers = _part_numbers(hardware.cpu_info), _part_numbers(cpu.name)
    makers = {_cpu_maker(hardware.cpu_info), _cpu_maker(cpu.name)} - {None}
    if len(makers) > 1 or (printed_numbers and own_numbers and not printed_numbers & own_numbers):
        return printable(f"it ran on a {hardware.cpu_info[:80]}")
    own_cards = {_card_name(gpu.name) for gpu in machine.gpus}
    printed_cards = {_card_name(name) for name in hardware.gpu_info} - {None}
    if (
        _offloads(series)
        and printed_cards
        and None not in own_cards
        and not printed_cards & own_cards
    ):
        return printable(f"it ran on a {hardware.gpu_info[0][:80]}")
    if _used_a_gpu(series) and not machine.gpus:
        return "it ran on a GPU"
    threads = max(settings.threads or 0, settings.batch_threads or 0)
    if threads > cpu.cores * cpu.threads_per_core:
        return f"it ran on {threads} threads"
    return None


def check_could_run(series: StatedSeries, layout: Layout) -> None:
    """A run stored with a placement that it cannot have had would bend the calibration."""
    if _used_a_gpu(series) and not layout.setup.machine.gpus:
        raise Unreadable("it ran on a GPU; name it with --gpu, or deny it with -- -dev none")
    for site, row in zip(layout.placement.sites, memory_of(layout).gpus, strict=True):
        if not site.device.unified and row.weights_mib > _VRAM_SLACK * row.capacity_mib:
            raise Unreadable(
                f"its flags put {row.weights_mib / 1024:.0f} GiB of weights on {row.device}, which "
                f"holds {row.capacity_mib / 1024:.0f}; check --gpu, or give the flags after --"
            )


def _offloads(series: StatedSeries) -> bool:
    return series.settings.gpu_layers != 0 and series.settings.devices != ()


def _used_a_gpu(series: StatedSeries) -> bool:
    return _offloads(series) and bool(_SURE_GPU_BACKENDS & set(series.hardware.backends))


def _part_numbers(name: str) -> set[str]:
    """`7950x` in "AMD Ryzen 9 7950X 16-Core Processor"; `m2` in "Apple M2 Ultra"."""
    return set(re.findall(r"\b(?:[a-z]?\d{3,5}[a-z0-9]{0,4}|m\d)\b", name[:200].lower()))


def _cpu_maker(name: str) -> str | None:
    words = set(re.findall(r"[a-z]+", name[:200].lower().rpartition(", ")[2]))  # after "MKL, "
    makers = {"amd": {"amd", "epyc", "ryzen"}, "intel": {"intel", "xeon"}, "apple": {"apple"}}
    return next((maker for maker, own in makers.items() if words & own), None)


def _card_name(name: str) -> str | None:
    match = find_card(name[:200].partition(" (")[0])
    return match.card.name if match else None
