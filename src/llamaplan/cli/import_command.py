import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from llamaplan.basics.text import decode
from llamaplan.cli import options
from llamaplan.cli.output import print_answer
from llamaplan.importing import MAX_IMPORT_BYTES
from llamaplan.importing.limits import check_limit
from llamaplan.report.json.others import import_json
from llamaplan.report.terminal.import_view import import_view
from llamaplan.workflows.import_results import import_results as import_into_store
from llamaplan.workflows.support.setups import this_machine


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
    print_answer(imported, import_view, import_json, as_json=as_json)


def _standard_input() -> str:
    data = sys.stdin.buffer.read(MAX_IMPORT_BYTES + 1)
    check_limit(len(data), MAX_IMPORT_BYTES, "bytes")
    return decode(data)
