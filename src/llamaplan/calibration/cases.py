"""A reported setup, rebuilt as the cost model's input."""

from dataclasses import dataclass, replace

from llamaplan.calibration.corpus_format import Report
from llamaplan.cost import Layout, Setup, resolve
from llamaplan.dialects import Tool, flag_groups, parse_flags, split_words
from llamaplan.dialects.versions import flash_is_default, reported_build
from llamaplan.domain import Build, CodedWarning, InputError, Probe, Settings, Warn
from llamaplan.machine import reported_machine
from llamaplan.model import reported_model

_USUAL_TOKENS = {"pp": 512, "tg": 128}
_TOOLS: dict[str | None, Tool] = {
    "llama-bench": "bench",
    "sweep-bench": "sweep-bench",
    "batched-bench": "batched-bench",
}


@dataclass(frozen=True, slots=True)
class Case:
    """It holds no measured speed, so that a prediction cannot look at one."""

    id: str
    machine_id: str
    layout: Layout
    probes: tuple[Probe, ...]
    warnings: tuple[CodedWarning, ...]

    @property
    def machine_class(self) -> str:
        placement = self.layout.placement
        used = {placement.sites[p].device for p in set(placement.layer_places) - {placement.host}}
        if not used:
            return "CPU only"
        if any(device.unified for device in used):
            return "unified memory"
        on_host = placement.tensor_places.count(placement.host)
        return "hybrid" if on_host > 2 else "all on GPUs"


def case_of(report: Report) -> Case:
    model = reported_model(
        report.shape or report.model or "",
        report.quant or "Q4_K_M",
        size_gib=report.file_gib,
        tensor_types=report.tensor_types,
    )
    build = reported_build(report.engine or "", str(report.build), report.date)
    tool = _TOOLS.get(report.tool, "server")
    is_bench = tool != "server"
    setup = Setup(model, reported_machine(report.hardware()), build, is_bench=is_bench)
    probes = tuple(
        Probe(
            point.test, point.n or _USUAL_TOKENS[point.test], point.depth or 0, point.parallel or 1
        )
        for point in report.points
    )
    cells = max(((p.depth + p.tokens) * p.sequences for p in probes), default=512)

    def layout_for(groups: list[list[str]]) -> Layout:
        words = [word for group in groups for word in group]
        settings = parse_flags(words, tool=tool, family=build.family).settings
        return resolve(setup, _with_defaults_of_its_day(settings, setup.build, tool, cells))

    # Reports hold slips and flags of forks. Such a flag is left out, and named.
    groups, warnings = flag_groups(split_words(report.flags or "")), []
    try:
        layout = layout_for(groups)
    except InputError:
        usable: list[list[str]] = []
        for group in groups:
            try:
                layout_for([*usable, group])
                usable.append(group)
            except InputError as error:
                warnings.append(Warn.REPORT_FLAG_LEFT_OUT(id=report.id, error=error))
        layout = layout_for(usable)
    return Case(report.id, report.machine_id or report.id, layout, probes, tuple(warnings))


def _with_defaults_of_its_day(settings: Settings, build: Build, tool: Tool, cells: int) -> Settings:
    if settings.flash_attention is None and not flash_is_default(build, tool):
        settings = replace(settings, flash_attention=False)
    if tool != "server":
        settings = replace(settings, context=max(settings.context or 0, cells, settings.ubatch))
    return settings
