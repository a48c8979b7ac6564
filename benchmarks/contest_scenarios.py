"""The simulated machines of the tuner contest, and their true optima."""

import random
from dataclasses import dataclass
from itertools import product
from math import log

import numpy as np
from simulated import SimulatedMachine

from llamaplan.calibration.local import Predictor
from llamaplan.cost import Setup, Timing, constants, shipped
from llamaplan.dialects import named_build, parse_flags
from llamaplan.domain import Workload
from llamaplan.machine import describe_machine
from llamaplan.model import load_model
from llamaplan.tuning.candidates import CandidatePool
from llamaplan.workflows.support.plan_tasks import task_for


@dataclass(frozen=True)
class Scenario:
    name: str
    model: str
    cpu: str
    ram: str
    gpus: tuple[str, ...]
    workload: Workload
    engine: str = "llama.cpp"
    cores: int | None = None
    reports_peaks: bool = True  # as NVML does

    def pool(self):
        machine = describe_machine(cpu=self.cpu, ram=self.ram, gpus=self.gpus, cores=self.cores)
        setup = Setup(load_model(self.model), machine, named_build(self.engine))
        return CandidatePool(
            [task_for(setup, Predictor(), parse_flags([]), self.workload, "request")]
        )


# Single requests, which are what a search's runs time.
AGENT = Workload("agent", 32768, 4096, 384, (0, 16384))
CHAT = Workload("chat", 32768, 1024, 512, (0, 2048))
DOCUMENT = Workload("document", 32768, 16384, 512, (0, 12288))
SCENARIOS = [
    Scenario(
        "A: 480B on two 3090s",
        "qwen3-coder-480b-a35b:IQ4_XS",
        "Threadripper PRO 5975WX",
        "256GB DDR4-3200 8ch",
        ("2x RTX 3090",),
        AGENT,
    ),
    Scenario(
        "B: EPYC, no GPU",
        "qwen3-coder-30b-a3b:Q4_K_M",
        "EPYC 9554",
        "192GB DDR5-4800 12ch",
        ("none",),
        CHAT,
    ),
    Scenario(
        "C: GLM-4.7 on ik",
        "glm-4.7:IQ3_KS",
        "Xeon w9-3495X",
        "512GB DDR5-6000 8ch",
        ("RTX PRO 6000",),
        Workload("agent", 65536, 4096, 384, (49152,)),
        "ik_llama.cpp",
    ),
    Scenario(
        "D: Qwen3.6 on a 3090",
        "qwen3.6-35b-a3b:UD-Q6_K",
        "Threadripper PRO 3955WX",
        "100GB DDR4",
        ("RTX 3090",),
        Workload("agent", 65536, 4096, 384, (32768,)),
        cores=7,
    ),
    Scenario(
        "8 GB laptop",
        "qwen3-30b-a3b:Q4_K_M",
        "Core i7-13700H",
        "32GB DDR5-5200",
        ("RTX 4060 Laptop",),
        CHAT,
    ),
    Scenario(
        "Unequal GPUs",
        "gpt-oss-120b:MXFP4",
        "Ryzen 9 7950X",
        "96GB DDR5-6000",
        ("RTX 4090", "RTX 3060"),
        AGENT,
    ),
    Scenario(
        "PCIe 3.0 x4",
        "glm-4.5-air:Q4_K_M",
        "EPYC 7702",
        "256GB DDR4-3200 8ch",
        ("RTX 3090 pcie 3.0 x4",),
        AGENT,
    ),
    Scenario(
        "Two sockets",
        "qwen3-235b-a22b:Q4_K_M",
        "2x Xeon Gold 6252",
        "384GB DDR4-2933 12ch",
        ("RTX 3090",),
        CHAT,
    ),
    Scenario(
        "Radeon, no peaks",
        "qwen3-next-80b-a3b:Q4_K_M",
        "Ryzen 9 5950X",
        "64GB DDR4-3600",
        ("RX 7800 XT",),
        DOCUMENT,
        reports_peaks=False,
    ),
    Scenario(
        "Dense 70B, no peaks",
        "llama-3.3-70b:Q4_K_M",
        "Core i9-14900K",
        "64GB DDR5-6000",
        ("RX 7900 XTX",),
        CHAT,
        reports_peaks=False,
    ),
]


def draw_truth(pool, rng):
    """Each constant off by up to 2x, hidden VRAM, a thread cliff and a KV cliff."""
    rates = {c.name: shipped().rates[c.name] * 2 ** rng.uniform(-1, 1) for c in constants()}
    counts = next(knob.values for knob in pool.spaces[0].knobs if knob.name == "threads")
    return SimulatedMachine(
        rates,
        hidden_vram_mib=rng.uniform(0, 1024),
        thread_cliff=(rng.choice(counts[:-1]), np.exp(rng.uniform(log(1.3), log(2.5)))),
        cache_cliff=(rng.choice(["f16", "q8_0"]), np.exp(rng.uniform(log(1.15), log(2)))),
    )


def truths(pool, scenario, seeds):
    return [draw_truth(pool, random.Random(f"{scenario.name}/{seed}")) for seed in range(seeds)]


def true_cost(pool, truth, candidate):
    """Infinite for what would not load at the full context."""
    if candidate is None or candidate.spare_vram_mib < truth.hidden_vram_mib:
        return np.inf
    timing = Timing(candidate.layout, truth.rates)
    return sum(truth.seconds(timing, probe) for probe in pool.task.probes)


def optima(pool, all_truths):
    """By trying every setting, for all the truths in one pass. Generation depends on -t alone
    and prompts on -tb alone, so the two are minimised apart."""
    space = pool.spaces[0]
    rates = {name: np.array([t.rates[name] for t in all_truths]) for name in all_truths[0].rates}
    hidden = np.array([t.hidden_vram_mib for t in all_truths])
    most_threads, thread_factor = np.array([t.thread_cliff for t in all_truths]).T
    knobs = {knob.name: knob for knob in space.knobs}
    ranges = [(k.usual,) if "threads" in k.name else range(len(k.values)) for k in space.knobs]
    best = np.full(len(all_truths), np.inf)
    seen, token_times = set(), {}

    def least(genome, knob, probe):
        times = []
        for count in knobs[knob].values:
            parts = Timing(space.layout(space.changed(genome, **{knob: count})), rates).parts(probe)
            on_cpu = sum(s for part, s in parts.items() if part.startswith(("cpu", "ram")))
            times.append(
                sum(parts.values()) + on_cpu * (count > most_threads) * (thread_factor - 1)
            )
        return np.min(times, axis=0)

    for genome in product(*ranges):
        candidate = pool.candidate(0, genome)
        if candidate is None or candidate in seen:
            continue
        seen.add(candidate)
        layout, s = candidate.layout, candidate.layout.settings
        key = (
            layout.placement.tensor_places,
            s.devices,
            s.cache_type_k,
            layout.flash,
            s.kv_offload,
            s.numa,
        )
        if key not in token_times:
            token_times[key] = least(genome, "threads", pool.task.probes[1])
        cliff = [t.cache_cliff[1] if t.cache_cliff[0] == s.cache_type_k else 1 for t in all_truths]
        fits = candidate.spare_vram_mib >= hidden
        if (fits & (token_times[key] * cliff < best)).any():
            total = (least(genome, "batch_threads", pool.task.probes[0]) + token_times[key]) * cliff
            best = np.where(fits, np.minimum(best, total), best)
    return best
