"""A small likeness of a model and of its placement, and its speeds scaled back up."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from llamaplan.basics.sizes import GIB
from llamaplan.cost import Layout, Rates, Timing
from llamaplan.cost.table import table_of
from llamaplan.dialects import flag_name, flags_where
from llamaplan.dialects.draft_spelling import without_drafts
from llamaplan.dialects.expert_cache import EXPERT_CACHE_FLAGS
from llamaplan.domain import NOT_LOADED, InputError, Model, Point
from llamaplan.model import layer_period, slice_model
from llamaplan.model.stand_ins.slicing import can_slice

_LEAST_VOCABULARY = 512
_LEAST_BLOCKS = 2  # a prompt skips the last block's experts, so one block would show none


@dataclass(frozen=True, eq=False)
class Slice:
    whole: Model
    blocks: tuple[int, ...]
    expert_count: int | None = None
    keeps_mtp: bool = False
    whole_draft: Model | None = None  # a draft model, of which a like share is taken

    @cached_property
    def model(self) -> Model:
        """The vocabulary shrinks with the blocks, so that the output layer keeps its share."""
        share = len(self.blocks) / table_of(self.whole).run_blocks
        vocabulary = max(round(self.whole.vocab_size * share / 32) * 32, _LEAST_VOCABULARY)
        return slice_model(
            self.whole,
            self.blocks,
            vocab_size=min(vocabulary, self.whole.vocab_size),
            expert_count=self.expert_count,
            keeps_mtp=self.keeps_mtp,
        )

    @cached_property
    def draft(self) -> Model | None:
        if (draft := self.whole_draft) is None:
            return None
        period, share = layer_period(draft), len(self.blocks) / self.whole.main_blocks
        count = min(max(round(draft.main_blocks * share / period), 1) * period, draft.main_blocks)
        return slice_model(draft, range(count), vocab_size=self.model.vocab_size)

    def with_drafts_of(self, layout: Layout) -> "Slice":
        kind, draft = layout.working_drafts.kind, layout.setup.draft
        can_draft = kind == "draft" and draft is not None and can_slice(draft)
        keeps_mtp = kind == "mtp" and layout.runs_mtp
        return replace(self, keeps_mtp=keeps_mtp, whole_draft=draft if can_draft else None)

    def layout(self, whole: Layout) -> Layout:
        """Each tensor goes where its original is."""
        placement = whole.placement
        place_of = dict(zip(table_of(self.whole).names, placement.tensor_places, strict=False))
        mtp_blocks = range(self.whole.main_blocks, self.whole.block_count) if self.keeps_mtp else ()
        blocks = (*self.blocks, *mtp_blocks)
        layers = bytes([*(placement.layer_places[b] for b in blocks), placement.output_place])
        places = []
        for tensor in table_of(self.model).tensors:
            name = tensor.name
            if tensor.block is not None:
                name = f"blk.{blocks[tensor.block]}.{name.split('.', 2)[2]}"
            places.append(place_of.get(name, NOT_LOADED))
        if table_of(self.model).is_tied:  # two rows share the embeddings' name
            places[table_of(self.model).names.index("token_embd.weight")] = placement.host
        settings = (
            whole.settings if self.keeps_mtp or self.draft else without_drafts(whole.settings)
        )
        # A slice's routing is even, so a cache of experts would show nothing of the real one.
        extra = flags_where(settings.extra, lambda flag: flag_name(flag) not in EXPERT_CACHE_FLAGS)
        setup = replace(whole.setup, model=self.model, projector_mib=0.0, side_draft=None)
        return Layout(
            replace(setup, draft=self.draft),
            replace(settings, extra=extra),
            replace(placement, layer_places=layers, tensor_places=bytes(places)),
        )

    def scaled(self, whole: Layout, rates: Rates, point: Point) -> Point:
        """By the ratio of the work, which is counted exactly. A difference of two thin slices
        would multiply their noise."""
        small, large = Timing(self.layout(whole), rates), Timing(whole, rates)
        ratio = small.seconds(point.probe) / large.seconds(point.probe)
        return Point(point.probe, point.tps * ratio, tuple(s * ratio for s in point.samples_tps))


def choose_slice(model: Model, most_bytes: float, most_blocks: int = 12) -> Slice:
    """Whole periods of the model's layer pattern, spread evenly, of a typical size."""
    table, period = table_of(model), layer_period(model)
    sizes = table.bytes_by_layer(~table.is_input)[: table.run_blocks]
    first = int(np.argmax(table.expert_bytes > 0))  # leading dense blocks are not typical
    starts = range(-(-first // period) * period, table.run_blocks - period + 1, period)
    if not starts:
        return Slice(model, tuple(range(table.run_blocks)))
    typical_bytes = float(sizes[first:].mean())
    least = min(-(-_LEAST_BLOCKS // period), len(starts))
    per_block = max(model.size_bytes / table.run_blocks, typical_bytes)
    count = min(max(min(int(most_bytes / per_block), most_blocks) // period, least), len(starts))

    def spread(offset: float) -> tuple[int, ...]:
        chosen = (starts[int((n + offset) * len(starts) / count)] for n in range(count))
        return tuple(start + step for start in chosen for step in range(period))

    options = (spread(offset) for offset in (0.5, 0.35, 0.65, 0.2, 0.8, 0.05, 0.95))
    found = Slice(
        model, min(options, key=lambda b: round(abs(sizes[list(b)].mean() / typical_bytes - 1), 3))
    )
    experts = model.expert_count
    while found.model.size_bytes > most_bytes and experts // 2 >= 2 * model.experts_used > 0:
        experts //= 2
        found = replace(found, expert_count=experts)
    if found.model.size_bytes > most_bytes:
        raise InputError(
            f"The smallest slice of {model.label} takes {found.model.size_bytes / GIB:.1f} GiB, "
            f"and there is room for {most_bytes / GIB:.1f} on the disk and in RAM. Free some, or "
            "set LLAMAPLAN_HOME to a folder on a larger disk."
        )
    return found
