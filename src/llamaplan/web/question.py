"""What a request may ask: the command line's options, under the same names."""

from pydantic import BaseModel, ConfigDict, Field

from llamaplan.basics.sizes import parse_tps
from llamaplan.domain import Goal, InputError, Speculate, Task, Workload, WorkloadKind
from llamaplan.domain.tokens import parse_token_list, parse_tokens
from llamaplan.domain.workload import usual_kind

MAX_NAME_CHARACTERS = 300
MAX_PASTE_CHARACTERS = 250_000
MAX_COMPARED = 7


class OpenQuestion(BaseModel):
    """It may leave the model open. Empty text is "not stated", so a form can be sent as it is."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
        str_max_length=MAX_NAME_CHARACTERS,
    )

    model: str = ""
    quant: str = ""
    machine: str = ""
    cpu: str = ""
    ram: str = ""
    gpu: str = ""
    os: str = ""
    shell: str = ""
    disk: str = ""
    ram_margin: str = ""
    change: str = ""
    engine: str = ""
    ctx: str = ""
    users: str = ""
    workload: WorkloadKind | None = None
    prompt: str = ""
    output: str = ""
    depth: str = ""
    speculate: Speculate = "auto"
    goal: Goal = "request"
    task: Task | None = None
    min_tg: str = ""
    command: str = Field("", max_length=MAX_PASTE_CHARACTERS)
    entry: str = ""

    def stated_workload(self) -> Workload:
        lengths = (self.ctx, self.prompt, self.output)
        context, prompt, output = (parse_tokens(n) if n else None for n in lengths)
        if self.users and not self.users.isdecimal():
            raise InputError(f"'{self.users}' is no count of users. Give a whole number.")
        depths, users = parse_token_list(self.depth) if self.depth else (), int(self.users or 1)
        kind = self.workload or usual_kind(self.task)
        return Workload(kind, context, prompt, output, depths, users, self.speculate)

    def stated_min_tg(self) -> float | None:
        return parse_tps(self.min_tg) if self.min_tg else None


class Question(OpenQuestion):
    model: str = Field(...)


class Questions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    questions: list[Question] = Field(min_length=1, max_length=MAX_COMPARED)
