"""The engines on this machine, in the terminal."""

from collections.abc import Sequence

from rich.console import Group, RenderableType

from llamaplan.engine.inventory import FoundEngine
from llamaplan.report.terminal.layout import BLANK, line, marked, table

_ORIGINS = {
    "given": "as given",
    "release": "from `llamaplan engine install`",
    "PATH": "on PATH",
    "conda-forge": "from conda-forge",
}


def engines_view(engines: Sequence[FoundEngine]) -> RenderableType:
    if not engines:
        return line(
            "No engine was found. `llamaplan engine install` fetches llama.cpp's release for this "
            "machine; for your own build, put its folder on PATH or give it to --engine."
        )
    return Group(*[part for engine in engines for part in (BLANK, engine_view(engine))][1:])


def engine_view(engine: FoundEngine) -> RenderableType:
    label = engine.build.label if engine.build else "An engine that does not run"
    rows = [("folder", str(engine.folder))]
    if engine.build:
        rows.append(("backends", ", ".join(engine.backends)))
        devices = engine.devices or ("none",)
        rows += [("" if index else "GPUs", device) for index, device in enumerate(devices)]
    return Group(
        line(f"{label}, {_ORIGINS[engine.origin]}{': the default' * engine.is_default}", "bold"),
        table(("", ""), rows, left=2),
        marked("!", engine.warnings, "yellow") if engine.warnings else Group(),
    )
