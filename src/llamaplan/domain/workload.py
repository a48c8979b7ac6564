"""What the user asks of the model."""

from dataclasses import dataclass
from typing import Literal

from llamaplan.domain.errors import InputError
from llamaplan.domain.tokens import token_count, token_counts

WorkloadKind = Literal["chat", "agent", "document"]
Goal = Literal["request", "pp", "tg", "context"]
Test = Literal["pp", "tg"]
MAX_USERS = 256  # the engines' limit on slots

# Prompt, output and depth in tokens.
PRESETS: dict[WorkloadKind, tuple[int, int, int]] = {
    "chat": (1024, 512, 2048),
    "agent": (4096, 384, 16384),
    "document": (16384, 512, 12288),
}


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

    context: int
    prompt_tokens: int
    output_tokens: int
    depths: tuple[int, ...]  # the last is the request's own

    @property
    def depth(self) -> int:
        return self.depths[-1]

    @property
    def cells(self) -> int:
        return self.depth + self.prompt_tokens + self.output_tokens

    def probes_at(self, depth: int) -> tuple[Probe, Probe]:
        return Probe("pp", self.prompt_tokens, depth), Probe("tg", self.output_tokens, depth)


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

    @property
    def stated_cells(self) -> int:
        return (self.prompt_tokens or 0) + (self.output_tokens or 0) + max(self.depths, default=0)

    def within(self, context: int) -> Request:
        """Stated lengths stay; the preset's shrink by halves until they fit in what is left."""
        preset_prompt, preset_output, preset_depth = PRESETS[self.kind]
        output = self.output_tokens or min(preset_output, max(context // 8, 1))
        # A depth that leaves no room is no reason for a tiny prompt.
        room = context if max(self.depths, default=0) + output + 64 <= context else 2 * context
        for scale in (2**n for n in range(16)):
            prompt = self.prompt_tokens or max(preset_prompt // scale, 1)
            depth = self.depths[-1] if self.depths else preset_depth // scale
            if prompt + output + depth <= room:
                break
        return Request(context, prompt, output, self.depths or tuple(sorted({0, depth})))
