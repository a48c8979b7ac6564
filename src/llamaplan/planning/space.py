"""Every combination of the knobs, each repaired to a placement that fits."""

from dataclasses import replace
from typing import Any

from llamaplan.cost import Layout, Timing, express, memory_of, resolve
from llamaplan.cost.memory import server_cache_mib
from llamaplan.cost.sites import listed_sites
from llamaplan.domain import Placement, Settings
from llamaplan.planning.brief import Brief, host_margin_mib
from llamaplan.planning.knobs import available_sites, knobs_for
from llamaplan.planning.placer import Placer

Genome = tuple[int, ...]  # an index into each knob's values
_ENGINE_BATCH = 2048
_MOST_PINNED_SHARE = 0.9  # of RAM: pinned pages cannot be dropped under pressure
# Knobs that move no tensor and change no buffer.
_PLACELESS = {"threads", "batch_threads", "batch", "load_mode", "numa", "repack", "pinned_host"}
_PLACELESS |= {"fused_moe", "merge_qkv"}


class Space:
    def __init__(self, brief: Brief, *, searching: bool = False) -> None:
        self.brief = brief
        self.knobs = knobs_for(brief, searching=searching)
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
        timing = Timing(layout, self.brief.rates)
        return self.brief.cost([timing.seconds(probe) for probe in self.brief.probes])

    def layout(self, genome: Genome, *, refine: bool = False) -> Layout | None:
        """Its settings lack the placement flags, which cost time to write: see `finished`."""
        placed = tuple(
            knob.usual if knob.name in _PLACELESS else index
            for knob, index in zip(self.knobs, genome, strict=True)
        )
        if (placed, refine) not in self._placements:
            self._placements[placed, refine] = self._place(placed, refine)
        placement = self._placements[placed, refine]
        if placement is None:
            return None
        layout = Layout(self.brief.setup, self.settings(genome), placement)
        if self.choices(genome).get("load_mode") == "none":
            host = memory_of(layout)[-1]
            if host.needed_mib > _MOST_PINNED_SHARE * host.capacity_mib:
                return None
        return layout

    def finished(self, layout: Layout) -> Layout:
        """With settings that state the placement, and server caches cut to the RAM left."""
        brief, settings = self.brief, layout.settings
        if not brief.holds_placement:
            own = brief.held_fields & {"gpu_layers", "fit", "fit_margin_mib", "fit_min_context"}
            settings = replace(express(layout), **{name: getattr(brief.held, name) for name in own})
        room_mib = max(memory_of(layout)[-1].spare_mib - host_margin_mib(layout.setup), 0)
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
                settings, **{k: v for k, v in cuts.items() if k not in self.brief.held_fields}
            )
        return Layout(layout.setup, settings, layout.placement)

    def settings(self, genome: Genome) -> Settings:
        brief, choices = self.brief, self.choices(genome)
        fields = {k: v for k, v in choices.items() if k not in ("margin_mib", "parts")}
        fields |= {"context": brief.request.context, "slots": brief.held.slots or 1}
        if "fit" not in brief.held_fields and not brief.setup.build.is_ik:
            fields["fit"] = False
        if "attention" in fields:
            fields["flash_attention"], cache_type = fields.pop("attention")
            if cache_type:
                fields["cache_type_k"] = fields["cache_type_v"] = cache_type
        if "batch" not in brief.held_fields:
            ubatch = fields.get("ubatch", brief.held.ubatch)
            fields["batch"] = max(ubatch * fields.get("batch", 1), _ENGINE_BATCH)
        if fields.get("batch_threads") == fields.get("threads"):
            fields.pop("batch_threads", None)
        if "devices" in fields:
            fields["rpc_servers"], fields["devices"] = self._named(fields["devices"])
        return replace(brief.held, **fields)

    def _named(self, buffers: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """An RPC device's name depends on which servers are in use."""
        brief = self.brief
        addresses = {site.buffer: site.device.address for site in available_sites(brief)}
        servers = tuple(addresses[buffer] for buffer in buffers if addresses[buffer])
        setup = brief.setup
        sites = listed_sites(setup.machine, brief.held.environment, servers, setup.build.is_ik)
        names = {site.buffer: site.name for site in sites}
        return servers, tuple(names[buffer] for buffer in buffers)

    def _place(self, genome: Genome, refine: bool) -> Placement | None:
        brief, choices, settings = self.brief, self.choices(genome), self.settings(genome)
        if brief.holds_placement:
            held = resolve(brief.setup, settings)
            return held.placement if all(row.spare_mib >= 0 for row in memory_of(held)) else None
        placer = Placer(
            brief.setup,
            settings,
            choices.get("margin_mib", brief.margin_mib),
            host_margin_mib(brief.setup),
            parts=choices.get("parts", True),
        )
        layout = placer.best(self.cost, refine=refine)
        if layout is None:
            return None
        has_host_layers = layout.placement.host in layout.placement.layer_places
        breaks_hold = brief.holds_all_layers and has_host_layers and available_sites(brief)
        return None if breaks_hold else layout.placement
