"""What the user asks of the model."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from llamaplan.domain.errors import InputError
from llamaplan.domain.tokens import token_count, token_counts

WorkloadKind = Literal["chat", "agent", "document"]
Goal = Literal["request", "pp", "tg", "context"]
Test = Literal["pp", "tg"]
Speculate = Literal["auto", "off"]
MAX_USERS = 256  # the engines' limit on slots


class Preset(NamedTuple):
    """A conversation: an opening prompt, and then turns of a prompt and an answer."""

    opening_tokens: int
    prompt_tokens: int
    output_tokens: int
    growth_tokens: int  # of the context in an average turn, which sets how many turns it holds
    depth_share: float  # of the context, at a typical turn


PRESETS: dict[WorkloadKind, Preset] = {
    "chat": Preset(1024, 256, 512, 768, 0.25),
    # The median step of two coding agents, and the mean growth, in the traces of uw-syfi/TraceLab
    # (CC BY 4.0, arXiv 2606.30560). The opening is that of one public report.
    "agent": Preset(14_500, 875, 214, 1700, 0.6),
    "document": Preset(16384, 16384, 512, 16896, 0.375),
}
_DEPTH_STEP = 1024


@dataclass(frozen=True, slots=True)
class Probe:
    """`tokens` of prompt or of generation that start `depth` tokens into the context."""

    test: Test
    tokens: int
    depth: int = 0
    sequences: int = 1  # conversations that do this at once, each with its own tokens and depth

    @property
    def label(self) -> str:
        """As llama-bench writes it."""
        depth = f" @ d{self.depth}" if self.depth else ""
        users = f", {self.sequences} users" if self.sequences > 1 else ""
        return f"{self.test}{self.tokens}{depth}{users}"


@dataclass(frozen=True, slots=True)
class Request:
    """A workload with every length settled."""

    context: int  # of all slots together
    prompt_tokens: int
    output_tokens: int
    depths: tuple[int, ...]  # the last is the request's own
    opening_tokens: int = 0  # none: one request alone, and no turn of a conversation
    turns: int = 1  # that follow one opening
    users: int = 1  # who all do this at once

    @property
    def depth(self) -> int:
        return self.depths[-1]

    @property
    def cells(self) -> int:
        return self.depth + self.prompt_tokens + self.output_tokens

    def probes_at(self, depth: int) -> tuple[Probe, Probe]:
        """Users' prompts are read one after another, and their answers are written together."""
        prompt = Probe("pp", self.prompt_tokens, depth)
        return prompt, Probe("tg", self.output_tokens, depth, self.users)


@dataclass(frozen=True, slots=True)
class Workload:
    """A preset, with whichever lengths the user states in place of its own.

    A length may also be given as on the command line: "64k", or "0,32k" for the depths.
    """

    kind: WorkloadKind = "agent"
    context: int | None = None
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    depths: tuple[int, ...] = ()
    users: int = 1  # at once. The context is each one's.
    speculate: Speculate = "auto"  # whether a plan may add drafts that the flags do not ask for
    acceptance: float | None = None  # the chance of each drafted token. None: by the kind of text

    def __post_init__(self) -> None:
        if self.kind not in PRESETS:
            raise InputError(f"'{self.kind}' is not a workload. Choose {', '.join(PRESETS)}.")
        for name in ("context", "prompt_tokens", "output_tokens"):
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, token_count(given))
        object.__setattr__(self, "depths", token_counts(self.depths))
        lengths = (self.context, self.prompt_tokens, self.output_tokens)
        if any(n is not None and n < 1 for n in lengths) or min(self.depths, default=0) < 0:
            raise InputError("Context, prompt and output need at least 1 token, a depth 0 or more.")
        if not isinstance(self.users, int) or not 1 <= self.users <= MAX_USERS:
            raise InputError(f"{self.users!r:.40} is no count of users. Give 1 to {MAX_USERS}.")
        if self.speculate not in ("auto", "off"):
            raise InputError(
                f"{self.speculate!r:.40} is no choice for speculate. Give auto or off."
            )
        chance = self.acceptance
        if chance is not None and not (isinstance(chance, int | float) and 0 <= chance <= 1):
            raise InputError(
                f"{chance!r:.40} is no acceptance. Give the chance that a drafted token is "
                "accepted, from 0 to 1, such as 0.8."
            )

    @property
    def stated_cells(self) -> int:
        return (self.prompt_tokens or 0) + (self.output_tokens or 0) + max(self.depths, default=0)

    def within(self, context: int) -> Request:
        """In one user's context. Stated lengths stay; the preset's shrink to fit what is left."""
        preset = PRESETS[self.kind]
        output = self.output_tokens or min(preset.output_tokens, max(context // 8, 1))
        usual_depth = int(context * preset.depth_share)
        depth = self.depths[-1] if self.depths else usual_depth
        prompt = self.prompt_tokens or preset.prompt_tokens
        # A depth that leaves no room is no reason for a tiny prompt.
        room = (context if depth + output + 64 <= context else 2 * context) - output - depth
        while not self.prompt_tokens and prompt > max(room, 1):
            prompt //= 2
        if not self.depths:
            depth = max(min(usual_depth, context - prompt - output), 0)
            depth -= depth % _DEPTH_STEP if depth > _DEPTH_STEP else 0
        depths = self.depths or tuple(sorted({0, depth}))
        if self.prompt_tokens and self.output_tokens and self.depths:
            return Request(context, prompt, output, depths, users=self.users)
        opening = max(min(preset.opening_tokens, context // 2), 1)
        turns = max((context - opening) // max(preset.growth_tokens, prompt + output), 1)
        return Request(context, prompt, output, depths, opening, turns, self.users)


def usual_kind(task: str | None) -> WorkloadKind:
    """Where only the task that models are rated for is stated."""
    return "chat" if task == "chat" else "agent"
