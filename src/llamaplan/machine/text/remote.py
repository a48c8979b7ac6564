"""RPC servers as devices. An address is only checked for its form, and never contacted."""

import re
from collections.abc import Sequence
from dataclasses import replace

from llamaplan.domain import Device, InputError
from llamaplan.machine.assembly.host import build_host
from llamaplan.machine.assembly.parts import WHOLE, Part
from llamaplan.machine.catalogue.cpus import find_chip
from llamaplan.machine.catalogue.gpus import find_card
from llamaplan.machine.text.cpus import parse_cpu
from llamaplan.machine.text.gpus import parse_gpus
from llamaplan.machine.text.phrase import NUMBER, Phrase, check_device_count
from llamaplan.machine.text.ram import parse_ram

_DEFAULT_GBITS = 1.0
_DEFAULT_LATENCY_MS = 0.3
_LOOPBACK_GBITS = 20.0
_LOOPBACK_LATENCY_MS = 0.05
_DEFAULT_SERVER_GIB = 16.0  # small on purpose: a server that is overfilled is killed
_SYSTEM_GIB = 2.0
_SYSTEM_SHARE = 0.05
# The RAM's words begin at its first size, kit, kind, rate or channel count.
_RAM_START = (
    r"(?i)(?<![\w.-])(-?\d{1,2} ?x ?)?-?[\d.]+ ?([gtm]i?b|ch)|\b(lp)?ddr\d|\b\w+[ -]channel"
)
_EXAMPLE = "'192.168.1.5:50052 RTX 3090 10GbE' or 'host:50052 cpu EPYC 7532 256GB 1GbE'"


def parse_remotes(
    texts: Sequence[str], *, beside: Sequence[Part[Device]] = ()
) -> tuple[Part[Device], ...]:
    """The devices `beside`, then those of these servers."""
    remotes = list(beside)
    for text in () if [text.strip().lower() for text in texts] == ["none"] else texts:
        devices = _parse_server(text)
        address = devices[0].value.address
        if any(part.value.address.lower() == address.lower() for part in remotes):
            raise InputError(
                f"The RPC server {address} is named twice. Give each server once; "
                "write its several GPUs as '2x RTX 3090' or 'RTX 3090 + RTX 3060'."
            )
        remotes += devices
        check_device_count(len(remotes))
    return tuple(remotes)


def is_address(text: str) -> bool:
    found = re.fullmatch(r"[A-Za-z0-9][\w.-]*:(\d{1,5})", text, re.ASCII)
    return found is not None and 0 < int(found[1]) < 65536


def _parse_server(text: str) -> list[Part[Device]]:
    address, _, rest = Phrase(text).typed.partition(" ")
    if not is_address(address := address.rstrip(",")):
        raise InputError(f"'{address}' is not an RPC server's host:port. Write it as {_EXAMPLE}.")
    phrase = Phrase(rest)
    gbits, latency_ms = _take_network(phrase)
    is_loopback = address.lower().startswith(("localhost:", "127."))
    usual_gbits = _LOOPBACK_GBITS if is_loopback else _DEFAULT_GBITS
    usual_ms = _LOOPBACK_LATENCY_MS if is_loopback else _DEFAULT_LATENCY_MS

    if phrase.take(r"^\s*(cpu)\b") or not _names_gpu(phrase.rest):
        devices = [_cpu_server(phrase.rest)]
    else:
        devices = list(build_host(None, None, parse_gpus([phrase.rest])).gpus)
    remotes = []
    for part in devices:
        device = replace(
            part.value,
            backend="RPC",
            unified=False,  # its memory is not this host's
            carved_mib=0.0,
            address=address,
            link=f"{gbits or usual_gbits:g}GbE",
            link_gbs=(gbits or usual_gbits) / 8,
            link_latency_us=(latency_ms or usual_ms) * 1000,
        )
        notes = tuple(note for note in part.notes if "PCIe" not in note)
        part = replace(part, value=device, notes=notes).knowing("link", "backend")
        if not gbits:
            part = part.assuming("link", note=f"assuming a link of {usual_gbits:g} Gb/s.")
        if not latency_ms:
            part = part.assuming("link_latency_us", note=f"assuming a {usual_ms:g} ms round trip.")
        remotes.append(part)
    return remotes


def _names_gpu(text: str) -> bool:
    """A CPU's name is not to be taken for an unknown card, though the word `cpu` is missing."""
    return bool(text) and (find_card(text) is not None or find_chip(text).match == "unknown")


def _take_network(phrase: Phrase) -> tuple[float | None, float | None]:
    gbits = latency_ms = None
    # With a small b, "Gb/s" is the network's bits; "GB/s" is the memory's bytes.
    if rate := phrase.take(rf"{NUMBER} ?([gm])(?:be|ige|bit(?:/s|s)?|bps|(?-i:(?<=[GM])b/s))\b"):
        gbits = phrase.checked(float(rate[0]) / (1000 if rate[1] == "m" else 1), "Gb/s")
    elif phrase.take(r"\b(gigabit|gbe)\b"):
        gbits = 1.0
    if delay := phrase.take(rf"{NUMBER} ?([muµμ])s\b"):
        latency_ms = phrase.checked(float(delay[0]) / (1 if delay[1] == "m" else 1000), "ms")
    return gbits, latency_ms


def _cpu_server(text: str) -> Part[Device]:
    start = re.search(_RAM_START, text)
    cpu_text = (text[: start.start()] if start else text).strip(" ,")
    ram = parse_ram(text[start.start() :]) if start else None
    host = build_host(parse_cpu(cpu_text) if cpu_text else None, ram, [])
    cpu = host.cpu.value
    size_gib = (ram and ram.size_gib) or _DEFAULT_SERVER_GIB
    system_gib = min(_SYSTEM_GIB + _SYSTEM_SHARE * size_gib, size_gib / 2)
    peak_gbs = host.ram.value.measured_gbs or host.ram.value.bandwidth_gbs
    # A multiply-add is two operations, on lanes of 32 bits.
    tflops = cpu.performance_cores * cpu.clock_ghz * cpu.vector_bits_per_cycle / 32 * 2 / 1000
    device = Device(
        name=cpu.name,
        backend="RPC",
        memory_mib=float(round((size_gib - system_gib) * 1024)),
        bandwidth_gbs=min(peak_gbs, cpu.fabric_gbs or peak_gbs),
        matrix_tflops=round(tflops, 3),
        link_gbs=0.0,
        has_matrix_units=False,
        remote_cpu=cpu,
    )
    part = Part(device, notes=host.cpu.notes, doubts=host.cpu.doubts)
    if WHOLE in host.cpu.assumed:
        part = part.assuming("remote_cpu")
    if host.ram.guesses("speed_mts") or host.ram.guesses("channels"):
        part = part.assuming("bandwidth_gbs", note=f"assuming RAM of {peak_gbs:g} GB/s.")
    if not (ram and ram.size_gib):
        note = f"assuming {size_gib:g} GiB of RAM. Give its size; what it reports is not used."
        part = part.doubting(note, "memory_mib")
    return part.noting(f"{system_gib:.1f} GiB of its RAM is left to its system.")
