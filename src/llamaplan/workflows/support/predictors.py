"""The predictor for a machine and build, from all that the store holds on them."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from statistics import mean

from llamaplan.basics.text import counted
from llamaplan.calibration.local import Drafter, Predictor, calibrated, drafted_files
from llamaplan.calibration.unmodelled import why_unmodelled
from llamaplan.cost import Layout, Setup, resolve
from llamaplan.domain import (
    Build,
    CodedWarning,
    InputError,
    Machine,
    Measurement,
    Model,
    Point,
    Warn,
)
from llamaplan.engine.ceilings import impossible_speeds
from llamaplan.machine.identity import keyed_gpus
from llamaplan.store import Store
from llamaplan.workflows.support.fit_cache import FitCache

CALIBRATED_ON = "Calibrated on"  # how its note starts

MAX_CALIBRATION_RUNS = 200  # the newest
_log = logging.getLogger(__name__)


def predictor_for(setup: Setup) -> Predictor:
    return predictor_on(setup.machine, setup.build)


def predictor_on(machine: Machine, build: Build) -> Predictor:
    store = Store()
    runs_digest = store.digest_of_measurements(machine, build, MAX_CALIBRATION_RUNS)
    return _cached(store.path, _steady(machine), build, runs_digest) if runs_digest else Predictor()


def what_if_predictor(setup: Setup, changed: Setup) -> Predictor:
    """A changed machine keeps this one's calibration, or the change would be lost in the
    difference. One that has runs of its own keeps those."""
    own = predictor_for(changed)
    return own if own.runs or own.far_speeds else predictor_for(setup).carried_over()


def _steady(machine: Machine) -> Machine:
    """Without what varies between commands and does not bear on a fit."""
    return Machine(
        machine.cpu,
        machine.ram,
        tuple(replace(gpu, used_mib=0.0) for gpu in machine.gpus),
        assumed=machine.assumed,
        left_out=machine.left_out,
        os=machine.system,
    )


@lru_cache(maxsize=16)
def _cached(path: Path, machine: Machine, build: Build, runs_digest: str) -> Predictor:
    cache = FitCache(machine, build, runs_digest)
    if (predictor := cache.load()) is None:
        predictor = _fitted(Store(path), machine, build)
        cache.save(predictor)
    return predictor


def _fitted(store: Store, machine: Machine, build: Build) -> Predictor:
    runs: list[tuple[Layout, tuple[Point, ...]]] = []
    behind_runs: list[Measurement] = []
    set_aside: dict[str, str] = {}
    measured: dict[Drafter, list[float]] = defaultdict(list)
    for measurement, model in store.measurements(machine, build, MAX_CALIBRATION_RUNS):
        run = measurement.run
        if not run.points:
            continue
        try:
            layout = _as_run(measurement, model, machine, build)
        except InputError:
            set_aside[measurement.id] = "its flags name a device that this description lacks"
            continue
        drafting = layout.drafting
        if run.in_server and drafting.most_tokens:
            chances = [point.acceptance for point in run.points if point.acceptance is not None]
            if chances and drafting.kind and not drafting.ngram:
                measured[(*drafted_files(model, layout.settings), drafting.kind)] += chances
        elif cause := _why_unusable(measurement, layout):
            set_aside[measurement.id] = cause
        else:  # a bench tool's run is plain, whatever levers its flags name
            runs.append((layout if run.in_server else layout.as_bench(), run.points))
            behind_runs.append(measurement)
    _log.info("Calibrating on %d stored runs", len(runs))
    own = {index for index, m in enumerate(behind_runs) if m.source != "import"}
    predictor = calibrated(runs, own=own)
    far = {behind_runs[index].id: gap for index, gap in sorted(predictor.far_runs.items())}
    return replace(
        predictor,
        acceptances={drafter: mean(chances) for drafter, chances in measured.items()},
        warnings=store.damage_warnings,
        set_aside=far | set_aside,
        far_ids=list(far),
    )


def _as_run(measurement: Measurement, model: Model, machine: Machine, build: Build) -> Layout:
    """Today's figures for the parts, with the memory that was free then, which --fit went by."""
    old = measurement.machine
    pairs = zip(keyed_gpus(machine), keyed_gpus(old), strict=False)
    used_mib = {gpu: was.used_mib for gpu, was in pairs}
    gpus = tuple(replace(gpu, used_mib=used_mib.get(gpu, 0.0)) for gpu in machine.gpus)
    then = replace(machine, gpus=gpus, disk=old.disk, ram_margin_mib=old.ram_margin_mib)
    if measurement.build.folder:  # `build` may only name it
        build = replace(build, cpu_features=measurement.build.cpu_features)
    return resolve(Setup(model, then, build), measurement.settings)


def _why_unusable(measurement: Measurement, layout: Layout) -> str | None:
    is_imported = measurement.source == "import"
    if cause := measurement.doubt or why_unmodelled(layout, is_imported=is_imported):
        return cause
    # Older releases stored such speeds.
    impossible = impossible_speeds(layout, measurement.run.points, is_unsure=not is_imported)
    return next(iter(impossible.values()), None)


def set_aside_warning(predictor: Predictor, run_id: str, name: str = "") -> CodedWarning | None:
    cause, run = predictor.set_aside.get(run_id), name or f"The run {run_id}"
    if cause is None:
        return None
    if run_id in predictor.far_ids:
        return Warn.RUN_FAR(run=run, gap=cause)
    return Warn.RUN_SET_ASIDE(run=run, cause=cause)


def calibration_notes(predictor: Predictor, build: Build) -> Iterator[str]:
    if predictor.runs:
        where = "before the change" if predictor.is_carried_over else "on this machine"
        yield f"{CALIBRATED_ON} {counted(predictor.runs, 'stored run')} of {build.label} {where}."
    if predictor.set_aside:
        (first, cause), *others = predictor.set_aside.items()
        more = f" So {'are' if others[1:] else 'is'} {len(others)} more." if others else ""
        yield f"The stored run {first} is set aside: {cause}.{more}"
