"""One line of reason for each choice of a plan."""

from collections.abc import Iterator
from typing import Any

from llamaplan.basics.sizes import short_tokens
from llamaplan.cost import Layout, Timing, memory_of
from llamaplan.cost.placement.sites import default_sites
from llamaplan.cost.table import as_places, table_of
from llamaplan.dialects import flag_groups, server_flags
from llamaplan.domain import Reason, Settings
from llamaplan.planning.planner import Plan

_WORTH_SAYING = 1.02


def reasons_for(plan: Plan) -> tuple[Reason, ...]:
    layout = plan.layout
    groups = {
        g[0]: " ".join(g) for g in flag_groups(server_flags(layout.settings, layout.setup.build))
    }
    held = {g[0] for g in flag_groups(server_flags(plan.space.task.held, layout.setup.build))}
    reasons = []
    for names, fallback, why in _explanations(plan):
        shown = [
            name if name == "-ot" else groups[name] for name in names.split() if name in groups
        ]
        is_placed_by_us = "-ngl" in names and not plan.space.task.holds_placement
        if held.intersection(names.split()) - {"-c"} and not is_placed_by_us:
            why = "held at your own value"
        if shown or fallback:
            reasons.append(Reason(" ".join(shown) or fallback, why))
    return tuple(reasons)


def _explanations(plan: Plan) -> Iterator[tuple[str, str, str]]:
    """The flags concerned, what to show when they are at the engine's default, and why."""
    layout, s = plan.layout, plan.layout.settings
    cpu = layout.setup.machine.cpu
    yield "-c -np", "", f"one conversation of up to {short_tokens(layout.placement.context)} tokens"
    yield "--rpc", "", "these hosts hold the layers that this one has no room for"
    if len(default_sites(layout.placement.sites)) < len(layout.placement.sites):
        yield "-dev", "", "the integrated GPU works beside the card, which it does only when named"
    elif layout.placement.sites:
        yield "-dev", "", "the best-connected GPU first, and none that would slow the rest"
    else:
        yield "-dev", "", "the GPUs would slow this model down"
    yield "-ngl -ts -ot", "", _placement(layout)
    yield "-fit", "", "the placement is complete, so the engine must not change it"

    if s.ubatch > Settings().ubatch:
        why = "larger prompt batches" + _against(plan, "pp", "-ub 512", ubatch=512)
    else:
        why = "a larger micro-batch would not repay the memory that it takes"
    yield "-b -ub", "-ub 512", why
    if layout.threads < cpu.performance_cores:
        why = "more threads would only wait on each other" + _against(
            plan, "tg", f"-t {cpu.performance_cores}", threads=cpu.performance_cores
        )
    else:
        why = "one thread for each physical core that the run may use"
    yield "-t -tb", "", why
    if layout.flash:
        yield "-fa", "", "flash attention keeps the compute buffer small at depth"
    else:
        yield (
            "-fa",
            "",
            "plain attention is faster here"
            + _against(plan, "", "-fa on", attention=(True, "f16")),
        )
    if s.cache_type_k == "f16":
        yield "-ctk -ctv", "f16 cache", "full precision; quantizing it would gain too little"
    else:
        why = "the cache is quantized to save memory" + _against(
            plan, "", "f16", attention=(True, "f16")
        )
        yield "-ctk -ctv", "", why
    yield "-nkvo", "", "the cache stays in RAM, leaving the GPU to the weights"
    if s.load_mode == "mmap":
        yield "-lm --no-mmap", "mmap", "the file is mapped, so it loads at once from the page cache"
    elif any(site.device.shares_host_ram for site in layout.placement.sites):
        yield "-lm --no-mmap", "", "a mapped file would take more of the memory that the GPU shares"
    else:
        why = "pinned RAM uploads faster" + _against(plan, "pp", "mmap", load_mode="mmap")
        yield "-lm --no-mmap --mlock", "", why
    why = "the CPU computes prompts sooner than the link can carry the weights"
    if not any(site.device.is_card for site in layout.placement.sites):
        why = "the CPU computes on its own weights for prompts too"
    yield "--no-op-offload -op", "", why + _against(plan, "pp", "streaming", streaming=True)
    yield "--no-host -rtr", "", "weights in RAM are repacked for the CPU's faster kernels"
    yield "-cuda", "", "experts are streamed to the GPU at smaller batches than ik would"
    yield "--numa", "", "threads and memory are spread over the NUMA nodes"
    yield "-cram --ctx-checkpoints", "", "the server's caches are cut to the RAM that is left"


def _placement(layout: Layout) -> str:
    placement, table = layout.placement, table_of(layout.setup.model)
    if not placement.sites:
        return "everything runs on the CPU"
    on_host = as_places(placement.tensor_places) == placement.host
    host_layers = placement.block_places.count(placement.host)
    spare_gib = min(row.spare_mib for row in memory_of(layout).gpus) / 1024
    host_blocks = len(set(table.layer[on_host & table.is_expert].tolist()))
    if host_layers:
        return f"{host_layers} of {table.output_layer} blocks stay on the CPU, as no more fit"
    if host_blocks:
        return (
            f"what every token needs is on a GPU, and so are as many experts as fit; those of "
            f"{host_blocks} blocks stay in RAM, and {spare_gib:.1f} GiB of VRAM is kept free"
        )
    return "the whole model fits in GPU memory"


def _against(plan: Plan, test: str, name: str, **choices: Any) -> str:
    """What the choice gains over another, with the placement solved again."""
    space = plan.space
    ours, other = (space.layout(g) for g in (plan.genome, space.changed(plan.genome, **choices)))
    if ours is None or other is None:
        return f"; {name} would not fit"
    probes = [probe for probe in space.task.probes if test in (probe.test, "")]
    ours_s, other_s = (sum(map(Timing(x, space.task.rates).seconds, probes)) for x in (ours, other))
    if other_s / ours_s < _WORTH_SAYING:
        return ""
    return f": {other_s / ours_s:.2f}x the {test or 'speed'} of {name}"
