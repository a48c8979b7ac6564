"""A CPU from its description."""

from dataclasses import dataclass, replace

from llamaplan.domain import Cpu, InputError
from llamaplan.machine.assembly.parts import WHOLE, Part
from llamaplan.machine.catalogue.cpus import Chip, Platform, find_chip, spare_words
from llamaplan.machine.text.phrase import COUNT, NUMBER, Phrase, unread

_CORE_WORDS = {"dual": 2, "quad": 4, "six": 6, "hexa": 6, "eight": 8, "octa": 8, "twelve": 12}


@dataclass(frozen=True, slots=True)
class CpuSpec:
    """What was said of a CPU. None: nothing."""

    name: str = ""
    sockets: int = 1
    cores_per_socket: int | None = None
    clock_ghz: float | None = None
    gpu_cores: int | None = None  # "M3 Max 30-core GPU"
    ram_gib: float | None = None  # "M3 Max 64GB"


def parse_cpu(text: str) -> CpuSpec:
    phrase = Phrase(text)
    if not phrase.rest:
        raise InputError("The CPU's name is empty. Write it as 'EPYC 9554' or '32 cores'.")
    # The system's name for a chip ends in its base clock, which is not the one that it runs at.
    phrase.drop(r"(?<=cpu )\s*@ ?[\d.]+ ?ghz|\b(w/|with) radeon\b.*")
    sockets = _take_sockets(phrase)
    gpu_cores = phrase.take_whole_number("cores? gpu|gpu cores", "cores")
    cores = phrase.take_whole_number(r"cores?(?! (?:i\d|ultra))", "cores")
    if spelled := phrase.take(rf"\b({'|'.join(_CORE_WORDS)})[ -]core\b"):
        cores = _CORE_WORDS[spelled[0]]
    if short := phrase.take(r"(?<![\w.-])(\d{1,3})c(?: ?/? ?\d{1,3}t)?\b"):
        cores = int(phrase.checked(int(short[0]), "cores"))
    phrase.drop(rf"{NUMBER}[ -]?threads?\b|\b(cpu|processor|socket)s?\b")
    clock_ghz = phrase.take_number("ghz", "GHz")
    size = phrase.take(rf"{NUMBER} ?gi?b\b(?: ram\b)?")
    ram_gib = phrase.checked(float(size[0]), "GiB") if size else None
    return CpuSpec(phrase.rest, sockets or 1, cores, clock_ghz, gpu_cores, ram_gib)


def _take_sockets(phrase: Phrase) -> int | None:
    """`2x`, `dual`, `2 sockets`, `2P` or `x2`."""
    counts = []
    for pattern in (
        # "Core 2 CPU" and "Xeon 6 processor" are names.
        rf"{COUNT}[ -]?(?:sockets?|cpus|processors|way)\b",
        r"(?<![\w.-])([1248])[ps]\b(?!\W*(?:\d+e\b|cores?))",  # not a hybrid's 2P+8E
        r"\sx ?(\d{1,2})\s*$",
        r"\s\(?(\d) ?x\)?\s*$",
        r"\s(dual|quad)(?:[ -]cpu)?\s*$",
        r"^\s*([1-8]) (?=epyc|xeon|amd|intel)",
    ):
        if found := phrase.take(pattern):
            counts.append(phrase.count(found[0], "sockets"))
    if leading := phrase.take_leading_count("sockets"):
        counts.append(leading)
    if len(set(counts)) > 1:
        raise InputError(
            f"'{phrase.typed}' gives two counts of sockets. Keep one, as in '2x NAME'."
        )
    return counts[0] if counts else None


def build_cpu(spec: CpuSpec, chip: Chip) -> Part[Cpu]:
    one, sockets = chip.cpu, spec.sockets
    listed = chip.match == "listed"
    cpu = replace(
        one,
        name=one.name if listed else spec.name or "Unknown CPU",
        cores=one.cores * sockets,
        efficiency_cores=one.efficiency_cores * sockets,
        sockets=sockets,
        numa_nodes=one.numa_nodes * sockets,
        clock_ghz=spec.clock_ghz or one.clock_ghz,
        fabric_gbs=one.fabric_gbs and one.fabric_gbs * sockets,
        cache_mib=one.cache_mib * sockets,
    )
    if spec.cores_per_socket:
        cores = spec.cores_per_socket * sockets
        if listed and spec.cores_per_socket == cpu.cores:
            cores = cpu.cores  # "2x EPYC 9355 64 cores" counts both
        elif listed:
            check_cores(cpu, cores)
        cpu = with_cores(cpu, cores)
    part = Part(cpu)
    if listed:
        if spare := spare_words(spec.name, chip):
            part = part.doubting(unread(spare))
        return part.doubting(f"{cpu.name} is {chip.guess}.", WHOLE) if chip.guess else part
    if not spec.cores_per_socket:
        part = part.assuming("cores")
    if chip.match == "family":
        note = f"{cpu.name} is not listed; its figures are those of the {one.name} ({chip.family})."
        return part.doubting(note, "clock_ghz", "fabric_gbs", "cache_mib")
    cause = f"'{spec.name}' is not in the catalogue" if spec.name else "none is named"
    default = f"a {chip.family} CPU with AVX2 at {cpu.clock_ghz:g} GHz"
    return part.doubting(f"{cause}; assuming {default}.", WHOLE)


def check_cores(cpu: Cpu, cores: int) -> None:
    if cores > cpu.cores:
        raise InputError(
            f"{cores} cores is more than the {cpu.cores} of {cpu.sockets}x {cpu.name}. "
            "Count physical cores, not threads; write two sockets as '2x NAME'."
        )


def with_cores(cpu: Cpu, cores: int) -> Cpu:
    """A run with fewer cores takes the fast ones, and they still reach every die's link."""
    slow = min(cpu.efficiency_cores, max(0, cores - cpu.performance_cores))
    return replace(cpu, cores=cores, efficiency_cores=slow)


def platform_of(cpu: Cpu) -> Platform:
    return find_chip(cpu.name, cpu.cores // cpu.sockets).platform
