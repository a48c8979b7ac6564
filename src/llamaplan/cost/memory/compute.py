"""The compute buffer of each device: the most that one micro-batch holds at a time.

That is what is kept throughout, and the largest stage of a block. Tensors go by their names in
llama.cpp's src/llama-graph.cpp. The allocator also leaves holes, which no sum predicts: the
entries called "holes" cover the usual ones.
"""

from functools import lru_cache

from llamaplan.cost.caches import F16_BYTES, F32_BYTES, Cache, Tensors
from llamaplan.cost.memory.duties import Assignment, Duty, assignments, graph_of
from llamaplan.cost.setup import PIPELINE_COPIES, Layout

_HOLES = 0.095  # of a stage's activations
_HOLES_BESIDE_LOGITS = 0.13  # a micro-batch's logits rarely fit in what the blocks have freed
_UP_AGAINST_DOWN = 2 / 3  # the usual quants give down more bits
VULKAN_CHUNK_BYTES = 2**30  # its buffer comes in pieces, and a larger tensor gets one of its own


def compute_bytes(layout: Layout) -> list[float]:
    """By place."""
    return [sum(tensors.values()) for tensors in compute_tensors(layout)]


def compute_tensors(layout: Layout) -> list[Tensors]:
    """By place, at its fullest."""
    return [_fullest(layout.unplaced, assigned) for assigned in assignments(layout)]


@lru_cache(maxsize=128)  # most placements of the same settings give a device the same duties
def _fullest(unplaced: Layout, assigned: Assignment) -> Tensors:
    return _Buffer(unplaced, assigned).fullest()


def _with_holes(stage: Tensors) -> Tensors:
    activations = (size for name, size in stage.items() if "weight" not in name)
    return stage | {"holes": _HOLES * sum(activations)}


