"""Every combination of the knobs, each repaired to a placement that fits."""

from dataclasses import replace
from typing import Any

from llamaplan.cost import Layout, Setup, express, memory_of, resolve
from llamaplan.cost.memory.server_caches import reserved_mib
from llamaplan.cost.placement.places import is_all_on_gpus
from llamaplan.cost.placement.placing import place
from llamaplan.cost.placement.sites import listed_sites
from llamaplan.domain import Placement, Settings
from llamaplan.domain.settings import LoadMode
from llamaplan.planning.knobs import available_sites, knobs_for
from llamaplan.planning.placer import Placer
from llamaplan.planning.reuse import with_server_caches
from llamaplan.planning.simple import SimplePlacer, express_simply
from llamaplan.planning.task import PlanTask

Genome = tuple[int, ...]  # an index into each knob's values
_ENGINE_BATCH = 2048
# These have no effect on the time while the CPU has no work, so it is worked out once for all.
_FOR_CPU_ALONE: dict[str, Any] = {
    name: getattr(Settings(), name)
    for name in ("threads", "batch_threads", "load_mode", "streaming", "pinned_host", "repack")
}
_MOST_PINNED_SHARE = 0.9  # of RAM: pinned pages cannot be dropped under pressure


class Space:
    def __init__(self, task: PlanTask, *, searching: bool = False) -> None:
        self.task = task
        self.knobs = knobs_for(task, searching=searching)
        self.usual: Genome = tuple(knob.usual for knob in self.knobs)
        self._placements: dict[tuple[Genome, bool], Placement | None] = {}
        self._costs: dict[tuple[Setup, Settings, Placement], float] = {}

    def choices(self, genome: Genome) -> dict[str, Any]:
        return {k.name: k.values[index] for k, index in zip(self.knobs, genome, strict=True)}

    def changed(self, genome: Genome, **choices: Any) -> Genome:
        """Choices that this space does not offer are ignored."""
        return tuple(
            knob.values.index(choices[knob.name])
            if knob.name in choices and choices[knob.name] in knob.values
            else index
            for knob, index in zip(self.knobs, genome, strict=True)
        )

    def cost(self, layout: Layout) -> float:
        settings = layout.settings
        if _leaves_cpu_idle(layout):
            settings = replace(settings, **_FOR_CPU_ALONE)
        key = layout.setup, settings, layout.placement
        if key not in self._costs:
            self._costs[key] = self.task.predicted_cost(layout)
        return self._costs[key]

    def layout(self, genome: Genome, *, refine: bool = False) -> Layout | None:
        """Its settings lack the placement flags, which cost time to write: see `finished`."""
        placed = tuple(
            index if knob.moves_tensors else knob.usual
            for knob, index in zip(self.knobs, genome, strict=True)
        )
        if (placed, refine) not in self._placements:
            self._placements[placed, refine] = self._place(placed, refine)
        placement = self._placements[placed, refine]
        if placement is None:
            return None
        layout = Layout(self.task.setup, self.settings(genome), placement)
        if any(site.device.shares_host_ram for site in placement.sites):
            return self._loaded_once(layout)
        if self.choices(genome).get("load_mode") == "none":
            if (
                layout.settings.numa == "distribute"
            ):  # which spreads only the pages of a mapped file
                return None
            machine = self.task.setup.machine
            seen_mib = machine.ram.size_gib * 1024 - machine.carved_mib
            if memory_of(layout).host.needed_mib > _MOST_PINNED_SHARE * seen_mib:
                return None
        return layout

    def _loaded_once(self, layout: Layout) -> Layout:
        """In unified memory a mapped file lies beside the GPU's copy. Only Metal uses it in place,
        and then counts the CPU's tensors between its own."""
        if "load_mode" in self.task.held_fields:
            return layout
        mapped, read = _loaded_by(layout, "mmap"), _loaded_by(layout, "none")
        is_metal = any(site.device.backend == "Metal" for site in layout.placement.sites)
        if is_metal and is_all_on_gpus(layout):
            spare_mib = min(row.spare_mib for row in memory_of(mapped).gpus)
            return mapped if spare_mib >= self.task.margin_mib else read
        return read

    def finished(self, layout: Layout) -> Layout:
        """With settings that state the placement, and with the server's caches planned.

        It is what those settings resolve to, so that a plan's figures are its command's.
        """
        task = self.task
        if not task.holds_placement:
            own = task.held_fields & {"gpu_layers", "fit", "fit_margin_mib", "fit_min_context"}
            expressed = express_simply(layout) if task.is_simple else express(layout)
            settings = replace(expressed, **{name: getattr(task.held, name) for name in own})
            layout = place(layout.setup, settings, layout.placement.context)
        room_mib = max(memory_of(layout).host.spare_mib - 1, 0)
        return replace(layout, settings=with_server_caches(task, layout, room_mib))

    def settings(self, genome: Genome) -> Settings:
        task, choices = self.task, self.choices(genome)
        fields = {k: v for k, v in choices.items() if k not in ("margin_mib", "parts")}
        fields |= {"context": task.request.context, "slots": task.held.slots or 1}
        if "fit" not in task.held_fields and task.setup.traits.fits_by_default:
            fields["fit"] = False
        if "attention" in fields:
            fields["flash_attention"], cache_type = fields.pop("attention")
            if cache_type:
                fields["cache_type_k"] = fields["cache_type_v"] = cache_type
        if "batch" not in task.held_fields:
            ubatch = fields.get("ubatch", task.held.ubatch)
            fields["batch"] = max(ubatch * fields.get("batch", 1), _ENGINE_BATCH)
        if fields.get("batch_threads") == fields.get("threads"):
            fields.pop("batch_threads", None)
        if "devices" in fields:
            fields["rpc_servers"], fields["devices"] = self._named(fields["devices"])
        return replace(task.held, **fields)

    def _named(self, buffers: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """An RPC device's name depends on which servers are in use."""
        task = self.task
        addresses = {site.buffer: site.device.address for site in available_sites(task)}
        servers = tuple(addresses[buffer] for buffer in buffers if addresses[buffer])
        sites = listed_sites(task.setup, task.held.environment, servers)
        names = {site.buffer: site.name for site in sites}
        return servers, tuple(names[buffer] for buffer in buffers)

    def _unmapped(self, genome: Genome) -> Settings:
        """A mapped file can only take more room."""
        settings = self.settings(genome)
        is_held = "load_mode" in self.task.held_fields
        return settings if is_held else replace(settings, load_mode="none")

    def placer(self, genome: Genome) -> Placer:
        task, choices = self.task, self.choices(genome)
        margin_mib, parts = choices.get("margin_mib", task.margin_mib), choices.get("parts", True)
        placer = SimplePlacer if task.is_simple else Placer
        return placer(task, self._unmapped(genome), margin_mib, parts=parts)

    def _place(self, genome: Genome, refine: bool) -> Placement | None:
        task = self.task
        if task.holds_placement:
            held = resolve(task.setup, self._unmapped(genome))
            memory = memory_of(held)
            has_room = memory.fits and memory.host.spare_mib >= reserved_mib(held)
            return held.placement if has_room else None
        layout = self.placer(genome).best(self.cost, refine=refine)
        if layout is None:
            return None
        has_host_layers = layout.placement.host in layout.placement.layer_places
        breaks_hold = task.holds_all_layers and has_host_layers and available_sites(task)
        return None if breaks_hold else layout.placement


def _loaded_by(layout: Layout, mode: LoadMode) -> Layout:
    return replace(layout, settings=replace(layout.settings, load_mode=mode))


def _leaves_cpu_idle(layout: Layout) -> bool:
    sites, settings = layout.placement.sites, layout.settings
    return (
        bool(sites)
        and settings.kv_offload
        and not (layout.lacks_gpu_attention_kernel or settings.draft_model or layout.setup.draft)
        and not any(site.device.address for site in sites)
        and layout.placement.host not in layout.placement.layer_places
        and is_all_on_gpus(layout)
    )
