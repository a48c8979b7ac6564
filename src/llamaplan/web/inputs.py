"""All that the page may use, read once at start-up. A request only picks from it by name."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from llamaplan.dialects import named_build
from llamaplan.dialects.signs import family_needed
from llamaplan.domain import Build, CodedWarning, Family, InputError, Machine, Model, Warn
from llamaplan.engine.architectures import has_architecture
from llamaplan.machine import change_machine, describe_machine, load_machine, saved_machines
from llamaplan.model import load_model
from llamaplan.model.catalogue.entries import CatalogueEntry, all_entries
from llamaplan.model.catalogue.models import catalogue_quants, load_from_catalogue
from llamaplan.model.catalogue.names import find_entry
from llamaplan.web.question import MAX_NAME_CHARACTERS, OpenQuestion
from llamaplan.workflows.support.arguments import EngineLike, given_build
from llamaplan.workflows.support.doctor_case import gpus_by_drivers
from llamaplan.workflows.support.setups import installed_build, this_machine

THIS = "this"
_DESCRIBING_FIELDS = ("cpu", "ram", "os", "shell", "disk", "ram_margin")
_FIRST_MODEL = ("qwen3-30b-a3b", "Q4_K_M")


@dataclass(frozen=True, eq=False)  # identity is a key of the answers that are kept
class PageInputs:
    files: Mapping[str, Model]  # the given models that are not the catalogue's
    machines: Mapping[str, Machine]
    first_model: tuple[str, str]  # its name and quant
    first_machine: str
    chosen_build: Build | None = None  # --engine
    installed_build: Build | None = None
    warnings: tuple[CodedWarning, ...] = ()
    names_model: bool = False  # one was given, so the page opens on its plan

    def model(self, name: str, quant: str) -> Model:
        if name in self.files:
            return self.files[name]
        entry = offered_entry(name)
        return load_from_catalogue(entry.name, quant or entry.default_quant)

    def quants(self, name: str) -> list[Model]:
        """Smallest first."""
        if name in self.files:
            return [self.files[name]]
        return [self.model(name, quant) for quant in catalogue_quants(offered_entry(name).name)]

    def machines_up_to(self, question: OpenQuestion) -> list[Machine]:
        """The machine that it asks about, after those of which that is an upgrade."""
        name = _start_of(question)
        if name and name not in self.machines:
            raise InputError(
                f"The page was not given a machine named '{name}'. Choose one of "
                f"{', '.join(self.machines)}, or start it with `llamaplan ui --machine FILE`."
            )
        start = self.machines.get(name)
        stated: dict[str, Any] = {
            field: getattr(question, field) or None for field in _DESCRIBING_FIELDS
        }
        steps = [start] if start and not question.cpu else []
        if start is None or question.gpu or any(stated.values()):
            gpus = [question.gpu] if question.gpu else []
            steps.append(describe_machine(gpus=gpus, base=start, **stated))
        return [*steps, change_machine(steps[-1], question.change)] if question.change else steps

    def build(
        self, question: OpenQuestion, model: Model | None = None, family: Family | None = None
    ) -> Build | None:
        """None leaves the choice to the library. `family` is that of a pasted command."""
        if question.engine:
            if named := named_build(question.engine):
                return named
            raise InputError(
                f"'{question.engine}' is not an engine's name. Write llama.cpp, llama.cpp@BUILD or "
                "ik_llama.cpp; for a folder of binaries, start `llamaplan ui --engine FOLDER`."
            )
        if self.chosen_build:
            return self.chosen_build
        # Upgrades of this machine keep its build, or their ratios would compare two engines.
        is_this = _start_of(question) == THIS and not question.cpu
        installed = self.installed_build if is_this else None
        needed = family or (family_needed(model) if model else None)
        if installed and needed in (None, installed.family):
            return installed
        return named_build(family) if family else None


def read_inputs(
    models: Sequence[str] = (), machine_files: Sequence[str] = (), engine: EngineLike = None
) -> PageInputs:
    """The only step that opens the user's files, reads from the Hub or starts the engine."""
    files: dict[str, Model] = {}
    choices = []
    for model in map(load_model, models):
        if model.spec == model.label:  # the catalogue's, whose other quants are on offer too
            choices.append((model.name, model.quant))
        else:
            name = _unused_name(model.label, files)
            files[name] = model
            choices.append((name, model.quant))

    chosen = given_build(engine)
    installed = None if chosen else installed_build()
    if build := chosen or installed:
        _read_architectures(build, files.values())
    # The library probes the engine, and runs its dry run, for a machine that says it is local.
    machines = {THIS: replace(this_machine(chosen or installed), is_local=False)}
    if machines[THIS].unused_gpus:
        gpus_by_drivers()  # kept for the doctor, so that no request has to ask a driver
    warnings = []
    for name in saved_machines():
        try:
            machines[_unused_name(name, machines)] = load_machine(name)
        except InputError as error:
            warnings.append(Warn.SAVED_MACHINE_LEFT_OUT(name=name, error=error))
    given = []
    for text in machine_files:
        if text in machines:
            given.append(text)
        else:
            machine = load_machine(text)
            given.append(_unused_name(machine.name or Path(text).stem, machines))
            machines[given[-1]] = machine
    first_model, first_machine = [*choices, _FIRST_MODEL][0], [*given, THIS][0]
    return PageInputs(
        files,
        machines,
        first_model,
        first_machine,
        chosen,
        installed,
        tuple(warnings),
        bool(models),
    )


def _read_architectures(build: Build, models: Iterable[Model]) -> None:
    """The answers are kept, so that no request has to open the engine's library."""
    names = {entry.plan.architecture for entry in all_entries()}
    for name in names | {model.architecture for model in models}:
        has_architecture(build, name)


def _start_of(question: OpenQuestion) -> str:
    """As on the command line, parts alone take nothing from this machine."""
    return question.machine or ("" if question.cpu or question.ram or question.gpu else THIS)


def offered_entry(typed: str) -> CatalogueEntry:
    try:
        return find_entry(typed)
    except InputError:
        raise InputError(
            f"'{typed}' is neither in the catalogue nor among the models that the page was given. "
            "Choose one from the list; for a file or a Hub repo, start `llamaplan ui MODEL`."
        ) from None


def _unused_name(wanted: str, taken: Iterable[str]) -> str:
    stem = wanted[: MAX_NAME_CHARACTERS // 2].strip() or "unnamed"
    names = (stem if n == 1 else f"{stem} ({n})" for n in count(1))
    return next(name for name in names if name not in taken)
