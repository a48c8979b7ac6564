"""Setting a search up: its spaces, baselines, files and journal, anew or where it left off."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from llamaplan.basics.progress import Progress, Update
from llamaplan.calibration.local import Predictor
from llamaplan.calibration.slices import choose_slice
from llamaplan.cost import Layout, Setup, Timing, express, memory_of, resolve
from llamaplan.domain import (
    DoesNotFitError,
    EngineError,
    Goal,
    InputError,
    Machine,
    Model,
    Run,
    Settings,
    Test,
    Workload,
)
from llamaplan.engine import EngineRunner, can_dry_run, dry_run
from llamaplan.engine.durations import all_probes, load_seconds, run_seconds, shorter_requests
from llamaplan.machine import machine_key
from llamaplan.planning import Brief
from llamaplan.store import Store, build_key, decode, digest, encode
from llamaplan.tuning.arena import Arena, Candidate
from llamaplan.tuning.gate import Gate
from llamaplan.tuning.objective import Floor, Objective
from llamaplan.tuning.replay import ReplayRunner
from llamaplan.tuning.screening import SliceRunner
from llamaplan.tuning.search import Search
from llamaplan.tuning.strategy import GuidedEvolution
from llamaplan.workflows.briefs import brief_for
from llamaplan.workflows.given_flags import FlagsLike, read_command, read_flags
from llamaplan.workflows.measuring import file_to_run, record, slice_room_bytes, warn_beforehand
from llamaplan.workflows.predictors import predictor_for
from llamaplan.workflows.setups import with_companions

_SLOW_RUN_SHARE = 1 / 25  # of the budget: a model whose shortest run takes longer is sliced
_LOADS_TO_CONFIRM = 20  # three rounds of three rivals and a check, in half the budget
_WORTH_SLICING = 0.3  # the most that a slice may be of the whole


@dataclass(frozen=True)
class Job:
    setups: tuple[Setup, ...]
    flags: FlagsLike
    workload: Workload
    goal: Goal
    lowest_kv: str
    baseline: str | None
    floors: Mapping[Test, Floor]
    stand_in: bool

    @property
    def key(self) -> str:
        """What --resume looks for. The budget and the number of runs may change in between."""
        model, machine = self.setups[0].model, self.setups[0].machine
        subject = (model.label, model.size_bytes, machine_key(machine), self.stand_in)
        wishes = (self.flags, self.workload, self.goal, self.lowest_kv, self.baseline, self.floors)
        return digest(subject, [build_key(setup.build) for setup in self.setups], wishes)


@dataclass(frozen=True)
class Beginning:
    """What a search's choices depend on and a later day would change."""

    seed: int
    machines: tuple[Machine, ...]
    rates: tuple[dict[str, float], ...]
    probe_budget_s: float


@dataclass
class StartedSearch:
    job: Job
    search: Search
    search_id: str
    seed: int
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def start_search(
    job: Job,
    budget_s: float,
    seed: int,
    resume: bool,
    scratch: Path,
    text: str | None,
    progress: Progress,
) -> StartedSearch:
    store = Store()
    search_id, beginning = _resumed(store, job, progress) if resume else ("", None)
    beginning = beginning or Beginning(
        seed,
        tuple(setup.machine for setup in job.setups),
        tuple(dict(predictor_for(setup).rates) for setup in job.setups),
        budget_s,
    )
    briefs, warnings = _briefs(job, beginning)
    arena = Arena(briefs)
    if not arena.plans:
        raise DoesNotFitError(
            "No setting to start from fits. Lower --ctx, or take a smaller quant."
        )
    own = _own_baseline(job, arena.brief, warnings)
    warnings += warn_beforehand([plan.layout for plan in arena.plans], progress)
    model = arena.brief.setup.model
    if (needed_s := _LOADS_TO_CONFIRM * load_seconds(model.size_bytes)) > max(budget_s, 60):
        warnings.append(
            f"This model loads so slowly that a verdict may need --budget {needed_s / 60:.0f}m."
        )
        progress(Update(f"Warning: {warnings[-1]}", lasting=True))
    files = {model: file_to_run(model, scratch, progress, stand_in=job.stand_in)}
    search_id = search_id or store.start_search(job.key, encode(beginning))
    engine = EngineRunner(files, text)

    def keep(key: str, layout: Layout, run: Run, is_check: bool) -> None:
        store.add_search_run(search_id, key, run)
        if not is_check:
            record(layout, run, "tune", stand_in=job.stand_in or layout.setup.model is not model)

    runner = ReplayRunner(store.search_runs(search_id), engine, keep)
    gate = Gate(arena, runner, budget_s, clock=lambda: time.monotonic() + runner.replayed_s)
    gate.begin_comparison = runner.begin_comparison
    gate.dry_run_fits = partial(_dry_run_fits, arena, files[model])
    notes = _add_screener(gate, files, beginning.probe_budget_s, scratch, progress)
    objective = Objective(arena.brief, job.floors)
    strategy = GuidedEvolution(arena, objective, gate.boundary, beginning.seed)
    baselines = [*own, _engine_default(arena.brief, engine.resolve)]
    search = Search(
        gate, strategy, baselines, progress=progress, probe_budget_s=beginning.probe_budget_s
    )
    return StartedSearch(job, search, search_id, beginning.seed, warnings, notes)


