"""What every verb that measures needs: files to run, checks beforehand, and a record afterwards."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from llamaplan.basics.progress import Progress, Update
from llamaplan.basics.sizes import GIB
from llamaplan.cost import Layout, Setup, Timing, express, memory_of, shipped
from llamaplan.dialects.drafting import KIND_WORDS
from llamaplan.domain import (
    CodedWarning,
    InputError,
    Machine,
    Measurement,
    Model,
    ModelInfo,
    Run,
    Settings,
    Source,
    Warn,
)
from llamaplan.engine import condition_warnings
from llamaplan.engine.running_servers import running_server_warnings
from llamaplan.model import download_command, write_stand_in
from llamaplan.planning import build_warnings
from llamaplan.store import Store, new_id

_MOST_SLICE_BYTES = 9e9


def require_weights(model: Model, *, stand_in: bool) -> None:
    if model.path is None and not stand_in:
        command = download_command(model)
        how = f"Download it (`{' '.join(command)}`) and name" if command else "Name"
        raise InputError(
            f"The weights of {model.label} are not on this machine. {how} its GGUF file, or add "
            "--stand-in to run random weights of the same shapes."
        )


def file_to_run(model: Model, scratch: Path, progress: Progress, *, stand_in: bool) -> Path:
    """The model's own file where it has one and no stand-in was asked for."""
    if model.path is not None and not stand_in:
        return model.path.absolute()

    def written(done_bytes: int, all_bytes: int) -> None:
        text = f"Writing {all_bytes / GIB:.1f} GiB of random weights"
        progress(Update(text, done_bytes / max(all_bytes, 1)))

    return write_stand_in(model, scratch / f"{new_id()}.gguf", filled=True, progress=written)


def files_to_run(
    setups: Sequence[Setup], scratch: Path, progress: Progress, *, stand_in: bool
) -> dict[Model, Path]:
    """A stand-in has a vocabulary of its own, so a draft model for it must be a stand-in too."""
    models = [setup.model for setup in setups]
    if stand_in:
        pairs = ((setup.draft, setup.model) for setup in setups)
        models += [
            draft for draft, model in pairs if draft and draft.vocab_size == model.vocab_size
        ]
    return {m: file_to_run(m, scratch, progress, stand_in=stand_in) for m in dict.fromkeys(models)}


def stand_in_draft_warnings(layout: Layout, ran: Layout) -> list[CodedWarning]:
    """`ran` is what the stand-in could run of it."""
    drafts = Timing(layout, shipped().rates).speculation
    if drafts is None:
        return []
    if not ran.speculates:
        return [Warn.DRAFTS_NOT_TIMED(kind=KIND_WORDS[drafts.drafting.leading_kind])]
    return [Warn.DRAFTS_ON_STAND_IN(tokens=drafts.step_tokens)]


def slice_room_bytes(scratch: Path, ram_gib: float) -> float:
    """A slice stays in the page cache beside a repacked copy of itself."""
    return min(_MOST_SLICE_BYTES, shutil.disk_usage(scratch).free * 0.8, ram_gib * GIB * 0.4)


def warn_of_servers(machine: Machine, progress: Progress) -> list[CodedWarning]:
    return _said(list(running_server_warnings(machine)), progress)


def warn_beforehand(layouts: Sequence[Layout], progress: Progress) -> list[CodedWarning]:
    host_mib = max(memory_of(layout).host.needed_mib for layout in layouts)
    builds = dict.fromkeys(layout.setup.build for layout in layouts)
    warnings = condition_warnings(layouts[0].setup.machine, host_mib)
    warnings += [warning for build in builds for warning in build_warnings(build)]
    return _said(warnings, progress)


def _said(warnings: list[CodedWarning], progress: Progress) -> list[CodedWarning]:
    for warning in warnings:
        progress(Update(f"Warning: {warning}", lasting=True))
    return warnings


def as_recorded(layout: Layout) -> Settings:
    """With the placement spelled out, so that they mean the same when read back."""
    return replace(express(layout), flash_attention=layout.flash)


def record(layout: Layout, run: Run, source: Source, *, stand_in: bool) -> str:
    """Gives its id."""
    setup, settings = layout.setup, as_recorded(layout)
    measurement = Measurement(
        ModelInfo.of(setup.model),
        setup.machine,
        setup.build,
        settings,
        run,
        source,
        stand_in,
        new_id(),
    )
    Store().add_measurement(measurement, setup.model)
    return measurement.id
