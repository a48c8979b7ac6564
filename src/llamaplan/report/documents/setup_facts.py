"""The engine and the hardware, spelled so that `describe_machine` reads them back.

Only what is known goes into a value. What was assumed follows it as a remark, so that it does
not come back as a fact.
"""

from llamaplan.domain import Build, Cpu, Device, Machine, Ram
from llamaplan.machine.assembly.parts import WHOLE, Part, take_apart
from llamaplan.machine.catalogue.gpus import find_card
from llamaplan.machine.links import Pcie
from llamaplan.report.documents.blocks import Fact

Words = list[tuple[str, bool]]  # each with whether it was assumed


def setup_facts(machine: Machine, build: Build) -> list[Fact]:
    parts = take_apart(machine)
    cpu = parts.cpu
    return [
        _engine(build),
        _fact("CPU", [(_cpu_name(cpu.value), WHOLE in cpu.assumed)]),
        _fact("Cores", [(str(cpu.value.cores), "cores" in cpu.assumed)]),
        _fact("RAM", _ram_words(parts.ram)),
        *([_fact("GPU", _gpu_words(gpu)) for gpu in parts.gpus] or [Fact("GPU", "none")]),
        *(_fact("Remote device", _remote_words(remote)) for remote in parts.remotes),
    ]


def _fact(label: str, words: Words) -> Fact:
    known = " ".join(word for word, is_assumed in words if word and not is_assumed)
    assumed = " ".join(word for word, is_assumed in words if word and is_assumed)
    if not known:
        return Fact(f"{label} (assumed)", assumed)
    return Fact(label, known, f"(assumed: {assumed})" if assumed else "")


def _engine(build: Build) -> Fact:
    details = [f"commit {build.commit}"] if build.number and build.commit else []
    if build.cpu_features:
        details.append(f"built with {' '.join(build.cpu_features)}")
    if build.folder is None:
        details.append("described, not run")
    return Fact("Engine", build.label, f"({'; '.join(details)})" if details else "")


def _cpu_name(cpu: Cpu) -> str:
    return f"{cpu.sockets}x {cpu.name}" if cpu.sockets > 1 else cpu.name


def _ram_words(part: Part[Ram]) -> Words:
    ram = part.value
    words = [
        (f"{round(ram.size_gib, 2):g} GiB", "size_gib" in part.assumed),
        ("-".join(map(str, filter(None, (ram.kind, ram.speed_mts)))), "speed_mts" in part.assumed),
        (f"{ram.channels}ch" if ram.channels else "", "channels" in part.assumed),
    ]
    if not (ram.speed_mts and ram.channels):
        words.append((f"{ram.bandwidth_gbs:g}GB/s", part.guesses("bandwidth_gbs")))
    if ram.measured_gbs:
        words.append((f"measured {ram.measured_gbs:g}GB/s", False))
    return words


def _gpu_words(part: Part[Device]) -> Words:
    gpu = part.value
    size = f"{round(gpu.memory_mib / 1024) or 1}GB"
    if gpu.carved_mib > gpu.memory_mib / 4:
        size = f"{gpu.carved_mib / 1024:.0f}GB carve-out"
    words = [
        (gpu.name, False),
        (size, "memory_mib" in part.assumed),
        (gpu.link if Pcie.from_label(gpu.link) else "", "link" in part.assumed),
        (gpu.backend, "backend" in part.assumed),
    ]
    if not find_card(gpu.name):
        words.append((f"{gpu.bandwidth_gbs:g}GB/s", part.guesses("bandwidth_gbs")))
        words.append((f"{gpu.matrix_tflops:g}TFLOPS", part.guesses("matrix_tflops")))
    return words


def _remote_words(part: Part[Device]) -> Words:
    remote = part.value
    return [
        (f"{remote.address} {remote.name}", False),
        (f"{round(remote.memory_mib / 1024)}GB", "memory_mib" in part.assumed),
        (remote.link, part.guesses("link")),
        (f"{remote.link_latency_us / 1000:g}ms", part.guesses("link_latency_us")),
    ]
