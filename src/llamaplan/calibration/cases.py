"""A reported setup, rebuilt as the cost model's input."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf

from llamaplan.calibration.corpus_format import Report, ReportedSpeculation
from llamaplan.cost import Layout, Setup, resolve
from llamaplan.cost.acceptance import DraftedText, chance_for
from llamaplan.cost.setup import ALL_FLASH_KERNELS
from llamaplan.dialects import Tool, flag_groups, parse_flags, split_words
from llamaplan.dialects.draft_spelling import with_drafting
from llamaplan.dialects.drafting import drafting_of
from llamaplan.dialects.support import can_load
from llamaplan.dialects.versions import flash_is_default, reported_build
from llamaplan.domain import (
    Build,
    CodedWarning,
    Disk,
    InputError,
    Machine,
    Model,
    Probe,
    Settings,
    Warn,
)
from llamaplan.machine import reported_machine
from llamaplan.machine.catalogue.generations import generation_of
from llamaplan.machine.text.disk import parse_disk
from llamaplan.model import reported_model
from llamaplan.model.catalogue.models import reported_with_mtp
from llamaplan.planning.draft_files import with_draft_file

_ON_WINDOWS = re.compile(r"(?:^|[;,] )Windows\b")
_WITH_ALL_FLASH_KERNELS = re.compile(rf"(?:^|[;,] )built with \S*{ALL_FLASH_KERNELS}")
_DDR5_YEAR = 2022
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
    def backend(self) -> str:
        return self.layout.backend(0) if self.machine_class != "CPU only" else "CPU"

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


Rows = Sequence[tuple[Report, Case]]


def case_of(report: Report) -> Case:
    model = reported_model(
        report.shape or report.model or "",
        report.quant or "Q4_K_M",
        size_gib=report.file_gib,
        tensor_types=report.tensor_types,
    )
    build = _build(report, model)
    tool = _TOOLS.get(report.tool, "server")
    is_bench = tool != "server"
    machine = replace(_machine(report), disk=_disk(report))
    if _ON_WINDOWS.search(report.note or ""):
        machine = replace(machine, os="windows")
    setup = Setup(model, machine, build, is_bench=is_bench)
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
        settings = _with_defaults_of_its_day(settings, setup.build, tool, cells)
        return resolve(*_with_speculation(setup, settings, report.speculation))

    # Reports hold slips and flags of forks. Such a flag is left out, and named.
    groups = flag_groups(split_words(report.flags or ""))
    warnings = [Warn.REPORT_PART_GUESSED(id=report.id, part=p) for p in _guessed(report, machine)]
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
    if (layout.drafting.most_tokens or report.speculation) and not layout.speculates:
        warnings.append(Warn.REPORT_WITHOUT_LEVER(id=report.id, lever="its speculation"))
    return Case(report.id, report.machine_id or report.id, layout, probes, tuple(warnings))


def _machine(report: Report) -> Machine:
    """Where neither CPU nor RAM is named, they are taken to be of the time of the newest card."""
    hardware = report.hardware()
    machine, ram = reported_machine(hardware), hardware["ram"] or {}
    years = [generation_of(gpu).year for gpu in machine.gpus if gpu.is_card]
    if report.cpu or ram.get("type") or ram.get("mts") or max(years, default=inf) >= _DDR5_YEAR:
        return machine
    return reported_machine(hardware | {"ram": ram | {"type": "DDR4"}})


def _guessed(report: Report, machine: Machine) -> list[str]:
    """Parts that no catalogue has. A CPU that is left null is no surprise to its reporter."""
    gpus = {gpu.name for n, gpu in enumerate(machine.gpus) if f"gpus.{n}" in machine.assumed}
    return sorted(gpus | {report.cpu} if report.cpu and "cpu" in machine.assumed else gpus)


def _build(report: Report, model: Model) -> Build:
    """A run can be far younger than its build. A number too low for the model is a slip."""
    engine, version = report.engine or "", str(report.build)
    build, by_number = (reported_build(engine, version, date) for date in (report.date, None))
    months = sorted(filter(None, (build.date, by_number.date)))
    if len(months) == 2 and can_load(by_number, model.architecture, model.metadata):
        build = reported_build(engine, version, months[0])
    if _WITH_ALL_FLASH_KERNELS.search(report.note or ""):
        build = replace(build, cpu_features=("AVX2", ALL_FLASH_KERNELS))
    return build


def _disk(report: Report) -> Disk | None:
    if (storage := report.storage) is None:
        return None
    return (
        Disk("disk", storage.read_gbs) if storage.read_gbs else parse_disk(storage.kind or "NVMe")
    )


def _with_speculation(
    setup: Setup, settings: Settings, reported: ReportedSpeculation | None
) -> tuple[Setup, Settings]:
    """A report's drafts did run, so a file and a build that could make them are taken on trust."""
    reported, traits = reported or ReportedSpeculation(), setup.traits
    if reported.type and not drafting_of(settings, traits).most_tokens:
        kind = "ngram-mod" if "gram" in reported.type else f"draft-{reported.type}"
        settings = replace(
            settings, extra=(*settings.extra, "--spec-type", kind), mtp="mtp" in kind
        )
    drafting = drafting_of(settings, traits)
    if drafting.kind and reported.draft_max is not None and not drafting.states_length:
        drafting = replace(drafting, tokens=reported.draft_max)
        settings = with_drafting(settings, drafting, traits)
    if settings.mtp:
        setup = replace(setup, model=reported_with_mtp(setup.model))
    setup, _ = with_draft_file(setup, settings)
    if drafting.kind and not (setup.side_draft or (settings.mtp and setup.model.mtp_blocks)):
        sides = [side for side in setup.model.drafts if side.kind == drafting.kind]
        setup = replace(setup, side_draft=min(sides, key=lambda s: s.size_bytes, default=None))
        settings = replace(settings, draft_model=settings.draft_model or "draft.gguf")
    # Where unsure drafts are dropped, the share that is accepted tells little of the text.
    if drafting.kind and reported.acceptance is not None and not drafting.least_confidence:
        chance = chance_for(1 + reported.acceptance * drafting.tokens, drafting)
        setup = replace(setup, text=DraftedText(measured={drafting.kind: chance}))
    return setup, settings


def _with_defaults_of_its_day(settings: Settings, build: Build, tool: Tool, cells: int) -> Settings:
    if settings.flash_attention is None and not flash_is_default(build, tool):
        settings = replace(settings, flash_attention=False)
    if tool != "server":
        settings = replace(settings, context=max(settings.context or 0, cells, settings.ubatch))
    return settings