class _Buffer:
    def __init__(self, layout: Layout, assigned: Assignment) -> None:
        self.layout, self.assigned = layout, assigned
        self.place, self.duty, self.streamed = assigned.place, assigned.duty, assigned.streamed

    def fullest(self) -> Tensors:
        if not self.duty and not self._is_host:
            return {}
        kept = self._kept()
        stages = [self._dense_ffn(), self._expert_ffn(), self._streamed_expert_ffn()]
        mixers, mask = self._mixers(), {}
        if mixers and self._is_one_block and not self.assigned.is_pipelined:
            mask = {"kq_mask": kept.pop("kq_mask", 0), "mtp_concat": 2 * self._embeddings}
        stages = [*map(_with_holes, stages), *(_with_holes(mixer) | mask for mixer in mixers)]
        tensors = kept | max(stages, key=lambda stage: sum(stage.values()))
        return self._with_logits(tensors) if self.duty & Duty.OUTPUT else tensors

    def _mixers(self) -> list[Tensors]:
        layout = self.layout
        if self.duty & Duty.MIXER:
            own = [cache.scratch(self.place) for cache in self.assigned.caches]
            return [*own, *map(self._with_copy, self.assigned.copied_caches)]
        if layout.settings.kv_offload and not self.assigned.holds_first_layer:
            return []
        # The host convolves its own recurrent state even when the projections are streamed, and
        # does the whole update when each drafted token needs a state.
        states = [cache.scratch(self.place) for cache in self.assigned.caches if cache.is_state]
        states = [state for state in states if state]
        whole = layout.rollback_tokens > 0
        return [{"conv_input": s["qkv_mixed"]} | (s if whole else {}) for s in states]

    @property
    def _is_host(self) -> bool:
        return self.place == self.layout.placement.host

    @property
    def _is_one_block(self) -> bool:
        """As an MTP context is. Its mask is freed early, and leaves room for the experts."""
        return self.layout.setup.model.block_count == 1

    def _rows(self, values: float) -> float:
        """The bytes of a tensor with this many values for each token."""
        return F32_BYTES * self.layout.micro_batch * values

    @property
    def _embeddings(self) -> float:
        return self._rows(self.layout.setup.model.embedding_length)

    def _kept(self) -> Tensors:
        """The graph's inputs. A pipeline has a copy of them for each micro-batch under way."""
        layout, tensors = self.layout, Tensors()
        copies = PIPELINE_COPIES if self.assigned.is_pipelined else 1
        if self.duty & Duty.MIXER or self._is_host:
            caches = (*self.assigned.caches, *self.assigned.copied_caches)
            attending = [cache for cache in caches if cache.has_mask]
            mask_values = layout.micro_batch * sum({c.kind: c.cells for c in attending}.values())
            # Older builds make it in f32, and convert it where attention first runs.
            is_converted = layout.flash and not layout.traits.has("f16_mask")
            gets_f32 = self._is_host or self.assigned.attends_first
            is_f32 = not layout.flash or (is_converted and gets_f32)
            tensors["kq_mask"] = mask_values * (F32_BYTES if is_f32 else F16_BYTES) * copies
            if is_converted and is_f32 and self.duty & Duty.MIXER:
                tensors["kq_mask, converted"] = mask_values * F16_BYTES
            if not layout.flash:  # V is stored transposed, so each value has its own index
                widths = {c.kind: c.layer.kv_heads * c.layer.value_length for c in attending}
                tensors["v_idxs"] = self._rows(2 * sum(widths.values())) * copies
        tensors |= self._across_blocks()
        if self._is_host:
            tensors["inp_embd"] = self._embeddings * (1 if self.duty & Duty.MIXER else 2)
        elif copies > 1:
            tensors["l_out of the GPU before"] = copies * self._embeddings
        if copies > 1 and self._is_one_block:
            tensors["mtp_h_input"] = copies * self._embeddings
        return tensors

    def _across_blocks(self) -> Tensors:
        layout, graph = self.layout, graph_of(self.layout.setup.model)
        tensors = Tensors()
        if graph.block_input_width and (self._is_host or self.duty & Duty.MIXER):
            copies = 1 + PIPELINE_COPIES * self.assigned.is_pipelined
            tensors["inp_per_layer"] = copies * self._rows(graph.block_input_width)
        if not self.duty & Duty.MIXER:
            return tensors
        if graph.residual_streams > 1:
            tensors["residuals, before and after"] = (
                2 * (graph.residual_streams - 1) * self._embeddings
            )
        if self.assigned.chosen_bytes:
            tensors["zeros of top_k"] = layout.micro_batch * self.assigned.chosen_bytes
        return tensors

    def _residuals(self) -> Tensors:
        tensors = {"ffn_inp": self._embeddings, "ffn_norm": self._embeddings}
        if self.duty & Duty.MIXER:
            return tensors | {"l_out": self._embeddings}
        return {} if self._is_host else tensors  # the host's take the embeddings' place

    def _with_copy(self, cache: Cache) -> Tensors:
        if cache.is_state:  # the host updates it
            return cache.scratch(self.place)
        tensors = cache.scratch(self.place) | {"cache, copied": cache.size_bytes}
        if self.streamed.largest_dense_bytes:  # weights land between one block's copy and the next
            tensors["holes of the copy"] = cache.size_bytes / 3
        return tensors

    def _dense_ffn(self) -> Tensors:
        width = self._rows(graph_of(self.layout.setup.model).dense_width)
        if self.duty & Duty.DENSE_UP:
            # A streamed weight is freed before the product is made.
            third = max(width, self.streamed.largest_dense_bytes)
            tensors = {"ffn_up": width, "ffn_gate": width, "ffn_swiglu, or a weight": third}
        elif self.duty & Duty.DENSE_DOWN:
            tensors = {"ffn_swiglu": width, "ffn_out": self._embeddings}
        else:
            return {}
        return self._residuals() | tensors

    def _expert_ffn(self) -> Tensors:
        layout, graph = self.layout, graph_of(self.layout.setup.model)
        width = self._rows(layout.experts_used * graph.expert_width)
        down = self._rows(layout.experts_used * graph.expert_output_width)
        if self.duty & Duty.EXPERT_UP and not graph.has_expert_gate:  # it is squared in place
            tensors = {"ffn_moe_up": width, "ffn_moe_down": down}
        elif self.duty & Duty.EXPERT_UP and not (self._is_one_block and down > 2 * width):
            tensors = {"ffn_moe_up": width, "ffn_moe_gate": width, "ffn_moe_swiglu": width}
            # Down takes the place of up and gate, unless it is larger than both.
            if self.duty & Duty.EXPERT_DOWN and down > 2 * width:
                tensors |= {"ffn_moe_down": down, "attn_out": self._embeddings}
        elif self.duty & Duty.EXPERT_DOWN:
            tensors = {"ffn_moe_swiglu": width, "ffn_moe_down": down}
        elif self.duty & Duty.MIXER and layout.stream_place is None:
            # It comes back from the host to be weighted.
            tensors = {"ffn_moe_down": down, "attn_out": self._embeddings}
        else:
            return {}
        return self._residuals() | tensors

    def _streamed_expert_ffn(self) -> Tensors:
        layout, graph = self.layout, graph_of(self.layout.setup.model)
        if not (weight := self.streamed.largest_expert_bytes):
            return {}
        width = self._rows(layout.experts_used * graph.expert_width)
        tensors = self._residuals() | {
            "ffn_moe_swiglu": width,
            "ffn_moe_down": max(self._rows(layout.experts_used * graph.expert_output_width), width),
            "attn_out, attn_norm": 2 * self._embeddings,
        }
        # Where small biases cross between GPUs too, one of them can land behind a weight and
        # keep the next from taking its place.
        if graph.has_ffn_biases and len(layout.placement.sites) > 1:
            tensors["the weight before"] = max(weight * _UP_AGAINST_DOWN - sum(tensors.values()), 0)
        # A mask that is first needed after some blocks can land where their weights were, unless
        # their activations have left larger holes.
        mask = self._kept().get("kq_mask", 0)
        if self.streamed.precedes_mask and max(mask, weight / 2) > tensors["ffn_moe_down"]:
            tensors["a weight's place, split by kq_mask"] = weight
        elif self.streamed.odd_half_bytes:  # a product lands behind the smaller
            tensors["a weight's place, too small for its twin"] = self.streamed.odd_half_bytes
        return tensors | {"weight": weight}

    def _with_logits(self, tensors: Tensors) -> Tensors:
        model, blocks_bytes = self.layout.setup.model, sum(tensors.values())
        row_bytes = F32_BYTES * self.layout.reserved_outputs
        logits = {
            "result_norm": row_bytes * model.embedding_length * (2 if self._is_host else 1),
            "result_output": row_bytes * model.vocab_size,
            "weight": self.streamed.largest_dense_bytes,
        }
        is_vulkan = self.layout.backend(self.place) == "Vulkan"
        if is_vulkan and logits["result_output"] > max([VULKAN_CHUNK_BYTES, *tensors.values()]):
            return tensors | {"result_output": logits["result_output"]}
        logits["holes"] = min(blocks_bytes, logits["result_output"] * _HOLES_BESIDE_LOGITS)
        if self.assigned.is_pipelined:
            logits |= self._kept()
        return logits if sum(logits.values()) > blocks_bytes else tensors
