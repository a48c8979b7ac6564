"""Measurements, results and the runs of unfinished searches."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from llamaplan.basics.files import data_folder
from llamaplan.domain import (
    Build,
    Comparison,
    InputError,
    Machine,
    Measurement,
    Model,
    Prediction,
    Result,
    Run,
    Sweep,
    Tuning,
)
from llamaplan.machine import machine_key
from llamaplan.store.codec import decode, encode
from llamaplan.store.database import transaction
from llamaplan.store.keys import build_key, digest, new_id

R = TypeVar("R", Prediction, Tuning, Sweep, Comparison)
_KINDS: dict[str, type[Result]] = {
    "prediction": Prediction,
    "tuning": Tuning,
    "sweep": Sweep,
    "comparison": Comparison,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@lru_cache(maxsize=32)
def _packed(model: Model) -> tuple[str, bytes]:
    """A measurement keeps its model's header, so that it outlives the file."""
    text = encode(model)
    return digest(text), zlib.compress(text.encode())


@lru_cache(maxsize=64)
def _unpacked(body: bytes) -> Model:
    return decode(Model, zlib.decompress(body))


class Store:
    def __init__(self, path: Path | None = None) -> None:
        self.path = path or data_folder() / "store.sqlite"

    def add_measurement(self, measurement: Measurement, model: Model) -> Measurement | None:
        """None when one with the same id is there already. An empty id gets a new one."""
        stored = replace(
            measurement, id=measurement.id or new_id(), created=measurement.created or _now()
        )
        model_key, packed = _packed(model)
        keys = machine_key(stored.machine), build_key(stored.build), model_key
        with transaction(self.path, writing=True) as db:
            db.execute("INSERT OR IGNORE INTO models VALUES (?, ?)", (model_key, packed))
            added = db.execute(
                "INSERT OR IGNORE INTO measurements VALUES (?, ?, ?, ?, ?)",
                (stored.id, *keys, encode(stored)),
            )
            return stored if added.rowcount else None

    def measurements(
        self, machine: Machine | None = None, build: Build | None = None, limit: int = -1
    ) -> list[tuple[Measurement, Model]]:
        """Newest first."""
        with transaction(self.path, writing=False) as db:
            rows = db.execute(
                "SELECT m.body, models.body FROM measurements m JOIN models ON key = model"
                " WHERE machine = coalesce(?, machine) AND build = coalesce(?, build)"
                " ORDER BY m.rowid DESC LIMIT ?",
                (machine and machine_key(machine), build and build_key(build), limit),
            ).fetchall()
        return [(decode(Measurement, body), _unpacked(model)) for body, model in rows]

    def measurement_ids(self, machine: Machine, build: Build) -> tuple[str, ...]:
        with transaction(self.path, writing=False) as db:
            rows = db.execute(
                "SELECT id FROM measurements WHERE machine = ? AND build = ? ORDER BY rowid",
                (machine_key(machine), build_key(build)),
            )
            return tuple(row[0] for row in rows)

    def measured_builds(self, machine: Machine) -> list[Build]:
        """The most recently measured first."""
        with transaction(self.path, writing=False) as db:
            rows = db.execute(
                "SELECT body, max(rowid) AS latest FROM measurements WHERE machine = ?"
                " GROUP BY build ORDER BY latest DESC",
                (machine_key(machine),),
            ).fetchall()
        return [decode(Measurement, body).build for body, _ in rows]

    def delete_measurements(self, ids: Sequence[str]) -> None:
        """All of them, or none."""
        with transaction(self.path, writing=True) as db:
            for wanted in dict.fromkeys(ids):
                if not db.execute("DELETE FROM measurements WHERE id = ?", (wanted,)).rowcount:
                    raise InputError(
                        f"No measurement has the id '{wanted}', so none was deleted. "
                        "`llamaplan history` lists them."
                    )
            db.execute("DELETE FROM models WHERE key NOT IN (SELECT model FROM measurements)")

    def add_result(self, result: R) -> R:
        stored = replace(result, id=result.id or new_id())
        with transaction(self.path, writing=True) as db:
            db.execute(
                "INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?)",
                (stored.id, _NAMES[type(stored)], _now(), encode(stored)),
            )
        return stored

    def results(
        self, *kinds: type[Result], result_id: str | None = None, limit: int = -1
    ) -> list[tuple[str, Result]]:
        """With the time of each, newest first."""
        names = [_NAMES[kind] for kind in kinds or _NAMES]
        with transaction(self.path, writing=False) as db:
            rows = db.execute(
                "SELECT created, kind, body FROM results WHERE id = coalesce(?, id)"
                " AND kind IN (SELECT value FROM json_each(?)) ORDER BY rowid DESC LIMIT ?",
                (result_id, encode(names), limit),
            ).fetchall()
        return [(created, decode(_KINDS[kind], body)) for created, kind, body in rows]

    def start_search(self, job: str, body: str) -> str:
        search = new_id()
        with transaction(self.path, writing=True) as db:
            db.execute("INSERT INTO searches VALUES (?, ?, ?)", (search, job, body))
        return search

    def latest_search(self, job: str) -> tuple[str, str] | None:
        """Its id, and what it was started with."""
        with transaction(self.path, writing=False) as db:
            row = db.execute(
                "SELECT id, body FROM searches WHERE job = ? ORDER BY rowid DESC", (job,)
            ).fetchone()
        return (row[0], row[1]) if row else None

    def add_search_run(self, search: str, key: str, run: Run) -> None:
        with transaction(self.path, writing=True) as db:
            db.execute("INSERT INTO search_runs VALUES (?, ?, ?)", (search, key, encode(run)))

    def search_runs(self, search: str) -> dict[str, Run]:
        with transaction(self.path, writing=False) as db:
            rows = db.execute("SELECT key, body FROM search_runs WHERE search = ?", (search,))
            return {key: decode(Run, body) for key, body in rows}
