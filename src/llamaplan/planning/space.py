"""Every combination of the knobs, each repaired to a placement that fits."""

from dataclasses import replace
from typing import Any

from llamaplan.cost import Layout, Timing, express, memory_of, resolve
from llamaplan.cost.memory.totals import server_cache_mib
from llamaplan.cost.placement.places import is_all_on_gpus
from llamaplan.cost.placement.sites import listed_sites
from llamaplan.domain import Placement, Settings
from llamaplan.domain.settings import LoadMode
from llamaplan.planning.knobs import available_sites, knobs_for
from llamaplan.planning.placer import Placer
from llamaplan.planning.task import PlanTask

Genome = tuple[int, ...]  # an index into each knob's values
_ENGINE_BATCH = 2048
_MOST_PINNED_SHARE = 0.9  # of RAM: pinned pages cannot be dropped under pressure


class Space:
    def __init__(self, task: PlanTask, *, searching: bool = False) -> None:
        self.task = task
        self.knobs = knobs_for(task, searching=searching)
        self.usual: Genome = tuple(knob.usual for knob in self.knobs)
        self._placements: dict[tuple[Genome, bool], Placement | None] = {}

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
        timing = Timing(layout, self.task.rates)
        return self.task.cost([timing.seconds(probe) for probe in self.task.probes])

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
        """With settings that state the placement, and server caches cut to the RAM left."""
        task, settings = self.task, layout.settings
        if not task.holds_placement:
            own = task.held_fields & {"gpu_layers", "fit", "fit_margin_mib", "fit_min_context"}
            settings = replace(express(layout), **{name: getattr(task.held, name) for name in own})
        room_mib = max(memory_of(layout).host.spare_mib, 0)
        wanted_mib = server_cache_mib(layout)
        if wanted_mib > room_mib:
            share = room_mib / wanted_mib
            cuts: dict[str, Any] = {
                "prompt_cache_mib": int(max(settings.prompt_cache_mib, 0) * share) // 256 * 256,
                "checkpoints": int(settings.checkpoints * share),
            }
            if wanted_mib == settings.prompt_cache_mib:  # this model makes no checkpoints
                del cuts["checkpoints"]
            settings = replace(
                settings, **{k: v for k, v in cuts.items() if k not in self.task.held_fields}
            )
        return Layout(layout.setup, settings, layout.placement)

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

    def _place(self, genome: Genome, refine: bool) -> Placement | None:
        task, choices, settings = self.task, self.choices(genome), self.settings(genome)
        if "load_mode" not in task.held_fields:  # a mapped file can only take more room
            settings = replace(settings, load_mode="none")
        if task.holds_placement:
            held = resolve(task.setup, settings)
            return held.placement if memory_of(held).fits else None
        placer = Placer(
            task.setup,
            settings,
            choices.get("margin_mib", task.margin_mib),
            parts=choices.get("parts", True),
        )
        layout = placer.best(self.cost, refine=refine)
        if layout is None:
            return None
        has_host_layers = layout.placement.host in layout.placement.layer_places
        breaks_hold = task.holds_all_layers and has_host_layers and available_sites(task)
        return None if breaks_hold else layout.placement


def _loaded_by(layout: Layout, mode: LoadMode) -> Layout:
    return replace(layout, settings=replace(layout.settings, load_mode=mode))
