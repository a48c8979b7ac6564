"""Results in the store, by their id."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from llamaplan.domain import (
    CodedWarning,
    Comparison,
    InputError,
    Prediction,
    Result,
    StoreError,
    Sweep,
    Tuning,
    Warn,
)
from llamaplan.store import Store

R = TypeVar("R", Prediction, Tuning, Sweep, Comparison)
_MAKERS = {Prediction: "plan", Tuning: "tune", Sweep: "bench", Comparison: "compare"}


def save_result(result: R) -> R:
    """The result with the id that it is stored under."""
    return Store().add_result(result)


def kept(result: R) -> R:
    """Saved, or else with no id and a warning: a store that is full must not hide an answer."""
    try:
        return save_result(result)
    except StoreError as error:
        return replace(_warned(result, Warn.NOT_SAVED(error=error)), id="")


def _warned(result: R, warning: CodedWarning) -> R:
    if isinstance(result, Tuning):
        return replace(result, winner=_warned(result.winner, warning))
    return replace(result, warnings=tuple(dict.fromkeys((*result.warnings, warning))))


@contextmanager
def saving(warnings: list[CodedWarning]) -> Iterator[None]:
    """Around a write in the midst of a long job, which goes on if the store fails."""
    try:
        yield
    except StoreError as error:
        warnings.append(Warn.NOT_SAVED(error=error))


def load_result(result_id: str | None = None, *kinds: type[Result]) -> Result:
    """By its id; without one, the latest of these kinds."""
    store = Store()
    found = store.results(*kinds, result_id=result_id, limit=1)
    if store.damaged:
        raise StoreError(
            f"The stored result {store.damaged[0]} is damaged. Give another's id, or make it again."
        )
    if found:
        return found[0][1]
    makers = " or ".join(f"`llamaplan {_MAKERS[kind]}`" for kind in kinds or _MAKERS)
    if result_id is None:
        raise InputError(f"No result is stored yet. Run {makers} first.")
    raise InputError(
        f"No result of {makers} has the id '{result_id}'. Leave the id out for the latest."
    )
