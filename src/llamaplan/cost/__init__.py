"""Settings resolved to a placement, then memory, work and time. Pure."""

from llamaplan.cost.constants import Fitted, Rates, constants, shipped
from llamaplan.cost.memory.totals import MemoryUse, memory_of
from llamaplan.cost.placement.express import express
from llamaplan.cost.placement.resolve import resolve
from llamaplan.cost.setup import Layout, Setup
from llamaplan.cost.time.timing import Timing
