"""The best of many files, by looking closer only at whichever could still win.

A file's speed is first a bound from its size, then that of a sketch, and last that of its plan.
"""

import heapq
import logging
from collections.abc import Callable, Iterable
from functools import cache
from math import inf
from typing import NamedTuple, Protocol

from llamaplan.basics.sizes import MIB
from llamaplan.dialects.expert_cache import lists_expert_cache
from llamaplan.domain import Build, Machine, Prediction, Request
from llamaplan.planning.merit import TurnSpeed
from llamaplan.planning.sketch import Sketch
from llamaplan.recommending.files import PublishedFile

_MOST_FROM_EXPERT_CACHE = 2.0
# Between two quants: some types have better kernels, and room can go to drafts or a larger batch.
_BY_GPU_KERNELS, _WITH_MORE_ROOM, _BY_CPU_KERNELS, _WITHOUT_CODEBOOKS = 1.25, 1.6, 2.0, 2.0
_log = logging.getLogger(__name__)

Worth = Callable[[PublishedFile, TurnSpeed], float]


class Care(NamedTuple):
    tie: float  # a file is not planned in the hope of being less than so many times as fast
    bound_share: float  # of the speed that a file's size allows, so much is hoped for


THOROUGH = Care(tie=1.02, bound_share=1.0)
# Only a large dense model that is read from RAM comes closer to its bound than this.
QUICK = Care(tie=1.1, bound_share=0.6)


class FilePlanner(Protocol):
    """None is for what does not fit, or what the engine cannot read."""

    machine: Machine
    build: Build
    request: Request

    def can_read(self, file: PublishedFile) -> bool: ...
    def sketched(self, file: PublishedFile) -> Sketch | None: ...
    def planned(self, file: PublishedFile) -> Prediction | None: ...


class Finder:
    def __init__(self, planner: FilePlanner) -> None:
        self.planner = planner
        self.plans: dict[PublishedFile, Prediction | None] = {}
        self._sketches: dict[str, dict[PublishedFile, Sketch | None]] = {}  # by the model
        self._has_expert_cache = lists_expert_cache(planner.build)
        self._token_s = cache(lambda file: file.least_token_s(planner.machine))

    def best(
        self, files: Iterable[PublishedFile], worth: Worth, floor: TurnSpeed, care: Care = THOROUGH
    ) -> PublishedFile | None:
        """It has a plan in `plans`. `worth` must not fall as the speed rises."""

        def hope(file: PublishedFile, speed: TurnSpeed) -> float:
            if file in self.plans:
                return worth(file, speed.times(care.tie))
            is_bound = not any(self._sketches.get(file.name, {}).values())
            return worth(file, speed.times(care.bound_share) if is_bound else speed)

        return self._first(files, hope, floor, self.plans.__contains__)

    def likeliest(
        self, files: Iterable[PublishedFile], worth: Worth, floor: TurnSpeed
    ) -> PublishedFile | None:
        """As `best`, but a sketch is taken at its word."""
        return self._first(files, worth, floor, self._is_sketched)

    def _first(
        self,
        files: Iterable[PublishedFile],
        worth: Worth,
        floor: TurnSpeed,
        is_settled: Callable[[PublishedFile], bool],
    ) -> PublishedFile | None:
        queue: list[tuple[float, int, PublishedFile]] = []

        def hope(file: PublishedFile) -> float | None:
            speed = self._best_case(file)
            return worth(file, speed) if speed and speed.meets(floor) else None

        def enqueue(rank: int, file: PublishedFile) -> None:
            if (value := hope(file)) is not None:
                heapq.heappush(queue, (-value, rank, file))

        for rank, file in enumerate(files):
            enqueue(rank, file)
        while queue:
            minus_value, rank, file = heapq.heappop(queue)
            if hope(file) == -minus_value:  # or else another quant has lowered it meanwhile
                if is_settled(file):
                    return file
                if not self.planner.can_read(file):
                    continue
                self._look_closer(file)
            enqueue(rank, file)
        return None

    def _is_sketched(self, file: PublishedFile) -> bool:
        return file in self._sketches.get(file.name, ())

    def _look_closer(self, file: PublishedFile) -> None:
        sketches, label = self._sketches.setdefault(file.name, {}), f"{file.name}:{file.quant}"
        if file in sketches:
            _log.info("Planning %s", label)
            self.plans[file] = self.planner.planned(file)
        else:
            sketches[file] = self.planner.sketched(file)
            _log.info("Sketched %s: %s", label, sketches[file] or "no fit")

    def _best_case(self, file: PublishedFile) -> TurnSpeed | None:
        sketches, machine = self._sketches.get(file.name, {}), self.planner.machine
        if file in self.plans:
            return TurnSpeed.of(plan) if (plan := self.plans[file]) else None
        if file in sketches:
            sketch = sketches[file]
            return sketch.speed.times(self._kept_share(file.name)) if sketch else None
        tg_tps = (_MOST_FROM_EXPERT_CACHE if self._has_expert_cache else 1) / self._token_s(file)
        bounds = [TurnSpeed(self.planner.request.output_tokens / tg_tps, tg_tps)]
        for other, sketch in sketches.items():
            if sketch:
                lighter = max(self._token_s(other) / self._token_s(file), 1)
                bounds.append(sketch.speed.times(lighter * _leeway(file, other, sketch, machine)))
            elif other.bits <= file.bits:
                return None
        return TurnSpeed(max(b.turn_s for b in bounds), min(b.tg_tps for b in bounds))

    def _kept_share(self, name: str) -> float:
        """Of a sketch's speed. Where plans of a model decline its drafts, all fall short alike."""
        shares = [
            sketch.speed.turn_s / plan.turn_s
            for file, sketch in self._sketches[name].items()
            if sketch and (plan := self.plans.get(file))
        ]
        return min(max(shares), 1) if len(shares) > 1 else 1


def _leeway(file: PublishedFile, other: PublishedFile, sketch: Sketch, machine: Machine) -> float:
    """How much faster than another quant of its model a file may be, beyond its fewer bytes."""
    is_smaller = file.bits < other.bits
    if not sketch.uses_cpu:
        return _WITH_MORE_ROOM if is_smaller else _BY_GPU_KERNELS
    may_leave_cpu = file.memory_bytes < sum(gpu.memory_mib for gpu in machine.gpus) * MIB
    if is_smaller and (may_leave_cpu or machine.disk):
        return inf
    by_kernels = _WITH_MORE_ROOM if machine.gpus else _BY_CPU_KERNELS
    return by_kernels * (_WITHOUT_CODEBOOKS if sketch.has_codebooks else 1)
