"""Tables and logs into the store, where they calibrate their machine."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from itertools import compress
from pathlib import Path

from llamaplan.basics.text import printable, read_text
from llamaplan.cost import Setup, resolve
from llamaplan.dialects import split_words, traits_of
from llamaplan.dialects.signs import family_needed
from llamaplan.dialects.versions import flash_is_default
from llamaplan.domain import (
    Build,
    InputError,
    Machine,
    Measurement,
    Model,
    ModelInfo,
    Point,
    Run,
    Settings,
)
from llamaplan.importing import MAX_IMPORT_BYTES, Reading, Skipped, StatedSeries, read_results
from llamaplan.importing.batched import ONE_TOKEN
from llamaplan.importing.builds import choose_build, has_version
from llamaplan.importing.cells import Unreadable
from llamaplan.importing.identity import keyed_points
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
from llamaplan.store import Store, digest
from llamaplan.workflows.support.arguments import (
    EngineLike,
    ModelLike,
    as_model,
    check_machine,
    given_build,
)
from llamaplan.workflows.support.given_flags import FlagsLike
from llamaplan.workflows.support.loadable import check_readable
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
    added, already_stored = _store(found)
    missing, notes = dict.fromkeys(job.missing), dict.fromkeys(job.notes)
    return Imported(added, already_stored, skipped, tuple(missing), tuple(notes))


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
                check_could_run(series, resolve(Setup(model, machine, build), settings))
            except (Unreadable, InputError) as error:
                cause = str(error).removesuffix(".")
                self.skipped += [Skipped(line, cause) for line in series.lines]
                continue
            points = self._usable_points(series, model, build)
            if not points:
                continue
            self.notes += [note] if note else []
            if not has_version(build):
                is_numbered = traits_of(build).has_build_numbers
                option = "--engine FOLDER" + (f" or {build.family}@BUILD" if is_numbered else "")
                self.missing.append(Missing("the engine's version; the newest is assumed", option))
            if not series.has_flags:
                self.missing.append(Missing("the command; defaults fill its gaps", "-- FLAGS"))
            run = Run("ok", points)
            yield Measurement(ModelInfo.of(model), machine, build, settings, run, "import"), model

    def _usable_points(self, series: StatedSeries, model: Model, build: Build) -> tuple[Point, ...]:
        repeats = series.tool == "batched-bench" and traits_of(build).batched_bench_repeats_a_token
        if not (repeats and model.expert_count):
            return series.points
        # One token at a time reads as many experts as any other would.
        is_fair = [p.probe.test == "tg" and p.probe.sequences == 1 for p in series.points]
        lines = zip(series.lines, is_fair, strict=True)
        self.skipped += [Skipped(line, ONE_TOKEN) for line, fair in lines if not fair]
        return tuple(compress(series.points, is_fair))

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
        if self.build and has_version(self.build) and build != self.build:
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


def _store(
    found: list[tuple[Measurement, Model]],
) -> tuple[tuple[Measurement, ...], tuple[Measurement, ...]]:
    """Points are compared one by one, since the same rows may come split or joined otherwise."""
    store, added, already_stored = Store(), [], []
    owners: dict[str, str] = {}
    for machine, build in dict.fromkeys((new.machine, new.build) for new, _ in found):
        for old, _ in store.measurements(machine, build):
            owners |= dict.fromkeys(keyed_points(old), old.id)
    for measurement, model in found:
        by_owner: dict[str | None, dict[str, Point]] = {}
        for key, point in keyed_points(measurement).items():
            by_owner.setdefault(owners.get(key), {})[key] = point
        for owner, points in by_owner.items():
            run = Run("ok", tuple(points.values()))
            part = replace(measurement, run=run, id=owner or digest(*points))
            if owner is None and (stored := store.add_measurement(part, model)):
                added.append(stored)
            else:
                already_stored.append(part)
            owners |= dict.fromkeys(points, part.id)
    return tuple(added), tuple(already_stored)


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
