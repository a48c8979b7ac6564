"""The choices that a plan or a search has, on this engine and this machine."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from llamaplan.cost.sites import listed_sites
from llamaplan.domain import FLOAT_TYPES, Site
from llamaplan.planning.brief import Brief

_MICRO_BATCHES = (128, 256, 512, 1024, 2048, 4096, 8192)
_SEARCH_MARGINS_MIB = (-384, 512, 1024)  # added to the brief's
_SMALLEST_MARGIN_MIB = 128


@dataclass(frozen=True, slots=True)
class Knob:
    name: str
    values: tuple[Any, ...]
    usual: int = 0  # the index of the value that needs no reason
    ordered: bool = False  # neighbouring values act alike


def knobs_for(brief: Brief, *, searching: bool) -> list[Knob]:
    """`searching` adds the choices on which the cost model has no opinion."""
    knobs = [*_placement_knobs(brief, searching), *_work_knobs(brief, searching)]
    knobs += _engine_knobs(brief, searching)
    return [knob for knob in knobs if knob.name not in brief.held_fields and knob.values]


def available_sites(brief: Brief) -> tuple[Site, ...]:
    machine = brief.setup.machine
    servers = brief.held.rpc_servers or tuple(gpu.address for gpu in machine.gpus if gpu.address)
    return listed_sites(machine, brief.held.environment, servers, brief.setup.build.is_ik)


def _ordered(name: str, values: set[int], usual: int) -> Knob:
    choices = tuple(sorted(values | {usual}))
    return Knob(name, choices, choices.index(usual), ordered=True)


def _placement_knobs(brief: Brief, searching: bool) -> Iterator[Knob]:
    sites = available_sites(brief)
    if not sites or brief.holds_placement:
        return
    if not brief.held_fields & {"split_mode", "main_gpu", "rpc_servers"}:
        yield Knob("devices", _device_orders(sites, brief.setup.build.is_ik))
    yield Knob("kv_offload", (True, False))
    if searching:
        margins = {
            max(int(brief.margin_mib) + more, _SMALLEST_MARGIN_MIB) for more in _SEARCH_MARGINS_MIB
        }
        yield _ordered("margin_mib", margins, int(brief.margin_mib))
        if brief.setup.model.expert_count:
            yield Knob("parts", (True, False))


def _device_orders(sites: tuple[Site, ...], ik: bool) -> tuple[tuple[str, ...], ...]:
    """Prompts stream to the first local GPU, so the best-connected leads. Slow ones may sit out."""

    def in_order(chosen: list[Site]) -> tuple[str, ...]:
        # The last device holds the output layer: better a local one than logits on the wire.
        ranked = sorted(
            chosen,
            key=lambda s: (
                bool(s.device.address) == ik,
                -s.device.link_gbs,
                -s.device.matrix_tflops,
            ),
        )
        return tuple(site.buffer for site in ranked)

    by_speed = sorted(sites, key=lambda s: (bool(s.device.address), -s.device.bandwidth_gbs))
    local = [site for site in by_speed if not site.device.address]
    sizes = sorted({len(sites), len(sites) - 1, len(sites) // 2, len(local), 1, 0}, reverse=True)
    orders = [in_order(by_speed[:size]) for size in sizes]
    if len(local) > 1 and len({site.device for site in local}) > 1:
        remote = tuple(buffer for buffer in orders[0] if buffer.startswith("RPC"))
        fastest_first = tuple(site.buffer for site in local)
        orders += [(*remote, *fastest_first), (*remote, *fastest_first[::-1])]
    return tuple(dict.fromkeys(orders))


def _work_knobs(brief: Brief, searching: bool) -> Iterator[Knob]:
    cpu, held, request = brief.setup.machine.cpu, brief.held, brief.request
    largest = held.batch if "batch" in brief.held_fields else _MICRO_BATCHES[-1]
    largest = min(largest, request.context, max(2 * request.prompt_tokens - 1, 512))
    yield _ordered("ubatch", {n for n in _MICRO_BATCHES if n <= largest}, min(512, largest))
    if len(available_sites(brief)) > 1 or (searching and request.prompt_tokens > 2048):
        yield Knob("batch", (1, 4))  # in micro-batches

    fast = max(cpu.performance_cores, 1)
    threads = {fast, cpu.cores, -(-3 * fast // 4), max(fast // 2, 1), -(-fast // cpu.sockets)}
    threads |= {fast - 1, fast // 4} if searching and fast >= 8 else set()
    yield _ordered("threads", threads, fast)
    if "threads" not in brief.held_fields:
        fewer = {max(fast // 2, 1), -(-3 * fast // 4)} if searching else set()
        yield _ordered("batch_threads", {cpu.cores, *fewer}, fast)
    if cpu.numa_nodes > 1:
        yield Knob("numa", ("distribute", None))

    # Flash attention and the cache type; None leaves the type as it is held.
    pairs: list[tuple[bool, str | None]] = [(True, name) for name in brief.cache_types]
    pairs.append((False, "f16"))
    if brief.held_fields & {"cache_type_k", "cache_type_v"}:
        pairs = [(True, None), *[(False, None)] * (held.cache_type_v in FLOAT_TYPES)]
    if "flash_attention" in brief.held_fields:
        pairs = [pair for pair in pairs if pair[0] == held.flash_attention]
    yield Knob("attention", tuple(pairs))


def _engine_knobs(brief: Brief, searching: bool) -> Iterator[Knob]:
    build, model = brief.setup.build, brief.setup.model
    has_gpu = any(not site.device.address for site in available_sites(brief))
    if has_gpu:
        yield Knob("streaming", (True, False))
    if has_gpu or searching:
        yield Knob("load_mode", ("mmap", "none"))
    if build.is_ik:
        yield Knob("repack", (None, True))
        if has_gpu and model.expert_count:
            yield Knob("stream_min_tokens", (32, 16, 8), ordered=True)
    elif has_gpu:
        yield Knob("pinned_host", (True, False))  # without pinned memory, the CPU repacks
    elif searching and "--repack" in build.bench_options:
        yield Knob("repack", (None, False))
    if build.is_ik and searching:
        yield Knob("merge_qkv", (False, True))
        if model.expert_count:
            yield Knob("fused_moe", (True, False))
        if any(layer.cache == "latent" for layer in model.layers):
            yield Knob("mla_mode", (3, 1))
            yield Knob("attention_scratch_mib", (256, 512, 2048), ordered=True)
