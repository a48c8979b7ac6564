"""Settings resolved to a placement, then memory, work and time. Pure."""

from llamaplan.cost.constants import Fitted, Rates, constants, shipped
from llamaplan.cost.express import express
from llamaplan.cost.memory import memory_of
from llamaplan.cost.resolve import resolve
from llamaplan.cost.setup import Layout, Setup
from llamaplan.cost.timing import Timing

__all__ = [
    "Fitted",
    "Layout",
    "Rates",
    "Setup",
    "Timing",
    "constants",
    "express",
    "memory_of",
    "resolve",
    "shipped",
]
