"""Searching a range for the edge of what holds."""

from bisect import bisect_left
from collections.abc import Callable


def last_true(low: int, high: int, holds: Callable[[int], bool]) -> int:
    """The largest n from low to high that holds; low itself is taken on trust."""
    return low + bisect_left(range(low + 1, high + 1), True, key=lambda n: not holds(n))
