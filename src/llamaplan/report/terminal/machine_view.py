"""A machine, and its calibration, in the terminal."""

from pathlib import Path

from rich.console import Group, RenderableType
from rich.text import Text

from llamaplan.basics.sizes import short_duration
from llamaplan.calibration.results import Calibration
from llamaplan.cost.memory.room import pool_mib
from llamaplan.domain import Machine
from llamaplan.machine import summary
from llamaplan.planning.advice import machine_warnings
from llamaplan.report.figures import gib, speed
from llamaplan.report.terminal.layout import BLANK, bullets, doubts, line, table


def machine_view(machine: Machine, saved_to: Path | None = None) -> RenderableType:
    cpu, ram = machine.cpu, machine.ram
    slow_cores = f" ({cpu.efficiency_cores} of them E-cores)" if cpu.efficiency_cores else ""
    memory = f"{ram.kind}-{ram.speed_mts}, {ram.channels} channels, " if ram.speed_mts else ""
    facts = [
        ("System", f"{machine.system}, commands for {machine.command_shell}", ""),
        ("CPU", cpu.name, "cpu"),
        ("  cores", f"{cpu.cores}{slow_cores}", "cpu.cores"),
        ("  clock", f"{cpu.clock_ghz:g} GHz, {cpu.isa}", "cpu.clock_ghz cpu.isa"),
        ("  sockets", f"{cpu.sockets}, NUMA nodes: {cpu.numa_nodes}", "cpu.sockets cpu.numa_nodes"),
        ("RAM", f"{ram.size_gib:.4g} GiB", "ram ram.size_gib"),
        (
            "  speed",
            f"{memory}{ram.bandwidth_gbs:.0f} GB/s",
            "ram ram.kind ram.speed_mts ram.channels",
        ),
    ]
    kept_mib = ram.size_gib * 1024 - pool_mib(machine)
    facts.append(("  kept", f"{gib(kept_mib)} GiB for the system (--ram-margin)", ""))
    for index, gpu in enumerate(machine.gpus):
        path = f"gpus.{index}"
        used = f", {gib(gpu.used_mib)} in use" if gpu.used_mib else ""
        size = f"{gib(gpu.memory_mib)} GiB"
        if gpu.unified:
            carved = f" ({gib(gpu.carved_mib)} carved out)" if gpu.carved_mib else ""
            size = f"up to {size} of the RAM{carved}"
        rates = f"{gpu.bandwidth_gbs:.0f} GB/s, {gpu.matrix_tflops:g} TFLOPS"
        facts += [
            (f"GPU {index}", f"{gpu.name} ({gpu.address or gpu.engine_name or gpu.backend})", path),
            ("  memory", size + used, f"{path} {path}.memory_mib"),
            ("  speed", rates, f"{path} {path}.bandwidth_gbs {path}.matrix_tflops"),
        ]
        if not gpu.unified:
            facts.append(("  link", f"{gpu.link}, {gpu.link_gbs:.3g} GB/s", f"{path}.link"))
    rows: list[list[str | Text]] = [
        [
            label,
            value,
            line("assumed" if set(paths.split()) & set(machine.assumed) else "", "yellow"),
        ]
        for label, value, paths in facts
    ]
    return Group(
        line(summary(machine), "bold"),
        doubts(machine_warnings(machine)),
        BLANK,
        table(("", "", ""), rows, left=3),
        bullets("Notes", machine.notes),
        *([BLANK, line(f"Saved to {saved_to}.")] if saved_to else []),
    )


def calibration_view(result: Calibration) -> RenderableType:
    before, after = result.errors
    rows = [
        (
            ""
            if index and reading.purpose == result.readings[index - 1].purpose
            else reading.purpose,
            reading.point.probe.label,
            *map(speed, (reading.point.tps, reading.shipped_tps, reading.fitted_tps)),
        )
        for index, reading in enumerate(result.readings)
    ]
    return Group(
        line(
            f"Calibrated in {short_duration(result.seconds)}. On these runs, the median error "
            f"went from {before:.0%} to {after:.0%}.",
            "bold",
        ),
        line(f"{result.build.label} on {summary(result.machine)}", "dim"),
        BLANK,
        table(("tokens a second", "test", "measured", "before", "after"), rows, left=2),
        BLANK,
        line("plan, predict and compare now use these runs for this machine and build."),
        bullets("Warnings", result.warnings, "yellow"),
    )
