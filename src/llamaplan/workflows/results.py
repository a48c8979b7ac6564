"""Results in the store, by their id."""

from typing import TypeVar

from llamaplan.domain import Comparison, InputError, Prediction, Result, Sweep, Tuning
from llamaplan.store import Store

R = TypeVar("R", Prediction, Tuning, Sweep, Comparison)
_MAKERS = {Prediction: "plan", Tuning: "tune", Sweep: "bench", Comparison: "compare"}


def save_result(result: R) -> R:
    """The result with the id that it is stored under."""
    return Store().add_result(result)


def load_result(result_id: str | None = None, *kinds: type[Result]) -> Result:
    """By its id; without one, the latest of these kinds."""
    found = Store().results(*kinds, result_id=result_id, limit=1)
    if found:
        return found[0][1]
    makers = " or ".join(f"`llamaplan {_MAKERS[kind]}`" for kind in kinds or _MAKERS)
    if result_id is None:
        raise InputError(f"No result is stored yet. Run {makers} first.")
    raise InputError(
        f"No result of {makers} has the id '{result_id}'. Leave the id out for the latest."
    )
