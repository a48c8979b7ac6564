"""Fitted predictors on the disk, so that a plan neither reads stored runs nor fits them again.

A file is a checksum and a line of JSON. The checksum also covers all that the fit was made from,
so a stale file and a damaged one are both passed over, and then replaced.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from llamaplan.basics.files import cache_folder, write_atomically
from llamaplan.calibration.curves import FarSpeed
from llamaplan.calibration.fitting import Fit
from llamaplan.calibration.local import Predictor
from llamaplan.cost import shipped
from llamaplan.domain import Build, CodedWarning, InputError, Machine, Probe
from llamaplan.store import digest, encode

_VERSION = 1
_PACKAGE = Path(__file__).parents[2]


class FitCache:
    def __init__(self, machine: Machine, build: Build, runs_digest: str) -> None:
        self.path = cache_folder() / "fits" / f"{digest(machine, build)}-v{_VERSION}"
        options = build.server_options, build.bench_options
        self._inputs = encode([runs_digest, machine, build, options, shipped(), _release_stamp()])

    def load(self) -> Predictor | None:
        try:
            checksum, _, body = self.path.read_bytes().partition(b"\n")
        except OSError:
            return None
        return _predictor(json.loads(body)) if checksum == self._checksum(body) else None

    def save(self, predictor: Predictor) -> None:
        body = encode(_record(predictor)).encode()
        with suppress(InputError):  # a cache that cannot be written only costs time
            write_atomically(self.path, self._checksum(body) + b"\n" + body)

    def _checksum(self, body: bytes) -> bytes:
        return hashlib.sha256(self._inputs.encode() + body).hexdigest().encode()


@cache
def _release_stamp() -> str:
    """Changes with the package's version, and also with an edit to a checkout."""
    return digest(sorted(_stamps(str(_PACKAGE))))


def _stamps(folder: str) -> Iterator[tuple[str, int, int]]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_file():
                yield entry.path, entry.stat().st_size, entry.stat().st_mtime_ns
            elif entry.name != "__pycache__":
                yield from _stamps(entry.path)


def _record(predictor: Predictor) -> dict[str, object]:
    record = {f.name: getattr(predictor, f.name) for f in fields(predictor) if f.name != "base"}
    fit = predictor.posterior
    return record | {
        "posterior": fit and [fit.rates, fit.covariance.tolist()],
        "warnings": [(warning.code, warning) for warning in predictor.warnings],
        "acceptances": list(predictor.acceptances.items()),
        "far_runs": list(predictor.far_runs.items()),
    }


def _predictor(record: dict[str, Any]) -> Predictor:
    """By hand, since the store's decoder takes longer to import than a plan takes to make."""
    fit = record["posterior"]
    typed: dict[str, Any] = {
        "posterior": fit and Fit(fit[0], np.array(fit[1])),
        "measured_tests": frozenset(record["measured_tests"]),
        "measured_devices": frozenset(record["measured_devices"]),
        "curves": {key: tuple(curve) for key, curve in record["curves"].items()},
        "warnings": tuple(CodedWarning.of(*warning) for warning in record["warnings"]),
        "acceptances": {tuple(drafter): chance for drafter, chance in record["acceptances"]},
        "far_runs": dict(record["far_runs"]),
        "far_speeds": {
            key: [FarSpeed(Probe(**s["probe"]), s["tps"], s["context"]) for s in speeds]
            for key, speeds in record["far_speeds"].items()
        },
    }
    return Predictor(**(record | typed))
