"""What each family of engines must say about where tensors go."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from llamaplan.cost.placement import ik, llama_cpp
from llamaplan.cost.setup import Layout, Setup
from llamaplan.cost.table import Mask, Places
from llamaplan.dialects.traits import by_family
from llamaplan.domain import Settings

if TYPE_CHECKING:
    from llamaplan.cost.memory.totals import MemoryUse


class PlacementRules(Protocol):
    """A module of this package. A `bare` layout has its devices and context, and no places yet."""

    def place_layers(self, bare: Layout) -> Places:
        """By -ngl and -ts."""

    def layer_flags(self, bare: Layout, layers: Places) -> tuple[int, list[float]]:
        """The reverse: the -ngl and the -ts that give these layers."""

    def obeys_rules(self, bare: Layout) -> bool:
        """Whether -ot and --n-cpu-moe count at all."""

    def cpu_moe_tensors(self, bare: Layout, layers: Places) -> Mask:
        """What --n-cpu-moe takes."""

    def is_fitting(self, setup: Setup, settings: Settings) -> bool:
        """Whether --fit is on."""

    def fitted(self, layout: Layout, memory_of: Callable[[Layout], "MemoryUse"]) -> Layout:
        """What --fit makes of it."""


def rules_for(setup: Setup) -> PlacementRules:
    rules: PlacementRules = by_family(setup.build.family, llama_cpp=llama_cpp, ik=ik)
    return rules
