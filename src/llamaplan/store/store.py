"""Measurements, results and the runs of unfinished searches."""

import hashlib
import logging
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from llamaplan.basics.files import data_folder
from llamaplan.domain import (
    Build,
    CodedWarning,
    Comparison,
    InputError,
    Machine,
    Measurement,
    Model,
    Point,
    Prediction,
    Result,
    Run,
    Sweep,
    Tuning,
    Warn,
)
from llamaplan.domain.measurement import is_a_speed
from llamaplan.domain.tokens import MAX_TOKENS
from llamaplan.domain.workload import MAX_USERS
from llamaplan.machine import machine_key, machine_keys
from llamaplan.store.codec import build_of_measurement, decode, encode
from llamaplan.store.database import transaction
from llamaplan.store.keys import build_key, counts_for, digest, new_id

NO_LIMIT = -1  # as SQLite has it

R = TypeVar("R", Prediction, Tuning, Sweep, Comparison)
_KINDS: dict[str, type[Result]] = {
    "prediction": Prediction,
    "tuning": Tuning,
    "sweep": Sweep,
    "comparison": Comparison,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}
_MOST_DAMAGED_NAMED = 20
_DAMAGE = (ValueError, TypeError, KeyError, RecursionError, zlib.error)
_log = logging.getLogger(__name__)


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


def _measurement(body: bytes) -> Measurement:
    measurement = decode(Measurement, body)
    if not all(map(_is_sound, measurement.run.points)):
        raise ValueError("no run has such a speed")
    return measurement


def _is_sound(point: Point) -> bool:
    probe = point.probe
    return (
        all(map(is_a_speed, (point.tps, *point.samples_tps)))
        and 0 < probe.tokens <= MAX_TOKENS
        and 0 <= probe.depth <= 2 * MAX_TOKENS  # a logged answer starts after its prompt
        and 0 < probe.sequences <= MAX_USERS
        and 0 <= (point.acceptance or 0) <= 1
    )


def _builds(db: sqlite3.Connection, machine: Machine) -> dict[str, Build]:
    """By key, the most recently measured first."""
    builds: dict[str, Build] = {}
    rows = db.execute(  # from the index alone: only one whole body a build is needed
        "SELECT rowid, build FROM measurements"
        " WHERE machine IN (SELECT value FROM json_each(?)) ORDER BY rowid DESC",
        (encode(machine_keys(machine)),),
    ).fetchall()
    for rowid, key in rows:
        if key not in builds:
            query = "SELECT CAST(body AS BLOB) FROM measurements WHERE rowid = ?"
            with suppress(*_DAMAGE):  # it is named where its run is read
                builds[key] = build_of_measurement(db.execute(query, (rowid,)).fetchone()[0])
    return builds


def _rows(
    db: sqlite3.Connection,
    machine: Machine | None,
    build: Build | None,
    limit: int,
    ids: Sequence[str] | None = None,
) -> tuple[list[tuple[str, bytes, str]], dict[str, bytes]]:
    """The id, body and model's key of each measurement, newest first; and those models."""
    build_keys = None
    if build:
        builds = _builds(db, machine) if machine else {}
        alike = (key for key, stored in builds.items() if counts_for(stored, build))
        build_keys = encode([build_key(build), *alike])
    rows = db.execute(
        "SELECT id, CAST(body AS BLOB), model FROM measurements"
        " WHERE (?1 IS NULL OR machine IN (SELECT value FROM json_each(?1)))"
        " AND (?2 IS NULL OR build IN (SELECT value FROM json_each(?2)))"
        " AND (?3 IS NULL OR id IN (SELECT value FROM json_each(?3)))"
        " ORDER BY rowid DESC LIMIT ?4",
        (
            machine and encode(machine_keys(machine)),
            build_keys,
            None if ids is None else encode(ids),
            limit,
        ),
    ).fetchall()
    models = db.execute(
        "SELECT key, CAST(body AS BLOB) FROM models"
        " WHERE key IN (SELECT value FROM json_each(?)) ORDER BY key",
        (encode(list({key for _, _, key in rows})),),
    )
    return rows, dict(models)


