"""The stored measurements: listed, exported and deleted."""

import json
from collections.abc import Sequence
from typing import Literal, get_args

from llamaplan.basics.arguments import one_or_many
from llamaplan.basics.text import printable
from llamaplan.domain import CodedWarning, InputError, Measurement, Model, StoreError
from llamaplan.model import catalogue_shape
from llamaplan.report.history_files import as_corpus_row, as_csv
from llamaplan.store import Store
from llamaplan.store.store import NO_LIMIT

HistoryFormat = Literal["jsonl", "csv"]
_Stored = list[tuple[Measurement, Model]]


def list_measurements(ids: Sequence[str] = ()) -> list[Measurement]:
    """Those with these ids, or all of them, newest first."""
    return [measurement for measurement, _ in _whole(ids)[0]]


def delete_measurements(ids: Sequence[str]) -> list[Measurement]:
    """All of them or none. Predictions stop using them at once."""
    return delete_stored(ids)[0]


def delete_stored(ids: Sequence[str]) -> tuple[list[Measurement], list[str]]:
    """The deleted ones that could be read, and the ids of all, the damaged included."""
    if not ids:
        raise InputError("No measurement was named. Give ids that `llamaplan history` lists.")
    stored, store = _read(ids)
    deleted = [measurement for measurement, _ in stored]
    deleted_ids = [*(measurement.id for measurement in deleted), *store.damaged]
    store.delete_measurements(deleted_ids)
    return deleted, deleted_ids


def export_measurements(
    ids: Sequence[str] = (), file_format: HistoryFormat = "jsonl"
) -> tuple[str, list[str]]:
    """The file's text, oldest first, and the ids that are damaged or that it cannot hold.

    The corpus format knows a model by its shape in the catalogue, and only runs that worked.
    """
    if file_format not in get_args(HistoryFormat):
        raise InputError(f"'{file_format}' is no format. Choose jsonl or csv.")
    stored, left_out = _whole(ids)
    stored.reverse()
    if file_format == "csv":
        return as_csv([measurement for measurement, _ in stored]), left_out
    lines = []
    for measurement, model in stored:
        if measurement.run.points and (shape := catalogue_shape(model)):
            lines.append(json.dumps(as_corpus_row(measurement, model, shape)) + "\n")
        else:
            left_out.append(measurement.id)
    return "".join(lines), left_out


def newest_measurements(
    limit: int | None,
) -> tuple[list[Measurement], int, tuple[CodedWarning, ...]]:
    """Up to `limit` of them or all, how many are stored, and what is wrong with the store."""
    store = Store()
    newest = [measurement for measurement, _ in store.measurements(limit=limit or NO_LIMIT)]
    return newest, store.count_measurements() - len(store.damaged), store.damage_warnings


def _read(ids: Sequence[str]) -> tuple[_Stored, Store]:
    """The store knows which of the rows were damaged."""
    store, wanted = Store(), {text.strip().lower() for text in one_or_many(ids or ())}
    stored = store.measurements(ids=sorted(wanted) or None)
    if unknown := wanted - {measurement.id for measurement, _ in stored} - set(store.damaged):
        raise InputError(
            f"No measurement has the id '{printable(min(unknown))}'. "
            "`llamaplan history` lists them. For a saved plan or tuning: `llamaplan report ID`."
        )
    return stored, store


def _whole(ids: Sequence[str]) -> tuple[_Stored, list[str]]:
    """With the ids of the damaged ones, which are an error only where they were asked for."""
    stored, store = _read(ids)
    if ids and store.damaged:
        raise StoreError(store.damage_warnings[0])
    return stored, store.damaged
