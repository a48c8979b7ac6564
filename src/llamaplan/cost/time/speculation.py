"""The time of speculation: a step drafts some tokens, and then verifies them all in one pass."""

from functools import cached_property
from math import floor, inf

from llamaplan.cost.acceptance import Acceptance, Drafted, copied_share, drafted
from llamaplan.cost.memory.drafts import draft_layout, mtp_layout, side_draft_blocks
from llamaplan.cost.table import table_of
from llamaplan.cost.time.host import host_slowness
from llamaplan.cost.time.parts import GPU_PARTS, TimePart, TimeParts, add, add_all
from llamaplan.cost.time.passes import Passes
from llamaplan.cost.time.step import Step
from llamaplan.cost.time.work import expert_share
from llamaplan.dialects.drafting import BLOCK_KINDS
from llamaplan.domain import Probe

_CUDA_VECTOR_TOKENS = 8
# A GPU waits while a prompt's hidden states go to the host. Public reports: 9% and 15%.
_PROMPT_SLOWDOWN = 0.1


class Speculation:
    def __init__(self, plain: Passes) -> None:
        self.plain, self.layout, self.rates = plain, plain.layout, plain.rates
        self.drafting = self.layout.working_drafts
        self.acceptance: Acceptance = self.layout.setup.text.acceptance(self.drafting.leading_kind)

    @property
    def step_tokens(self) -> float:
        """That a step yields on average."""
        steps = self._steps(self.acceptance.chance)
        return 1 / sum(share / step.tokens for share, step, _ in steps)

    def parts(self, probe: Probe, chance: float | None = None) -> TimeParts:
        if probe.test == "pp":
            return self._prompt_parts(probe)
        depth, parts = probe.depth + probe.tokens / 2, TimeParts()
        chance = self.acceptance.chance if chance is None else chance
        for share, step, is_by_model in self._steps(chance):
            one = self._step_parts(step, depth, probe.sequences, is_by_model=is_by_model)
            add_all(parts, one, probe.tokens * share / step.tokens)
        return parts

    def _steps(self, chance: float) -> list[tuple[float, Drafted, bool]]:
        """Each sort of step, with its share of the tokens and whether a model drafts for it."""
        drafting = self.drafting
        usual = drafted(chance, drafting.tokens, drafting.least_confidence)
        if not drafting.ngram:
            return [(1.0, usual, True)]
        copying = self.layout.setup.text.assumed("ngram").chance if drafting.kind else chance
        share = copied_share(copying)
        looked_up = drafted(copying, drafting.ngram_tokens)
        return [(1 - share, usual, bool(drafting.kind)), (share, looked_up, False)]

    def _step_parts(
        self, step: Drafted, depth: float, users: int, *, is_by_model: bool
    ) -> TimeParts:
        parts = self._verify_parts(step.drafts, depth, users)
        has_state = any(layer.state_elements for layer in self.layout.layer_kinds)
        if has_state and step.drafts > self.layout.rollback_tokens:
            # It goes back to a checkpoint, and decodes the accepted tokens again.
            rejects = min(step.drafts + 1 - step.tokens, 1)
            add_all(parts, self._verify_parts(step.tokens - 1, depth, users), rejects)
        # The server stops sampling at the first draft that it rejects.
        parts["sampling"] = self.plain.sampling_s() * step.tokens * users
        if is_by_model:
            add(parts, "drafting", self._drafting_s(step, depth, users))
        return parts

    def _verify_parts(self, drafts: float, depth: float, users: int) -> TimeParts:
        """`drafts` is a mean, so the time lies between those of two whole numbers."""
        parts, fewer = TimeParts(), floor(drafts)
        for count, weight in ((fewer, fewer + 1 - drafts), (fewer + 1, drafts - fewer)):
            if weight:
                add_all(parts, self.plain.step(Step.generating(depth, users, count)), weight)
        for part, seconds, most_tokens in self._further_token_costs:
            if (1 + drafts) * users <= most_tokens:
                add(parts, part, seconds * drafts * users)
        return parts

    @cached_property
    def _further_token_costs(self) -> list[tuple[TimePart, float, int]]:
        """Kernels for a few tokens do worse than those for one and those for many suggest.

        Each cost is that of one drafted token, with the largest step that its kernel serves.
        """
        plain, rates, costs = self.plain, self.rates, list[tuple[TimePart, float, int]]()
        for gpu, work in zip(plain.gpus, plain.work, strict=False):
            weights = sum(m.weights for m in work.matrices if not m.is_expert)
            if weights and gpu.is_cuda and gpu.device.remote_cpu is None:
                seconds = 2 * weights / (gpu.dot_ops * rates["draft_cuda_dots"])
                costs.append(("gpu_arithmetic", seconds, _CUDA_VECTOR_TOKENS))
        experts = plain.work[self.layout.placement.host].ffn_layers * self.layout.experts_used
        if cache := plain.cached:
            experts *= cache.on_cpu(expert_share(self.layout))
        if experts:
            # Part of it is waiting for the RAM, which takes as long on any host.
            slowness = host_slowness(self.layout.setup.machine, rates) ** 0.5
            seconds = experts * rates["draft_expert_us"] * slowness / 1e6
            costs.append(("cpu_fixed", seconds, self.layout.settings.stream_min_tokens - 1))
        return costs

    def _drafting_s(self, step: Drafted, depth: float, users: int) -> float:
        kind, rates = self.drafting.kind, self.rates
        verified = round(step.drafts) + 1
        passes, further = (1.0, self.drafting.tokens) if kind in BLOCK_KINDS else (step.passes, 0)
        seconds = passes * self._pass_s(Step.generating(depth, users, further))
        # The drafter also reads what the model has verified, and needs no logits for that.
        seconds = seconds + self._pass_s(Step(verified * users, users, 0, depth))
        host_us = (passes * rates["draft_us"] + rates["draft_step_us"]) * users
        return seconds + host_us * host_slowness(self.layout.setup.machine, rates) / 1e6

    def _prompt_parts(self, probe: Probe) -> TimeParts:
        parts = self.plain.parts(probe)
        if self.drafting.kind not in (None, "draft"):
            add(parts, "drafting", _PROMPT_SLOWDOWN * sum(parts.get(p, 0.0) for p in GPU_PARTS))
        if self.drafting.kind and self._drafter:
            add(parts, "drafting", self._drafter.seconds(probe))
        return parts

    @cached_property
    def _drafter(self) -> Passes | None:
        own = draft_layout(self.layout) or mtp_layout(self.layout)
        return Passes(own, self.rates) if own else None

    def _pass_s(self, step: Step) -> float:
        if self._drafter is None:
            return self._side_pass_s(step)
        parts = self._drafter.step(step)
        return sum(parts.values()) - parts.get("sampling", 0.0)  # draft_us has a draft's own

    def _side_pass_s(self, step: Step) -> float:
        """Of a draft without a header: a few of the model's own blocks, and its output layer."""
        layout, table = self.layout, table_of(self.layout.setup.model)
        kind, side = self.drafting.leading_kind, layout.setup.side_draft
        blocks, last = side_draft_blocks(kind), table.last_block
        expert_bytes = table.expert_bytes[last]
        sizes = table.bytes_by_layer(~table.is_input)
        block_bytes = sizes[last] - expert_bytes * (1 - min(expert_share(layout) * step.tokens, 1))
        file_bytes = side.size_bytes if side else inf
        size_bytes = min(blocks * block_bytes, file_bytes) + sizes[-1] * (step.outputs > 0)
        if kind not in BLOCK_KINDS:  # their files hold an output layer of their own
            size_bytes = min(size_bytes, file_bytes)
        return self.plain.reading_s(layout.placement.output_place, float(size_bytes), blocks)