class Store:
    def __init__(self, path: Path | None = None) -> None:
        self.path = path or data_folder() / "store.sqlite"
        self.damaged: list[str] = []  # the ids of the rows that reading has had to leave out

    @property
    def damage_warnings(self) -> tuple[CodedWarning, ...]:
        ids = " ".join(dict.fromkeys(self.damaged[:_MOST_DAMAGED_NAMED]))
        return (Warn.DAMAGED_RUNS(ids=ids),) if ids else ()

    @contextmanager
    def _skipping_damage(self, row_id: str) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            _log.info("The row %s of %s is damaged: %s", row_id, self.path, error)
            self.damaged.append(row_id)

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
        self,
        machine: Machine | None = None,
        build: Build | None = None,
        limit: int = NO_LIMIT,
        *,
        ids: Sequence[str] | None = None,
    ) -> list[tuple[Measurement, Model]]:
        """Newest first. Those of a build are all that count for it, under whichever name."""
        with transaction(self.path, writing=False) as db:
            rows, models = _rows(db, machine, build, limit, ids)
        found = []
        for row_id, body, model_key in rows:
            with self._skipping_damage(row_id):
                found.append((_measurement(body), _unpacked(models[model_key])))
        return found

    def count_measurements(self) -> int:
        with transaction(self.path, writing=False) as db:
            return int(db.execute("SELECT count(*) FROM measurements").fetchone()[0])

    @property
    def revision(self) -> tuple[Path, int]:
        """It changes with every write, by any process."""
        return self.path, self.path.stat().st_mtime_ns if self.path.exists() else 0

    def digest_of_measurements(self, machine: Machine, build: Build, limit: int) -> str | None:
        """Of all that `measurements` would read, without decoding it. None if there are none."""
        with transaction(self.path, writing=False) as db:
            rows, models = _rows(db, machine, build, limit)
        total = hashlib.sha256()
        for row_id, body, model_key in rows:
            total.update(f"{row_id} {model_key} ".encode() + body)
        for body in models.values():
            total.update(body)
        return total.hexdigest() if rows else None

    def measured_builds(self, machine: Machine) -> list[Build]:
        """The most recently measured first."""
        with transaction(self.path, writing=False) as db:
            return list(_builds(db, machine).values())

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
        self, *kinds: type[Result], result_id: str | None = None, limit: int = NO_LIMIT
    ) -> list[tuple[str, Result]]:
        """With the time of each, newest first."""
        names = [_NAMES[kind] for kind in kinds or _NAMES]
        with transaction(self.path, writing=False) as db:
            rows = db.execute(
                "SELECT id, created, kind, CAST(body AS BLOB) FROM results"
                " WHERE id = coalesce(?, id) AND kind IN (SELECT value FROM json_each(?))"
                " ORDER BY rowid DESC LIMIT ?",
                (result_id, encode(names), limit),
            ).fetchall()
        found = []
        for row_id, created, kind, body in rows:
            with self._skipping_damage(row_id):
                found.append((created, decode(_KINDS[kind], body)))
        return found

    def start_search(self, search: str, job: str, body: str) -> None:
        with transaction(self.path, writing=True) as db:
            db.execute("INSERT INTO searches VALUES (?, ?, ?)", (search, job, body))

    def latest_search(self, job: str) -> tuple[str, str] | None:
        """Its id, and what it was started with."""
        with transaction(self.path, writing=False) as db:
            row = db.execute(
                "SELECT id, body FROM searches WHERE job = ? ORDER BY rowid DESC", (job,)
            ).fetchone()
        return (row[0], row[1]) if row else None

    def add_search_run(self, search: str, key: str, run: Run) -> None:
        with transaction(self.path, writing=True) as db:
            db.execute(
                "INSERT OR REPLACE INTO search_runs VALUES (?, ?, ?)", (search, key, encode(run))
            )

    def search_runs(self, search: str) -> dict[str, Run]:
        with transaction(self.path, writing=False) as db:
            rows = db.execute(
                "SELECT key, CAST(body AS BLOB) FROM search_runs WHERE search = ? ORDER BY rowid",
                (search,),
            ).fetchall()
        runs = {}
        for key, body in rows:
            with self._skipping_damage(key):  # it is then run again
                runs[key] = decode(Run, body)
        return runs
