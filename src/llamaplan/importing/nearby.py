"""What the lines above a result say about it: a list of facts, and the engine's start-up log."""

import re
from dataclasses import dataclass, field, replace

from llamaplan.dialects.echo import COLUMNS
from llamaplan.dialects.signs import family_of_log_line
from llamaplan.importing.batched import logged_flags
from llamaplan.importing.cells import parameters
from llamaplan.importing.commands import PastedCommand
from llamaplan.importing.found import Hardware, StatedBuild
from llamaplan.importing.names import labelled_build, stated_build

_MAX_FACT_CHARACTERS = 2000
_MAX_GPUS = 64
_BULLET = re.compile(
    r"[-*+•] +\**(model|engine|cpu|ram|gpu|cores|remote device)\**:\** *(.+)", re.IGNORECASE
)
_SETTINGS_LINE = re.compile(
    r"n_kv_max =|system[_ ]info|llama_(?:context|init_from_model|new_context_with_model): ",
    re.IGNORECASE,
)
_SETTING = re.compile(r"\b(\w{1,20}) *= ?(-?\d+|auto|enabled|disabled)\b(?!, ?\d)")
_CACHE_TYPE = re.compile(r"\b([KV]) \((\w{2,8})\): ")
_OFFLOADED = re.compile(r"offloaded (\d{1,4})/\d+ layers")
_FILE = re.compile(r"loading model '(.+)'|tensors from (.+) \(version ")
_BUILD = re.compile(
    r"(?:build|version)(?:: |\s+= )(\d+) \((\w+)\)|build=(\d+) commit=\"(\w+)\"|"
    r"build_info: b(\d+)-(\w+)|\(build (\d+), commit (\w+)\)|\bbuild (\d+) \((\w+)\)"
)
_PARAMETERS = re.compile(r"model params += (\d{1,4}\.\d{1,4} [MBT])\b")
_BACKEND = re.compile(r"using device ([A-Za-z]{3,6})\d* |\b([A-Za-z]{3,6})\d{0,2} model buffer")
_GPU = re.compile(
    r"Device \d+: ([^,]{1,80}), (?:compute capability|gfx)|ggml_vulkan: \d+ = ([^|]{1,120}) \(|"
    r" - (?:CUDA|ROCm|Vulkan|SYCL|MTL)\d+ *: ([^(]{1,80}) \("
)
_CPU = re.compile(r" - CPU +: (.{1,100}) \(\d+ MiB")
_ANY_LOG_FACT = re.compile(
    r"n_kv_max|system[_ ]info|llama_|offloaded|loading (?:draft )?model|build|version|Device |"
    r"ggml_vulkan| - |HAVE_FANCY|fitting params|model params|model buffer",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class NearbyFacts:
    command: PastedCommand | None = None
    model_spec: str = ""
    listed_build: StatedBuild = field(default_factory=StatedBuild)
    hardware: Hardware = field(default_factory=Hardware)
    # From the start-up log
    file: str = ""
    logged_build: StatedBuild = field(default_factory=StatedBuild)
    logged_settings: tuple[tuple[str, str], ...] = ()
    loads_draft: bool = False
    was_fitted: bool = False
    parameters: float | None = None
    batched_flags: tuple[str, ...] = ()  # -pps and -tgs, where batched-bench's header shows them

    def under(self, command: PastedCommand) -> "NearbyFacts":
        """A new command starts a new process, so the last one's log no longer holds."""
        hardware = replace(self.hardware, cpu_info="", gpu_info=(), logged_backends=())
        return NearbyFacts(command, self.model_spec, self.listed_build, hardware)


def with_bullet(old: NearbyFacts, line: str, *, new_list: bool) -> NearbyFacts | None:
    """None unless the line is one such as `- CPU: EPYC 9554`. A new list replaces the GPUs."""
    match = _BULLET.match(line[:_MAX_FACT_CHARACTERS])
    if not match:
        return None
    name, value = match[1].lower(), match[2].strip()
    if code := re.match(r"(`+) ?(.+?) ?\1", value):
        value = code[2]
    hardware = old.hardware
    if name == "model":
        return replace(old, model_spec=value)
    if name == "engine":
        return replace(old, listed_build=labelled_build(value) or StatedBuild())
    if name == "cpu":
        hardware = replace(hardware, cpu=value)
    elif name == "ram":
        hardware = replace(hardware, ram=value)
    elif name == "gpu":
        hardware = replace(hardware, gpus=(*(() if new_list else hardware.gpus[:_MAX_GPUS]), value))
    elif name == "remote device":
        remotes = dict.fromkeys((*hardware.remotes[:_MAX_GPUS], value))
        hardware = replace(hardware, remotes=tuple(remotes))
    elif cores := re.match(r"\d{1,6}", value):
        hardware = replace(hardware, cores=int(cores[0]))
    return replace(old, hardware=hardware)


def with_log_line(old: NearbyFacts, line: str) -> NearbyFacts:
    line = line[-_MAX_FACT_CHARACTERS:]
    if not _ANY_LOG_FACT.search(line):
        return old
    if "loading draft model" in line:
        return replace(old, loads_draft=True)
    if "fitting params" in line:
        return replace(old, was_fitted=True)
    if old.was_fitted and "offloaded" in line:  # it leaves out the experts that --fit kept in RAM
        return old
    if file := _FILE.search(line):
        is_draft = old.loads_draft and not file[1]
        return old if is_draft else replace(old, file=file[1] or file[2], loads_draft=False)
    if build := _BUILD.search(line):
        number, commit = filter(None, build.groups())
        return replace(old, logged_build=stated_build(number, commit, old.logged_build.family))
    if (count := _PARAMETERS.search(line)) and not old.loads_draft:
        return replace(old, parameters=parameters(count[1]))
    if backend := _BACKEND.search(line):
        used = dict.fromkeys(
            (*old.hardware.logged_backends[:_MAX_GPUS], (backend[1] or backend[2]).lower())
        )
        old = replace(old, hardware=replace(old.hardware, logged_backends=tuple(used)))
    if gpu := _GPU.search(line):
        names = dict.fromkeys((*old.hardware.gpu_info[:_MAX_GPUS], *filter(None, gpu.groups())))
        return replace(old, hardware=replace(old.hardware, gpu_info=tuple(names)))
    if cpu := _CPU.search(line):
        return replace(old, hardware=replace(old.hardware, cpu_info=cpu[1]))
    if family := family_of_log_line(line):
        old = replace(old, logged_build=replace(old.logged_build, family=family))
    if "is_pp_shared" in line:
        old = replace(old, batched_flags=logged_flags(line))
    settings = {} if old.loads_draft else _logged_settings(line)
    if not settings:
        return old
    return replace(old, logged_settings=tuple((dict(old.logged_settings) | settings).items()))


def _logged_settings(line: str) -> dict[str, str]:
    if offloaded := _OFFLOADED.search(line):
        return {"n_gpu_layers": offloaded[1]}
    if types := _CACHE_TYPE.findall(line):
        return {f"type_{cache.lower()}": kind for cache, kind in types}
    if not _SETTINGS_LINE.search(line):
        return {}
    return {name: value for name, value in _SETTING.findall(line.lower()) if name in COLUMNS}
