"""Tables and logs into the store, where they calibrate their machine."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from llamaplan.basics.text import printable, read_text
from llamaplan.calibration.unmodelled import why_unmodelled
from llamaplan.cost import Layout, Setup, resolve
from llamaplan.dialects import split_words, traits_of
from llamaplan.dialects.signs import family_needed
from llamaplan.dialects.versions import flash_is_default
from llamaplan.domain import (
    Build,
    CodedWarning,
    InputError,
    Machine,
    Measurement,
    Model,
    ModelInfo,
    Point,
    Run,
    Settings,
)
from llamaplan.engine.ceilings import impossible_speeds
from llamaplan.importing import MAX_IMPORT_BYTES, Reading, Skipped, StatedSeries, read_results
from llamaplan.importing.batched import ONE_TOKEN
from llamaplan.importing.builds import choose_build
from llamaplan.importing.cells import Unreadable
from llamaplan.importing.doubts import doubt_about
from llamaplan.importing.machines import (
    MACHINE_OPTIONS,
    check_could_run,
    contradiction,
    listed_machine,
    used_no_gpu,
)
from llamaplan.importing.models import ModelChoice, catalogue_entry, has_several_quants
from llamaplan.importing.results import Imported, Missing
from llamaplan.machine import summary
from llamaplan.model import list_quants, load_model, with_quant
from llamaplan.model.specs import parse_spec
from llamaplan.store import counts_for
from llamaplan.workflows.support.arguments import (
    EngineLike,
    ModelLike,
    as_model,
    check_machine,
    given_build,
)
from llamaplan.workflows.support.given_flags import FlagsLike
from llamaplan.workflows.support.loadable import check_readable
from llamaplan.workflows.support.new_points import store_new_points
from llamaplan.workflows.support.predictors import predictor_on, set_aside_warning
from llamaplan.workflows.support.setups import installed_build, this_machine

_TELLING_GAPS = {
    "cpu": ("the CPU", "--cpu"),
    **dict.fromkeys(
        ("ram", "ram.speed_mts", "ram.channels"), ("the RAM's speed and channels", "--ram")
    ),
}


def import_results(
    source: str | Path,
    *,
    model: ModelLike | None = None,
    machine: Machine | None = None,
    engine: EngineLike = None,
    flags: FlagsLike = (),
) -> Imported:
    """Store the results in a file (a Path) or a text (a str). Those stored before add nothing.

    Without `machine` they are of the one that the text lists, or else of this one.
    `flags` fill in what the text leaves out. If no row can be used, it raises InputError.
    """
    if isinstance(source, Path):
        source = read_text(source, what="file to import", limit_bytes=MAX_IMPORT_BYTES)
    check_machine(machine)
    build = given_build(engine)
    words = split_words(flags) if isinstance(flags, str) else flags
    reading = read_results(source, family=build.family if build else None, flags=words)
    job = _Import(reading, model, machine, build)
    found = list(job.measurements())  # all refusals come before the first write
    skipped = tuple(sorted(set(job.skipped), key=lambda row: row.line))
    if not found:
        raise InputError(_why_nothing(skipped))
    added, already_stored = store_new_points(found)
    set_aside = job.set_aside(added + already_stored)
    missing, notes = tuple(dict.fromkeys(job.missing)), tuple(dict.fromkeys(job.notes))
    warnings = tuple(set_aside.values())
    return Imported(added, already_stored, skipped, missing, notes, warnings, tuple(set_aside))


class _Import:
    def __init__(
        self,
        reading: Reading,
        model: ModelLike | None,
        machine: Machine | None,
        build: Build | None,
    ) -> None:
        self.series, self.model, self.machine, self.build = reading.series, model, machine, build
        self.skipped, self.notes = list(reading.skipped), list(reading.notes)
        self.missing: list[Missing] = []
        self.load = cache(as_model)

    @cached_property
    def local_machine(self) -> Machine:
        return this_machine(self.build)

    def measurements(self) -> Iterator[tuple[Measurement, Model]]:
        for series in self.series:
            choice, machine = self._model_choice(series), self._machine(series)
            try:
                model, note = choice.model_for(series.model)
                build = self._build(series, model, machine)
                settings = _settings(series, machine, build)
                check_readable(model, build)
                layout = resolve(Setup(model, machine, build), settings)
                check_could_run(series, layout)
                doubt = doubt_about(series, layout)
                is_unsure = bool(doubt or why_unmodelled(layout, is_imported=True))
            except (Unreadable, InputError) as error:
                cause = str(error).removesuffix(".")
                self.skipped += [Skipped(line, cause) for line in series.lines]
                continue
            points = self._usable_points(series, layout, is_unsure=is_unsure)
            if not points:
                continue
            self.notes += [note] if note else []
            if not build.has_version:
                is_numbered = traits_of(build).has_build_numbers
                option = "--engine FOLDER" + (f" or {build.family}@BUILD" if is_numbered else "")
                self.missing.append(Missing("the engine's version; the newest is assumed", option))
            if not series.has_flags:
                self.missing.append(Missing("the command; defaults fill its gaps", "-- FLAGS"))
            info, run = ModelInfo.of(model), Run("ok", points)
            yield Measurement(info, machine, build, settings, run, "import", doubt=doubt), model

    def set_aside(self, stored: tuple[Measurement, ...]) -> dict[str, CodedWarning]:
        """By id. The fit that tells it is cached, so the next plan is quick too."""
        predictor = cache(
            lambda machine, build: predictor_on(machine, self._planned(machine, build))
        )
        warnings = {m.id: set_aside_warning(predictor(m.machine, m.build), m.id) for m in stored}
        return {run_id: warning for run_id, warning in warnings.items() if warning}

    def _planned(self, machine: Machine, build: Build) -> Build:
        """The build under which plans will meet the runs of this one."""
        at_hand = installed_build() if machine.is_local and not self.build else None
        if at_hand and not counts_for(build, at_hand):
            self.notes.append(
                f"The runs are of {build.label}, so they do not count for the installed "
                f"{at_hand.label}. To plan for their build, give it as --engine."
            )
            return build
        return at_hand or build

    def _usable_points(
        self, series: StatedSeries, layout: Layout, *, is_unsure: bool
    ) -> tuple[Point, ...]:
        causes = _impossible(layout, series.points, is_unsure=is_unsure)
        repeats = series.tool == "batched-bench" and layout.traits.batched_bench_repeats_a_token
        if repeats and layout.setup.model.expert_count:
            # One token at a time reads as many experts as any other would.
            unfair = (p for p in series.points if p.probe.test == "pp" or p.probe.sequences > 1)
            causes |= dict.fromkeys(unfair, ONE_TOKEN)
        rows = zip(series.lines, series.points, strict=True)
        self.skipped += [Skipped(line, causes[point]) for line, point in rows if point in causes]
        return tuple(point for point in series.points if point not in causes)

    def _model_choice(self, series: StatedSeries) -> ModelChoice:
        name = self.model or series.model.spec
        if not name:
            entry = catalogue_entry(series.model)
            raise InputError(
                f"The text holds {sum(len(s.points) for s in self.series)} speeds, but no model "
                f"was named. Add --model {entry.name if entry else 'MODEL'}."
            )
        named = self.load(name)
        spec = name.spec if isinstance(name, Model) else str(name)
        is_quant_named = isinstance(name, Model) or _names_a_quant(spec)
        return ModelChoice(
            named,
            is_quant_named,
            lambda quant: load_model(with_quant(spec, quant)),
            has_several_quants(other.model for other in self.series),
        )

    def _machine(self, series: StatedSeries) -> Machine:
        if self.machine is None and not series.hardware.is_described:
            machine = self.local_machine
            if cause := contradiction(series, machine):
                raise InputError(
                    f"The result on line {series.lines[0]} is not of this machine "
                    f"({summary(machine)}): {cause}. Describe its machine with "
                    f"{MACHINE_OPTIONS}; --machine this insists."
                )
            self.notes.append("No machine was described, so the runs count as this machine's.")
            return machine
        machine = self.machine or listed_machine(series.hardware)
        if cause := contradiction(series, machine):
            self.notes.append(f"Check the machine's description: the text says that {cause}.")
        if not machine.is_local:
            self.missing += [
                Missing(*_TELLING_GAPS[f]) for f in machine.assumed if f in _TELLING_GAPS
            ]
        if not machine.gpus and series.settings.cpu_moe_layers:
            self.missing.append(Missing("the GPU that --n-cpu-moe suggests", "--gpu"))
        return machine

    def _build(self, series: StatedSeries, model: Model, machine: Machine) -> Build:
        stated = replace(series.build, family=series.build.family or family_needed(model))
        could_be_installed = machine.is_local and (stated.number or stated.commit)
        build = choose_build(stated, self.build, installed_build() if could_be_installed else None)
        if self.build and self.build.has_version and build != self.build:
            self.notes.append(f"The text's {build.label} is kept, rather than {self.build.label}.")
        return build


def _names_a_quant(spec: str) -> bool:
    kind, _, quant = parse_spec(spec)
    return bool(quant) or (kind == "path" and len(list_quants(spec)) == 1)


def _settings(series: StatedSeries, machine: Machine, build: Build) -> Settings:
    settings = series.settings
    if settings.flash_attention is None and not flash_is_default(build, series.tool):
        settings = replace(settings, flash_attention=False)
    if machine.gpus and used_no_gpu(series):
        settings = replace(settings, devices=(), gpu_layers=0)
    if settings.context is None and series.tool != "server":
        cells = max(point.probe.depth + point.probe.tokens for point in series.points)
        settings = replace(settings, context=cells)
    return settings


def _impossible(layout: Layout, points: tuple[Point, ...], *, is_unsure: bool) -> dict[Point, str]:
    """A few may be slips. Where half of a test's are, the run is not what it is said to be."""
    step = "; check --model, the machine and the flags"
    found = impossible_speeds(layout, points, is_unsure=is_unsure)
    of_test = Counter(point.probe.test for point in points)
    impossible_of_test = Counter(point.probe.test for point in points if point in found)
    for point, cause in found.items():
        if 2 * impossible_of_test[point.probe.test] >= of_test[point.probe.test]:
            return dict.fromkeys(points, cause + step)
    return {point: cause + step for point, cause in found.items()}


def _why_nothing(skipped: tuple[Skipped, ...]) -> str:
    if not skipped:
        return (
            "The text holds no results. Give the output of llama-bench, sweep-bench or "
            "batched-bench with its header, or llama-server's log or timings."
        )
    first_lines = {row.cause: row.line for row in reversed(skipped)}
    causes = sorted((line, cause) for cause, line in first_lines.items())[:3]
    listed = " ".join(f"Line {line}: {cause}." for line, cause in causes)
    return printable(f"No row can be imported. {listed}")
