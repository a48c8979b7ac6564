"""What a request may ask: the command line's options, under the same names."""

from pydantic import BaseModel, ConfigDict, Field

from llamaplan.domain import Goal, Workload, WorkloadKind
from llamaplan.domain.tokens import parse_tokens

MAX_NAME_CHARACTERS = 300


class Question(BaseModel):
    """Empty text is "not stated", so that a form can be sent as it is."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
        str_max_length=MAX_NAME_CHARACTERS,
    )

    model: str
    quant: str = ""
    machine: str = ""
    cpu: str = ""
    ram: str = ""
    gpu: str = ""
    change: str = ""
    engine: str = ""
    ctx: str = ""
    workload: WorkloadKind = "agent"
    prompt: str = ""
    output: str = ""
    depth: str = ""
    goal: Goal = "request"
    command: str = Field("", max_length=32_000)

    def stated_workload(self) -> Workload:
        lengths = (self.ctx, self.prompt, self.output, self.depth)
        context, prompt, output, depth = (parse_tokens(n) if n else None for n in lengths)
        return Workload(self.workload, context, prompt, output, () if depth is None else (depth,))
