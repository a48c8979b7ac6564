"""The SQLite file: its schema, its version, and its errors in plain words."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from llamaplan.domain import StoreError

# Entry n takes a store from version n to n + 1. Released entries are never edited.
_MIGRATIONS = (
    (
        "CREATE TABLE models (key TEXT PRIMARY KEY, body BLOB NOT NULL)",
        "CREATE TABLE measurements (id TEXT PRIMARY KEY, machine TEXT NOT NULL,"
        " build TEXT NOT NULL, model TEXT NOT NULL REFERENCES models, body TEXT NOT NULL)",
        "CREATE INDEX measurements_by_setup ON measurements (machine, build)",
        "CREATE TABLE results (id TEXT PRIMARY KEY, kind TEXT NOT NULL, created TEXT NOT NULL,"
        " body TEXT NOT NULL)",
        "CREATE TABLE searches (id TEXT PRIMARY KEY, job TEXT NOT NULL, body TEXT NOT NULL)",
        "CREATE TABLE search_runs (search TEXT NOT NULL REFERENCES searches, key TEXT NOT NULL,"
        " body TEXT NOT NULL, PRIMARY KEY (search, key))",
    ),
)
VERSION = len(_MIGRATIONS)
_BUSY_WAIT_S = 30


@contextmanager
def transaction(path: Path, *, writing: bool) -> Iterator[sqlite3.Connection]:
    """Commits when the block ends well. Reading a store that does not exist creates no file."""
    try:
        if writing:
            path.parent.mkdir(parents=True, exist_ok=True)
        target = path if writing or path.exists() else ":memory:"
        with closing(
            sqlite3.connect(target, timeout=_BUSY_WAIT_S, isolation_level=None)
        ) as connection:
            must_migrate = _version(connection, path) < VERSION
            connection.execute("BEGIN IMMEDIATE" if writing or must_migrate else "BEGIN")
            if must_migrate:
                _migrate(connection, path)
            yield connection
            connection.execute("COMMIT")
    except (sqlite3.Error, OSError) as error:
        raise StoreError(
            f"The store {path} cannot be used: {error}. Nothing in it was changed. Free some "
            "disk space, check its permissions, or move the file aside if it is damaged."
        ) from error


def _version(connection: sqlite3.Connection, path: Path) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > VERSION:
        raise StoreError(
            f"The store {path} is of version {version}, and this llamaplan reads up to "
            f"{VERSION}. It was left untouched. Upgrade llamaplan, or set LLAMAPLAN_HOME to "
            "another folder."
        )
    return version


def _migrate(connection: sqlite3.Connection, path: Path) -> None:
    for statements in _MIGRATIONS[_version(connection, path) :]:  # another process may have won
        for statement in statements:
            connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {VERSION}")
