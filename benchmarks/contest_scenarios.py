"""The simulated machines of the tuner contest, and the best setting on each."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations, product

from simulated_forms import power_laws, rooflines, rugged
from simulated_truths import draw_truth

from llamaplan.calibration.local import Predictor
from llamaplan.cost import Setup
from llamaplan.dialects import named_build, parse_flags
from llamaplan.dialects.expert_cache import SIZE_FLAG
from llamaplan.domain import Workload
from llamaplan.machine import describe_machine
from llamaplan.model import load_model
from llamaplan.tuning.candidates import CandidatePool
from llamaplan.workflows.support.plan_tasks import task_for

_RANDOM_STARTS = 6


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
    form: Callable | None = None  # of its time, if not the cost model's
    has_expert_cache: bool = False
    promised_s: float | None = None  # it is also tuned within this budget
    seed_prefix: str = ""  # its truths are drawn from this and its name

    def pool(self):
        machine = describe_machine(cpu=self.cpu, ram=self.ram, gpus=self.gpus, cores=self.cores)
        build = named_build(self.engine)
        if self.has_expert_cache:
            build = replace(build, server_options=frozenset({SIZE_FLAG}))
        setup = Setup(load_model(self.model), machine, build)
        return CandidatePool(
            [task_for(setup, Predictor(), parse_flags([]), self.workload, "request")]
        )

    def truth(self, pool, seed):
        return draw_truth(pool, random.Random(f"{self.seed_prefix}{self.name}/{seed}"), self.form)


# Single requests. The last five scenarios have the presets' whole conversations.
AGENT = Workload("agent", 32768, 4096, 384, (0, 16384))
CHAT = Workload("chat", 32768, 1024, 512, (0, 2048))
DOCUMENT = Workload("document", 32768, 16384, 512, (0, 12288))
SCENARIOS = [
    Scenario(
        "480B on two 3090s",
        "qwen3-coder-480b-a35b:IQ4_XS",
        "Threadripper PRO 5975WX",
        "256GB DDR4-3200 8ch",
        ("2x RTX 3090",),
        AGENT,
        promised_s=3600,
        seed_prefix="A: ",
    ),
    Scenario(
        "EPYC, no GPU",
        "qwen3-coder-30b-a3b:Q4_K_M",
        "EPYC 9554",
        "192GB DDR5-4800 12ch",
        ("none",),
        CHAT,
        seed_prefix="B: ",
    ),
    Scenario(
        "GLM-4.7 on ik",
        "glm-4.7:IQ3_KS",
        "Xeon w9-3495X",
        "512GB DDR5-6000 8ch",
        ("RTX PRO 6000",),
        Workload("agent", 65536, 4096, 384, (49152,)),
        "ik_llama.cpp",
        seed_prefix="C: ",
    ),
    Scenario(
        "Qwen3.6 on a 3090",
        "qwen3.6-35b-a3b:UD-Q6_K",
        "Threadripper PRO 3955WX",
        "100GB DDR4",
        ("RTX 3090",),
        Workload("agent", 65536, 4096, 384, (32768,)),
        cores=7,
        promised_s=600,
        seed_prefix="D: ",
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
    Scenario(
        "MTP on two 3090s",
        "qwen3.8-27b:Q8_0",
        "Ryzen 9 5950X",
        "64GB DDR4-3600",
        ("2x RTX 3090",),
        Workload("chat", 32768),
    ),
    Scenario(
        "Expert cache",
        "qwen3.6-35b-a3b:UD-Q4_K_M",
        "Ryzen 7 7700X",
        "64GB DDR5-6000",
        ("RTX 5060 Ti 16GB",),
        Workload("agent", 32768),
        has_expert_cache=True,
    ),
    Scenario(
        "Other form: rooflines",
        "glm-4.5-air:Q4_K_M",
        "Ryzen 9 7950X",
        "96GB DDR5-6000",
        ("RTX 3090",),
        Workload("agent", 32768),
        form=rooflines,
    ),
    Scenario(
        "Other form: power laws",
        "qwen3-next-80b-a3b:Q4_K_M",
        "Ryzen 9 5950X",
        "64GB DDR4-3600",
        ("RTX 4090", "RTX 3060"),
        Workload("chat", 32768),
        form=power_laws,
    ),
    Scenario(
        "Other form: rugged",
        "qwen3-30b-a3b:Q4_K_M",
        "Ryzen 7 7700X",
        "32GB DDR5-6000",
        ("RTX 3060",),
        Workload("agent", 16384),
        form=rugged,
    ),
]


def least_cost(pool, cost, starts):
    """The spaces are too large to try whole. So this descends without noise, a knob at a time, from
    every player's answer and from random settings; and from the best of those, two at a time."""
    knobs, rng = pool.spaces[0].knobs, random.Random(0)

    def of(genome):
        return cost(pool.candidate(0, genome))

    def turned(genome, count):
        for group in combinations(range(len(knobs)), count):
            for values in product(*(range(len(knobs[index].values)) for index in group)):
                changes = dict(zip(group, values, strict=True))
                yield tuple(changes.get(index, own) for index, own in enumerate(genome))

    def descend(genome, count):
        while of(better := min(turned(genome, count), key=of)) < of(genome):
            genome = better
        return genome

    genomes = [start.genome for start in starts if start.genome]
    genomes += [tuple(rng.randrange(len(k.values)) for k in knobs) for _ in range(_RANDOM_STARTS)]
    best = min((descend(genome, 1) for genome in dict.fromkeys(genomes)), key=of)
    return min(of(descend(best, 2)), *map(cost, starts))
