"""The time of a conversation: its opening, and one turn at its depth."""

from typing import NamedTuple

from llamaplan.cost.setup import Layout
from llamaplan.cost.time.timing import Timing
from llamaplan.domain import Probe, Request

_TAIL_TOKENS = 4  # llama.cpp's last checkpoint lies this far before a prompt's end


class ConversationTimes(NamedTuple):
    opening_s: float
    prompt_s: float
    rereading_s: float  # what a turn reads beyond that, and what checkpoints cost it
    output_s: float

    def reading_s(self, turns: int) -> float:
        """Of one turn, with its share of the opening."""
        return self.opening_s / turns + self.prompt_s + self.rereading_s


def conversation_times(timing: Timing, request: Request) -> ConversationTimes:
    prompt_s, output_s = map(timing.seconds, request.probes_at(request.depth))
    if not request.opening_tokens:
        return ConversationTimes(0.0, prompt_s, 0.0, output_s)
    opening_s = timing.seconds(Probe("pp", request.opening_tokens))
    if not timing.layout.unplaced.checkpoint_bytes:
        return ConversationTimes(opening_s, prompt_s, 0.0, output_s)
    read_s = sum(map(timing.seconds, _pieces(timing.layout.unplaced, request)))
    return ConversationTimes(opening_s, prompt_s, max(read_s - prompt_s, 0.0), output_s)


def _pieces(layout: Layout, request: Request) -> list[Probe]:
    """What a turn reads where the cache can only go back to a checkpoint.

    Clients send the last answer back in other tokens, so it is read again from the checkpoint
    before it. Each piece is a batch of its own, and streams the host's experts anew.
    """
    depth, new = request.depth, request.prompt_tokens
    if not layout.checkpoints:
        return [Probe("pp", depth + new)]
    again = min(request.output_tokens + _TAIL_TOKENS, depth)
    if not layout.traits.has("cuts_prompts_for_checkpoints"):
        return [Probe("pp", again + new, depth - again)]
    tail = min(_TAIL_TOKENS, new)
    pieces = ((again, depth - again), (new - tail, depth), (tail, depth + new - tail))
    return [Probe("pp", tokens, start) for tokens, start in pieces if tokens]
