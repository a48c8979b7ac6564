"""The settings that a search may try: one space of them for each engine."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

from llamaplan.cost import Layout, memory_of
from llamaplan.planning import Genome, PlanTask, Space, best_plan


@dataclass(frozen=True, eq=False)
class Candidate:
    engine: int
    layout: Layout
    genome: Genome | None = None  # None for a baseline, whose flags are kept as they are
    name: str = ""

    @cached_property
    def spare_vram_mib(self) -> float:
        """On its fullest GPU, at the full context."""
        return min((row.spare_mib for row in memory_of(self.layout).gpus), default=float("inf"))


class CandidatePool:
    def __init__(self, tasks: Sequence[PlanTask]) -> None:
        self.spaces = [Space(task, searching=True) for task in tasks]
        self._by_genome: dict[tuple[int, Genome], Candidate | None] = {}
        self._by_effect: dict[Hashable, Candidate] = {}

    @property
    def task(self) -> PlanTask:
        """The request and the goal are the same for every engine."""
        return self.spaces[0].task

    def candidate(self, engine: int, genome: Genome) -> Candidate | None:
        """None when it cannot fit. Genomes that come to the same run share one candidate."""
        if (engine, genome) not in self._by_genome:
            layout = self.spaces[engine].layout(genome)
            self._by_genome[engine, genome] = None
            if layout is not None:
                effect = (engine, layout.settings, layout.placement.tensor_places)
                found = self._by_effect.setdefault(effect, Candidate(engine, layout, genome))
                self._by_genome[engine, genome] = found
        return self._by_genome[engine, genome]

    @cached_property
    def plans(self) -> list[Candidate]:
        """The planner's choice for each engine, which seeds the search."""
        seeds = []
        for engine, space in enumerate(self.spaces):
            plan = best_plan(Space(space.task))
            choices = plan.space.choices(plan.genome)
            seeds.append(self.candidate(engine, space.changed(space.usual, **choices)))
        return [seed for seed in seeds if seed]

    def finished(self, candidate: Candidate) -> Layout:
        """With the flags that the user would run."""
        if candidate.genome is None:
            return candidate.layout
        return self.spaces[candidate.engine].finished(candidate.layout)
