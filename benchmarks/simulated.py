"""A machine that exists only as a cost model with other constants, and with traps in it.

Its figures are simulated: they test the search, and say nothing of any real machine.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import exp, pi, sin

from llamaplan.cost import Layout, Rates, Timing, memory_of
from llamaplan.domain import Point, Probe, Run
from llamaplan.engine.durations import load_seconds, run_seconds
from llamaplan.engine.server import CHECK_OUTPUT_TOKENS
from llamaplan.engine.server_bench import as_measured, larger_in_bench, needs_server

_CPU_PARTS = ("ram_read", "cpu_arithmetic", "cpu_fixed", "cpu_attention")
_DRIFT_PERIOD_RUNS = 50


@dataclass(frozen=True)
class SimulatedMachine:
    rates: Rates
    hidden_vram_mib: float = 0.0
    thread_cliff: tuple[int, float] = (0, 1.0)  # above this count, CPU work is this much slower
    cache_cliff: tuple[str, float] = ("", 1.0)  # with this KV type, everything is

    def seconds(self, timing: Timing, probe: Probe) -> float:
        layout, (most_threads, thread_factor) = timing.layout, self.thread_cliff
        threads = layout.threads if probe.test == "tg" else layout.batch_threads
        seconds = sum(
            time_s * (thread_factor if part in _CPU_PARTS and threads > most_threads else 1)
            for part, time_s in timing.parts(probe).items()
        )
        cache_type, cache_factor = self.cache_cliff
        return seconds * (cache_factor if layout.settings.cache_type_k == cache_type else 1)


@dataclass
class SimulatedRunner:
    truth: SimulatedMachine
    rng: random.Random
    noise: float = 0.03
    drift: float = 0.05  # the amplitude of a slow wave in speed
    reports_peaks: bool = True
    elapsed_s: float = 0.0
    _wave: float = field(init=False)

    def __post_init__(self) -> None:
        self._wave = self.rng.uniform(0, 2 * pi)

    def measure(
        self, layout: Layout, probes: Sequence[Probe], repetitions: int, limit_s: float
    ) -> Run:
        """Like the real runner, it allocates only the context that its probes need, and tries
        the server where the bench tool has no room."""
        spent_s = 0.0
        for in_server in (True,) if needs_server(layout, probes) else (False, True):
            allocated = as_measured(layout, probes, in_server=in_server)
            run = self._run(layout, allocated, probes, repetitions, limit_s - spent_s)
            spent_s += run.seconds
            if run.outcome != "out_of_memory" or not larger_in_bench(layout, probes):
                break
        return replace(run, seconds=spent_s, in_server=in_server)

    def verify(self, layout: Layout, prompt_tokens: int, limit_s: float) -> Run:
        probes = [Probe("pp", prompt_tokens), Probe("tg", CHECK_OUTPUT_TOKENS, prompt_tokens)]
        return self._run(layout, layout, probes, 1, limit_s)

    def _run(
        self,
        layout: Layout,
        allocated: Layout,
        probes: Sequence[Probe],
        repetitions: int,
        limit_s: float,
    ) -> Run:
        self._wave += 2 * pi / _DRIFT_PERIOD_RUNS
        gpus, hidden_mib = memory_of(allocated).gpus, self.truth.hidden_vram_mib
        timing = Timing(layout, self.truth.rates)

        def seconds(probe: Probe) -> float:
            return self.truth.seconds(timing, probe) * exp(self.drift * sin(self._wave))

        load_s = load_seconds(layout.setup.model.size_bytes)
        overflows = any(row.spare_mib < hidden_mib for row in gpus)
        taken_s = load_s + (0 if overflows else run_seconds(seconds, probes, repetitions))
        self.elapsed_s += min(taken_s, limit_s)
        if taken_s > limit_s:
            return Run("timeout", (), limit_s, "simulated time-out")
        if overflows:
            return Run("out_of_memory", (), taken_s, "simulated allocation failure")
        points = []
        for probe in probes:
            tps = probe.tokens / seconds(probe)
            samples = tuple(tps * exp(self.rng.gauss(0, self.noise)) for _ in range(repetitions))
            points.append(Point(probe, sum(samples) / repetitions, samples))
        peaks = tuple((row.device, row.needed_mib + hidden_mib) for row in gpus)
        return Run("ok", tuple(points), taken_s, "", peaks if self.reports_peaks else ())
