import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from rich.console import Group, RenderableType

from llamaplan.basics.text import decode
from llamaplan.cli import options
from llamaplan.cli.history_command import counted, measurement_json, measurements_view
from llamaplan.cli.output import print_json, print_view
from llamaplan.domain import Measurement
from llamaplan.importing import MAX_IMPORT_BYTES, Skipped
from llamaplan.importing.limits import check_limit
from llamaplan.report.layout import bullets, line
from llamaplan.workflows.import_results import Imported
from llamaplan.workflows.import_results import import_results as import_into_store
from llamaplan.workflows.setups import this_machine

_MOST_LINES_NAMED = 12


def import_results(
    file: Annotated[
        str,
        Parameter(help="A table, a log or a whole post; - is stdin.", allow_leading_hyphen=True),
    ],
    /,
    *,
    model: Annotated[
        str | None, Parameter(help="As for plan. The quant may be left to the text.")
    ] = None,
    engine: options.EngineName = None,
    as_json: options.AsJson = False,
    machine: options.MachineOptions = options.THIS_MACHINE,
    flags: options.EngineFlags = (),
) -> None:
    """Store results of llama-bench, sweep-bench or llama-server, to calibrate with.

    For example:

        llamaplan import bench.md --model qwen3-30b-a3b
        llamaplan import post.txt --model glm-4.7 --machine rig.toml
        llamaplan import - --model gpt-oss-120b:MXFP4 -- --n-cpu-moe 28 < log
    """
    described = machine.described(engine)
    imported = import_into_store(
        _standard_input() if file == "-" else Path(file).expanduser(),
        model=model,
        machine=described or (this_machine(engine) if machine.machine else None),
        engine=engine,
        flags=flags,
    )
    if not as_json:
        print_view(_view(imported))
        return
    print_json(
        {
            "added": [measurement_json(m) for m in imported.added],
            "already_stored": [measurement_json(m) for m in imported.already_stored],
            "skipped": [asdict(row) for row in imported.skipped],
            "missing": [asdict(fact) for fact in imported.missing],
            "notes": imported.notes,
        }
    )


def _standard_input() -> str:
    data = sys.stdin.buffer.read(MAX_IMPORT_BYTES + 1)
    check_limit(len(data), MAX_IMPORT_BYTES, "bytes")
    return decode(data)


def _view(imported: Imported) -> RenderableType:
    answer = "Nothing new."
    if imported.added:
        measurements = counted(len(imported.added), "measurement")
        answer = f"Imported {_speeds(imported.added)} as {measurements}."
    if imported.already_stored:
        answer += f" Stored before: {_speeds(imported.already_stored)}."
    if imported.skipped:
        answer += f" Skipped {counted(len(imported.skipped), 'row')}."
    return Group(
        line(answer, "bold"),
        measurements_view(imported.added + imported.already_stored),
        bullets("Skipped", _by_cause(imported.skipped), "yellow"),
        bullets("Missing", [f"{fact.option}: {fact.what}." for fact in imported.missing]),
        bullets("Notes", imported.notes),
    )


def _speeds(measurements: Sequence[Measurement]) -> str:
    return counted(sum(len(m.run.points) for m in measurements), "speed")


def _by_cause(skipped: Sequence[Skipped]) -> list[str]:
    lines: dict[str, list[str]] = {}
    for row in skipped:
        lines.setdefault(row.cause, []).append(str(row.line))
    return [
        f"Line{'s' * (len(numbers) > 1)} {', '.join(numbers[:_MOST_LINES_NAMED])}"
        f"{' and more (see --json)' * (len(numbers) > _MOST_LINES_NAMED)}: {cause}."
        for cause, numbers in lines.items()
    ]
