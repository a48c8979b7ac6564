"""How long jobs say what they are doing, without printing."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Update:
    text: str
    done: float | None = None  # the share of the job, when it is known
    seconds_left: float | None = None
    lasting: bool = False  # worth a line of its own, rather than being overwritten


Progress = Callable[[Update], None]


def silent(update: Update) -> None:
    """The default: tell nobody."""
