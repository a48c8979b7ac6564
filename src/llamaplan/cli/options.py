"""The options that several commands share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Annotated, Literal

from cyclopts import Group, Parameter, Token

from llamaplan.basics.progress import Progress
from llamaplan.basics.sizes import parse_tps
from llamaplan.domain import Goal, InputError, Machine, Speculate, Workload, WorkloadKind
from llamaplan.domain.tokens import parse_token_list, parse_tokens
from llamaplan.machine import describe_machine, load_machine
from llamaplan.machine.detection.other_systems import windows_shell
from llamaplan.machine.text.system import parse_margin_mib
from llamaplan.workflows.support.arguments import EngineLike
from llamaplan.workflows.support.setups import refuse_described, runnable_build, this_machine

_MACHINE = Group("Machine (this one, unless described)", sort_key=2)
_WORKLOAD = Group("Workload", sort_key=1)


def _mib(_kind: type, tokens: Sequence[Token]) -> int:
    text = tokens[0].value
    return int(text) if text.removeprefix("-").isdecimal() else round(parse_margin_mib(text))


def _tps(_kind: type, tokens: Sequence[Token]) -> float:
    return parse_tps(tokens[0].value)


ModelName = Annotated[
    str,
    Parameter(help="A GGUF file, owner/repo:QUANT, or a catalogue name such as glm-4.7:Q4_K_M."),
]
EngineFlags = Annotated[tuple[str, ...], Parameter(parse=False)]  # what follows --
AsJson = Annotated[
    bool, Parameter(name="--json", help="Print one JSON object.", show_default=False)
]
EngineName = Annotated[
    str | None,
    Parameter(help="A folder of binaries, or llama.cpp, llama.cpp@BUILD or ik_llama.cpp."),
]
EngineFolder = Annotated[
    str | None, Parameter(help="A folder of binaries. See `llamaplan engine`.")
]
NoInstall = Annotated[
    bool, Parameter(help="Fail if there is no engine, rather than install one.", show_default=False)
]
StandIn = Annotated[
    bool, Parameter(help="Use random weights of the same shapes: no download.", show_default=False)
]
GoalName = Annotated[Goal, Parameter(help="What to make best: the request's time, or one figure.")]
LowestKv = Annotated[Literal["f16", "q8_0", "q4_0"], Parameter(help="The lowest KV type to allow.")]
Margin = Annotated[int, Parameter(help="MiB of VRAM to leave free on each GPU.", converter=_mib)]
TokensASecond = Annotated[float | None, Parameter(converter=_tps)]
Quants = Annotated[str | None, Parameter(help="Quants of each model: Q4_K_M,Q8_0 or all.")]
CommandText = Annotated[
    str | None, Parameter(help="A whole command or launcher, as pasted.", allow_leading_hyphen=True)
]
LauncherEntry = Annotated[
    str | None, Parameter(help="The name or number of one of a launcher's several entries.")
]


def listed(text: str | None) -> list[str]:
    return (text or "").replace(",", " ").split()


@Parameter(name="*", group=_MACHINE)
@dataclass(frozen=True)
class MachineOptions:
    cpu: Annotated[str | None, Parameter(help='Such as "EPYC 9554" or "2x Xeon Gold 6138".')] = None
    ram: Annotated[str | None, Parameter(help='Such as "192GB DDR5-4800 12ch".')] = None
    gpu: Annotated[
        list[str] | None, Parameter(help='Such as "2x RTX 3090", or none. Repeatable.')
    ] = None
    cores: Annotated[int | None, Parameter(help="The physical cores that a run may use.")] = None
    rpc: Annotated[
        list[str] | None, Parameter(help='An RPC server: "10.0.0.2:50052 RTX 3090 10GbE".')
    ] = None
    machine: Annotated[
        list[str] | None,
        Parameter(help="A TOML file, a saved name, or this, to start from. compare takes several."),
    ] = None
    os: Annotated[
        str | None, Parameter(help="Its system: linux, windows or macos. It sets what is free.")
    ] = None
    ram_margin: Annotated[
        str | None, Parameter(help="RAM to keep for the system, such as 4GB.")
    ] = None
    disk: Annotated[str | None, Parameter(help='Lets weights be paged from it: "NVMe 7GB/s".')] = (
        None
    )
    shell: Annotated[str | None, Parameter(help="Print commands for sh, powershell or cmd.")] = None

    def described(self, engine: EngineLike = None) -> Machine | None:
        """None is this machine as it is. Remote hosts alone are added to this one."""
        is_described = self.cpu or self.ram or self.gpu
        start = self._start or (None if is_described else "this")
        if start == "this" and replace(self, machine=None) == MachineOptions():
            return None
        return self._from(start, engine)

    def each_described(self, engine: EngineLike = None) -> dict[str, Machine]:
        """By the name given, where there are several. The other options apply to all of them."""
        names = self.machine or []
        return {name: self._from(name, engine) for name in names} if names[1:] else {}

    @property
    def _start(self) -> str | None:
        first, *others = self.machine or [""]
        if others:
            raise InputError(
                "--machine is given twice. Give one; `llamaplan compare` takes several."
            )
        return first or None

    def to_run_on(self, engine: EngineLike, *, install: bool, progress: Progress) -> Machine | None:
        """A run is on this machine, which the options can only narrow or extend."""
        if self.cpu or self.ram or self._start not in (None, "this"):
            refuse_described()
        if self == MachineOptions():
            return None
        return self._from("this", runnable_build(engine, install=install, progress=progress))

    def _from(self, start: str | None, engine: EngineLike) -> Machine:
        base = this_machine(engine) if start == "this" else load_machine(start) if start else None
        # Typed parts are most often those of the machine that they are typed on.
        own_shell = None if base or self.os else windows_shell()
        return describe_machine(
            os=self.os,
            ram_margin=self.ram_margin,
            disk=self.disk,
            shell=self.shell or own_shell,
            cpu=self.cpu,
            ram=self.ram,
            gpus=self.gpu or (),
            cores=self.cores,
            rpc=self.rpc or (),
            base=base,
        )


@Parameter(name="*", group=_WORKLOAD)
@dataclass(frozen=True)
class WorkloadOptions:
    ctx: Annotated[str | None, Parameter(help="Each user's context, such as 64k.")] = None
    users: Annotated[int, Parameter(help="Conversations at once.")] = 1
    workload: Annotated[
        WorkloadKind | None,
        Parameter(help="A preset for --prompt, --output and --depth. Default: agent."),
    ] = None
    prompt: Annotated[str | None, Parameter(help="New tokens in a turn's prompt.")] = None
    output: Annotated[str | None, Parameter(help="Tokens generated in a turn.")] = None
    depth: Annotated[
        str | None, Parameter(help="Tokens already in the context: 0,32k. The last one counts.")
    ] = None
    speculate: Annotated[Speculate, Parameter(help="Whether a plan may add drafts.")] = "auto"
    acceptance: Annotated[
        float | None,
        Parameter(help="Each drafted token's chance, such as 0.8. Default: by the workload."),
    ] = None

    def stated(self) -> Workload:
        lengths = (self.ctx, self.prompt, self.output)
        context, prompt, output = (None if n is None else parse_tokens(n) for n in lengths)
        depths = () if self.depth is None else parse_token_list(self.depth)
        return Workload(
            self.workload or Workload().kind,
            context,
            prompt,
            output,
            depths,
            self.users,
            self.speculate,
            self.acceptance,
        )


def typed(given: MachineOptions | WorkloadOptions) -> Iterator[str]:
    """The words that give these options again."""
    for option in fields(given):
        if (value := getattr(given, option.name)) != option.default:
            for each in value if isinstance(value, list) else [value]:
                yield from (f"--{option.name.replace('_', '-')}", str(each))


THIS_MACHINE = MachineOptions()
USUAL_WORKLOAD = WorkloadOptions()
