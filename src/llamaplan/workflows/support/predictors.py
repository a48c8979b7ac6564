"""The predictor for a machine and build, from all that the store holds on them."""

import logging
from collections import defaultdict
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from statistics import mean

from llamaplan.basics.text import counted
from llamaplan.calibration.local import Drafter, Predictor, calibrated, drafted_files
from llamaplan.cost import Setup, resolve
from llamaplan.domain import Build, InputError, Machine
from llamaplan.machine.identity import keyed_gpus
from llamaplan.store import Store

MAX_CALIBRATION_RUNS = 200  # the newest
_log = logging.getLogger(__name__)


def predictor_for(setup: Setup) -> Predictor:
    store = Store()
    ids = store.measurement_ids(setup.machine, setup.build)
    return _fitted(store.path, setup.machine, setup.build, ids) if ids else Predictor()


@lru_cache(maxsize=16)
def _fitted(path: Path, machine: Machine, build: Build, ids: tuple[str, ...]) -> Predictor:
    """`ids` only keys the cache."""
    store, runs = Store(path), []
    measured: dict[Drafter, list[float]] = defaultdict(list)
    for measurement, model in store.measurements(machine, build, MAX_CALIBRATION_RUNS):
        # Today's figures for the parts, with the memory that was free then, which --fit went by.
        pairs = zip(keyed_gpus(machine), keyed_gpus(measurement.machine), strict=True)
        used_mib = {gpu: old.used_mib for gpu, old in pairs}
        gpus = (replace(gpu, used_mib=used_mib.get(gpu, gpu.used_mib)) for gpu in machine.gpus)
        then = replace(machine, gpus=tuple(gpus), disk=measurement.machine.disk)
        try:
            layout = resolve(Setup(model, then, build), measurement.settings)
        except InputError:  # its flags name a device that the description lacks
            continue
        run, drafting = measurement.run, layout.drafting
        if run.in_server and drafting.most_tokens:
            chances = [point.acceptance for point in run.points if point.acceptance is not None]
            if chances and drafting.kind and not drafting.ngram:
                measured[(*drafted_files(model, layout.settings), drafting.kind)] += chances
        elif run.points:  # a bench tool's run is plain, whatever levers its flags name
            runs.append((layout if run.in_server else layout.as_bench(), run.points))
    _log.info("Calibrating on %d stored runs", len(runs))
    acceptances = {drafter: mean(chances) for drafter, chances in measured.items()}
    return replace(calibrated(runs), acceptances=acceptances, warnings=store.damage_warnings)


def calibration_notes(predictor: Predictor, build: Build) -> list[str]:
    if not predictor.runs:
        return []
    wild = (
        f", of which {predictor.wild_runs} lay too far out to count" if predictor.wild_runs else ""
    )
    runs = counted(predictor.runs, "stored run")
    return [f"Calibrated on {runs} of {build.label} on this machine{wild}."]