def _resumed(store: Store, job: Job, progress: Progress) -> tuple[str, Beginning | None]:
    found = store.latest_search(job.key)
    if found is None:
        progress(
            Update("No earlier search has these options, so this one starts afresh.", lasting=True)
        )
        return "", None
    search_id, body = found
    runs = len(store.search_runs(search_id))
    progress(Update(f"Resuming: {runs} finished runs are taken from the store.", lasting=True))
    return search_id, decode(Beginning, body)


def _briefs(job: Job, beginning: Beginning) -> tuple[list[Brief], list[str]]:
    briefs: list[Brief] = []
    warnings = []
    for setup, machine, rates in zip(job.setups, beginning.machines, beginning.rates, strict=True):
        given = read_flags(job.flags, setup.build)
        setup, missing = with_companions(replace(setup, machine=machine), given.flags.settings)
        workload = job.workload
        if job.baseline and workload.context is None and job.goal != "context":
            own_context = read_command(job.baseline, setup.build).flags.settings.context
            workload = replace(workload, context=own_context or None)
        brief = brief_for(setup, Predictor(), given.flags, workload, job.goal, job.lowest_kv)
        briefs.append(
            replace(brief, rates={**brief.rates, **rates}, request=(briefs or [brief])[0].request)
        )
        warnings += [*given.warnings, *missing]
    return briefs, warnings


def _own_baseline(job: Job, brief: Brief, warnings: list[str]) -> list[Candidate]:
    """At the context that is being tuned for, so that the two are rivals."""
    if job.baseline is None:
        return []
    given = read_command(job.baseline, brief.setup.build)
    settings = given.flags.settings
    setup, missing = with_companions(brief.setup, settings)
    warnings += [f"In your command: {warning}" for warning in (*given.warnings, *missing)]
    layout = resolve(setup, replace(settings, context=brief.request.context))
    return [Candidate(0, layout, name="your command")]


def _engine_default(brief: Brief, fitted: Callable[[Setup, Settings], Layout]) -> Candidate:
    """The user's held flags and the context; the engine chooses the rest."""
    setup, held = brief.setup, brief.held
    has_gpus = any(not gpu.address for gpu in setup.machine.gpus)
    wants_fit = setup.build.is_ik and has_gpus and not (held.overrides or held.cpu_moe_layers)
    settings = replace(held, context=brief.request.context, fit=wants_fit or held.fit)
    layout = fitted(setup, settings)
    if setup.is_narrowed:  # left to itself, the engine would take what the user has ruled out
        layout = replace(layout, settings=express(layout))
    return Candidate(0, layout, name="the engine's default")


def _dry_run_fits(arena: Arena, path: Path, candidate: Candidate) -> bool:
    """Where a GPU is nearly full, llama.cpp's own count has the last word."""
    layout, build = arena.finished(candidate), candidate.layout.setup.build
    if build.is_ik or not can_dry_run(build) or candidate.spare_vram_mib > 2048:
        return True
    try:
        theirs = {row.device: row.total_mib for row in dry_run(build, path, layout.settings)}
    except EngineError:  # a real run will say why
        return True
    return all(
        theirs.get(row.device, 0) + row.overhead_mib <= row.capacity_mib
        for row in memory_of(layout)[:-1]
    )


def _add_screener(
    gate: Gate, files: dict[Model, Path], budget_s: float, scratch: Path, progress: Progress
) -> list[str]:
    brief, model = gate.arena.brief, gate.arena.brief.setup.model
    *_, shortest = shorter_requests(brief.request)
    timing = Timing(gate.arena.plans[0].layout, brief.rates)
    reading_s = load_seconds(model.size_bytes) - load_seconds(0)  # a slice starts no faster
    run_s = reading_s + run_seconds(timing.seconds, all_probes(shortest))
    if run_s <= budget_s * _SLOW_RUN_SHARE:
        return []
    room = min(
        slice_room_bytes(scratch, brief.setup.machine.ram.size_gib),
        model.size_bytes * _WORTH_SLICING,
    )
    try:
        piece = choose_slice(model, room)
    except InputError:
        return []
    files[piece.model] = file_to_run(piece.model, scratch, progress, stand_in=True)
    gate.screener = SliceRunner(gate.runner, piece, brief.rates)
    gate.screening_share = len(piece.blocks) / model.block_count
    return [
        f"The model is slow to run, so the search rehearsed a slice of {len(piece.blocks)} "
        "blocks. The verdict's runs are of the whole model."
    ]
