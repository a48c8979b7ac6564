"""What the page draws, beyond a result's usual keys."""

from collections.abc import Sequence
from dataclasses import asdict

from llamaplan.dialects import block_ranges, shell_line
from llamaplan.domain import HOST, Measurement, Placement, Prediction, Tuning
from llamaplan.domain.verdict_warnings import blocks_loading
from llamaplan.report.history_files import flags_of
from llamaplan.report.json.results import Json, point_json, to_json
from llamaplan.report.memory_rows import memory_rows


def drawn_json(
    found: Prediction, placement: Placement, curve: Prediction, runs: Sequence[Measurement]
) -> Json:
    """`curve` is the same settings at many depths."""
    names = {site.name: site.device.name for site in placement.sites} | {HOST: "RAM"}
    return to_json(found) | {
        "loads": not blocks_loading(found.warnings),
        "shown_memory": [asdict(row) | {"total_mib": row.total_mib} for row in memory_rows(found)],
        "remote_command_lines": [shell_line(remote.command) for remote in found.remote_commands],
        "devices": [_device(found, device, name) for device, name in names.items()],
        "curve": to_json(curve)["speed"],
        "measured": [
            point_json(point)
            | {
                "flags": shell_line(flags_of(run)),
                "stand_in": run.stand_in,
            }
            for run in runs
            for point in run.run.points
        ],
    }


def _device(found: Prediction, device: str, name: str) -> Json:
    return {
        "device": device,
        "name": name,
        "layers": block_ranges(b.block for b in found.blocks if b.device == device),
        "experts": block_ranges(b.block for b in found.blocks if device in b.expert_devices),
    }


def stored_tuning_json(created: str, run: Tuning) -> Json:
    shell = run.winner.machine.command_shell
    return to_json(run) | {
        "created": created,
        "keeps_baseline": run.keeps_baseline,
        "baseline_command_line": shell_line(run.baseline_command, run.baseline_variables, shell),
        "has_baseline_command": run.has_baseline_command,
    }
