"""Warnings about settings: the ways in which people's commands are known to go wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from llamaplan.basics.sizes import short_tokens
from llamaplan.cost import Layout, Timing
from llamaplan.cost.cpu_time import lacks_vector_code
from llamaplan.cost.memory import server_cache_mib
from llamaplan.cost.resolve import has_own_placement, is_fitting
from llamaplan.domain import FLOAT_TYPES, HOST, Build, DeviceMemory, Probe, Request, Settings
from llamaplan.flags import flag_groups
from llamaplan.flags.options import UNMODELLED_MEMORY_FLAGS
from llamaplan.flags.render import accepts
from llamaplan.planning.rule_checks import rule_warnings

_TIGHT_MIB = 200
_CLEARLY_FASTER = 1.25


def warnings_for(timing: Timing, memory: Sequence[DeviceMemory], request: Request) -> list[str]:
    layout = timing.layout
    return [
        *_memory(layout, memory),
        *rule_warnings(layout),
        *_cache(layout),
        *_threads(layout),
        *_streaming(timing, request.probes_at(request.depth)[0]),
        *_lengths(layout, request),
        *_unmodelled(layout),
        *_devices(layout),
        *_passed_through(layout),
        *build_warnings(layout.setup.build),
    ]


def build_warnings(build: Build) -> list[str]:
    if not lacks_vector_code(build.cpu_features):
        return []
    return [
        f"This engine ({build.label}) was built without AVX2 or NEON, so on a CPU it can be ten "
        "times slower than it should be. Get a release from github.com/ggml-org/llama.cpp or "
        "build it yourself, and give its folder to --engine."
    ]


def _memory(layout: Layout, memory: Sequence[DeviceMemory]) -> Iterator[str]:
    gpus, host = memory[:-1], memory[-1]
    roomiest = max(gpus, key=lambda row: row.spare_mib, default=None)
    for row in memory:
        if row.spare_mib < 0:
            text = f"{row.device} is overfull by {-row.spare_mib / 1024:.1f} GiB"
            if row.device == HOST:
                yield f"{text}, so the speeds hold only with that much more RAM."
            elif roomiest and roomiest.spare_mib > 1024:
                yield (
                    f"{text} while {roomiest.device} has {roomiest.spare_mib / 1024:.1f} GiB "
                    "free. -ts shares out layers without regard to -ot and --n-cpu-moe: "
                    "`llamaplan plan` solves them together."
                )
            else:
                yield f"{text}. `llamaplan plan` finds a placement that fits."
        elif row.device != HOST and row.spare_mib < _TIGHT_MIB:
            yield (
                f"{row.device} has only {row.spare_mib:.0f} MiB to spare. Some drivers spill into "
                "RAM without an error, and generation then slows at depth."
            )
    is_over_margin = any(row.spare_mib < layout.settings.fit_margin_mib[0] for row in gpus)
    is_mainline_fit = is_fitting(layout.setup, layout.settings) and not layout.setup.build.is_ik
    if is_mainline_fit and has_own_placement(layout) and is_over_margin:
        yield (
            "--fit gives up when -ngl, -ot, -ts or --n-cpu-moe is set, and the server loads "
            "anyway. Add -c and -fit off, or drop those flags."
        )
    if 0 <= host.spare_mib < server_cache_mib(layout):
        yield (
            "The server's prompt cache and checkpoints grow to "
            f"{server_cache_mib(layout) / 1024:.1f} GiB, and {host.spare_mib / 1024:.1f} GiB of "
            "RAM is left. Lower -cram and --ctx-checkpoints."
        )


def _cache(layout: Layout) -> Iterator[str]:
    k, v = layout.settings.cache_type_k, layout.settings.cache_type_v
    is_latent = any(layer.cache == "latent" for layer in layout.setup.model.layers)
    if layout.lacks_gpu_attention_kernel:
        effect = "attention runs on the CPU" if layout.flash else "flash attention goes off"
        yield (
            f"Default CUDA builds have no flash attention for a {k}/{v} KV cache, so {effect}. "
            "Use f16, q8_0 or q4_0 for both."
        )
    elif (
        (k != v or k not in (*FLOAT_TYPES, "q8_0", "q4_0"))
        and layout.placement.sites
        and not is_latent
    ):
        yield (
            f"A {k}/{v} KV cache has no fast GPU kernel: the newest builds convert it to f16, "
            "and older ones send attention to the CPU. Use f16, q8_0 or q4_0 for both."
        )
    yield from load_blockers(layout)


def load_blockers(layout: Layout) -> Iterator[str]:
    k, v = layout.settings.cache_type_k, layout.settings.cache_type_v
    if v not in FLOAT_TYPES and not layout.flash:
        yield "A quantized V cache needs flash attention, so the engine will not load. Add -fa on."
    is_latent = any(layer.cache == "latent" for layer in layout.setup.model.layers)
    if is_latent and k != v and layout.setup.build.dialect == "load-mode":
        yield "Recent llama.cpp refuses unequal -ctk and -ctv for this model. Make them equal."


def _threads(layout: Layout) -> Iterator[str]:
    cpu, settings = layout.setup.machine.cpu, layout.settings
    if layout.threads > cpu.cores:
        yield (
            f"{layout.threads} threads are more than the {cpu.cores} cores that the run may use, "
            f"so they wait on each other. Use -t {cpu.performance_cores}."
        )
    elif settings.threads is None and cpu.efficiency_cores and cpu.threads_per_core == 1:
        yield (
            "Without -t, llama.cpp may start only half as many threads as this CPU has fast "
            f"cores. Add -t {cpu.performance_cores}."
        )
    if settings.ubatch > settings.batch:
        yield f"-ub {settings.ubatch} is cut to -b {settings.batch}. Raise -b too."


def _streaming(timing: Timing, prompt: Probe) -> Iterator[str]:
    parts = timing.parts(prompt)
    if "streaming" not in parts:
        return
    layout = timing.layout
    on_cpu = replace(layout, settings=replace(layout.settings, streaming=False))
    gain = sum(parts.values()) / Timing(on_cpu, timing.rates, timing.work).seconds(prompt)
    if gain > _CLEARLY_FASTER:
        flag = "-op -1,0" if layout.setup.build.is_ik else "--no-op-offload"
        yield (
            f"Streaming weights over this PCIe link loses to the CPU: {flag} would make prompts "
            f"{gain:.1f}x as fast. A larger -ub may gain more."
        )


def _lengths(layout: Layout, request: Request) -> Iterator[str]:
    context, trained = layout.placement.context, layout.setup.model.context_length
    if layout.settings.context is None and context < trained:
        yield f"Without -c, --fit cuts the context to {short_tokens(context)} tokens. Give -c."
    if context > trained:
        yield f"The model was trained for {short_tokens(trained)} tokens, less than this context."
    if max(request.depths) >= layout.stream_cells or request.prompt_tokens > layout.stream_cells:
        yield (
            f"A slot holds {short_tokens(layout.stream_cells)} tokens, too few for this prompt "
            "and depth. Raise the context."
        )


def _unmodelled(layout: Layout) -> Iterator[str]:
    settings = layout.settings
    if settings.split_mode not in ("none", "layer") and len(layout.placement.sites) > 1:
        yield f"-sm {settings.split_mode} is not modelled: it is predicted as a split by layers."
    if settings.draft_model or settings.mtp or (settings.slots or 1) > 1:
        yield (
            "Draft models, MTP and parallel slots are counted in memory, but not searched, "
            "and the speeds are those of one request without drafting."
        )
    if settings.rpc_servers:
        yield (
            "RPC has no authentication or encryption: anyone who can reach the port can run "
            "code on that host. Keep it on a network that you trust."
        )


def _devices(layout: Layout) -> Iterator[str]:
    machine, settings = layout.setup.machine, layout.settings
    for index, gpu in enumerate(machine.gpus):
        if {f"gpus.{index}", f"gpus.{index}.memory_mib"} & set(machine.assumed):
            yield (
                f"The {gpu.memory_mib / 1024:.0f} GiB of {gpu.name} are a guess, and so is what "
                "fits. State the size after its name."
            )
    backends = sorted({site.device.backend for site in layout.placement.sites} - {"RPC"})
    if len(backends) > 1:
        yield (
            f"These GPUs need one build with both {' and '.join(backends)}. For a Vulkan build, "
            "put vulkan after each GPU's name."
        )
    if not machine.gpus and asks_for_gpus(settings):
        yield "The machine has no GPU, so the placement flags do nothing. Describe one with --gpu."


def asks_for_gpus(settings: Settings) -> bool:
    return bool(
        settings.gpu_layers
        or settings.overrides
        or settings.cpu_moe_layers
        or settings.tensor_split
    )


def _passed_through(layout: Layout) -> Iterator[str]:
    build = layout.setup.build
    flags = [group[0].partition("=")[0] for group in flag_groups(layout.settings.extra)]
    if hungry := [flag for flag in flags if flag in UNMODELLED_MEMORY_FLAGS]:
        yield f"The memory and speed here leave out the effect of {', '.join(hungry)}."
    if unknown := [flag for flag in flags if not accepts(build, flag)]:
        yield f"This engine's --help does not list {', '.join(unknown)}. Check the spelling."
