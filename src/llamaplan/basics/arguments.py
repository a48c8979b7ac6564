"""Arguments of the library, as programs really pass them."""

from collections.abc import Iterable
from typing import Any


def one_or_many(given: object) -> list[Any]:
    """A lone text is one item, never its characters."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
