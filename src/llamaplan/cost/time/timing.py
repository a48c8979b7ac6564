"""The time of a probe: the model's own passes, and those of any drafts."""

from functools import cached_property

from llamaplan.cost.constants import Rates
from llamaplan.cost.setup import Layout
from llamaplan.cost.time.parts import TimeParts
from llamaplan.cost.time.passes import Passes
from llamaplan.cost.time.speculation import Speculation
from llamaplan.cost.time.work import DeviceWork
from llamaplan.domain import Probe


class Timing:
    def __init__(self, layout: Layout, rates: Rates, work: list[DeviceWork] | None = None) -> None:
        self.layout, self.rates = layout, rates
        self.plain = Passes(layout, rates, work)
        self.work = self.plain.work

    @cached_property
    def speculation(self) -> Speculation | None:
        return Speculation(self.plain) if self.layout.speculates else None

    def seconds(self, probe: Probe) -> float:
        return sum(self.parts(probe).values())

    def parts(self, probe: Probe) -> TimeParts:
        return (self.speculation or self.plain).parts(probe)

    def draft_gain(self, probe: Probe) -> float:
        """Against the same placement without drafts."""
        return self.plain.seconds(probe) / self.seconds(probe)

    def ceiling_tps(self) -> float:
        """The bandwidth equation. With drafts, one reading of the weights yields several tokens."""
        return self.plain.ceiling_tps() * (self.speculation.step_tokens if self.speculation else 1)
