"""Random questions, each on a machine and on the same machine with more of something."""

from dataclasses import replace

from layouts import machine_with, model_named

from llamaplan import DoesNotFitError, Workload, plan
from llamaplan.planning.goals import speed_score

MODELS = (
    "gpt-oss-20b:MXFP4",
    "gpt-oss-120b:MXFP4",
    "qwen3.6-35b-a3b:UD-Q4_K_M",
    "qwen3-30b-a3b:Q8_0",
    "glm-4.5-air:Q4_K_M",
    "minimax-m2:Q4_K_M",
    "gemma-3-27b:Q4_K_M",
    "llama-3.3-70b:Q4_K_M",
    "glm-4.7-flash:Q4_K_M",
)
CPUS = ("Ryzen 5 5600", "Ryzen 9 7950X", "i7-13700K", "EPYC 7532")
CARDS = ("RTX 3060", "RTX 3090", "RTX 4060 Ti", "Tesla P40", "RTX 5090")
REMOTES = ("RTX 3090 10GbE", "RTX 3060 12GB 1GbE", "cpu Ryzen 7 5700X 64GB 2.5GbE")
HELD = (
    "",
    "",
    "",
    "-ub 512",
    "-ub 2048 -b 2048",
    "-ctk q8_0",
    "-ngl 999",
    "-np 2",
    "-t 4",
    "-sm layer",
    "-nkvo",
)


def random_card(rng):
    return (
        f"{rng.choice(CARDS)} {rng.choice([6, 8, 12, 16, 24])}GB pcie 4.0 x{rng.choice([4, 8, 16])}"
    )


def random_upgrade(rng):
    """The question, the two machines, and what the second has more of."""
    question = {
        "model": rng.choice(MODELS),
        "flags": rng.choice(HELD),
        "engine": rng.choice(["llama.cpp", "llama.cpp", "llama.cpp@9222", "ik_llama.cpp"]),
        "workload": Workload(
            rng.choice(["agent", "chat", "document"]), rng.choice([16384, 32768, 131072])
        ),
    }
    cards = [random_card(rng)] * rng.choice([0, 1, 1, 1, 2])
    if "-ngl" in question["flags"] and not cards:  # without a GPU it asks for nothing
        question["flags"] = ""
    cpu, ram_gb = rng.choice(CPUS), rng.choice([16, 32, 64, 128])

    channels = 8 if "EPYC" in cpu else 2

    def machine(cards=cards, ram_gb=ram_gb, mts=3200, rpc=()):
        return machine_with(*cards, cpu=cpu, ram=f"{ram_gb}GB {mts}MT/s {channels}ch", rpc=rpc)

    before = machine()
    more = rng.choice(["card", "host", "ram", "ram speed", *["vram", "vram", "link"] * bool(cards)])
    if more == "card":
        after = machine(cards=[*cards, rng.choice([*cards, random_card(rng)])])
    elif more == "host":
        after = machine(rpc=[f"10.0.0.2:50052 {rng.choice(REMOTES)}"])
    elif more == "ram":
        after = machine(ram_gb=2 * ram_gb)
    elif more == "ram speed":
        after = machine(mts=3600)
    else:
        first, *others = before.gpus
        larger = replace(first, memory_mib=first.memory_mib + rng.choice([512, 2048, 4096]))
        wider = replace(first, link_gbs=2 * first.link_gbs)
        after = replace(before, gpus=(larger if more == "vram" else wider, *others))
    return question, before, after, more


def planned(question, machine):
    try:
        return plan(**question | {"model": model_named(question["model"])}, machine=machine)
    except DoesNotFitError:
        return None


def score(found):
    return speed_score(found, "request") if found else 0.0
