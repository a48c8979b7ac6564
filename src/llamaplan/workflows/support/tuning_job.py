"""Setting a search up: its spaces, baselines, files and journal, anew or where it left off."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from llamaplan.basics.progress import Progress, Update
from llamaplan.calibration.local import Predictor
from llamaplan.calibration.slices import choose_slice
from llamaplan.cost import Layout, Setup, Timing, express, memory_of, resolve
from llamaplan.domain import (
    CodedWarning,
    DoesNotFitError,
    EngineError,
    Goal,
    InputError,
    Machine,
    Model,
    Run,
    Settings,
    StoreError,
    Test,
    Warn,
    Workload,
)
from llamaplan.engine import EngineRunner, can_dry_run, dry_run, tools_of
from llamaplan.engine.durations import all_probes, load_seconds, run_seconds, shorter_requests
from llamaplan.machine import machine_keys
from llamaplan.planning import PlanTask
from llamaplan.planning.share import task_share_warnings
from llamaplan.store import Store, build_key, decode, digest, encode, new_id
from llamaplan.tuning.candidates import Candidate, CandidatePool
from llamaplan.tuning.objective import Floor, Objective
from llamaplan.tuning.replay import ReplayRunner
from llamaplan.tuning.scheduler import Scheduler
from llamaplan.tuning.screening import SliceRunner
from llamaplan.tuning.search import Search
from llamaplan.tuning.strategy import GuidedEvolution
from llamaplan.workflows.results import saving
from llamaplan.workflows.support.dry_runs import gpu_excesses_mib
from llamaplan.workflows.support.given_flags import (
    FlagsLike,
    read_command,
    read_flags,
    with_companions,
)
from llamaplan.workflows.support.measuring import (
    file_to_run,
    files_to_run,
    record,
    slice_room_bytes,
    warn_beforehand,
)
from llamaplan.workflows.support.plan_tasks import task_for
from llamaplan.workflows.support.predictors import predictor_for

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
    text: str | None  # for the check in llama-server

    @property
    def keys(self) -> list[str]:
        """What --resume looks for; a new search is stored under the first. The budget and the
        number of runs may change in between."""
        model, machine = self.setups[0].model, self.setups[0].machine
        wishes = (self.flags, self.workload, self.goal, self.lowest_kv, self.baseline, self.floors)
        builds = [build_key(setup.build) for setup in self.setups]
        return [
            digest((model.label, model.size_bytes, key, self.stand_in), builds, wishes)
            for key in machine_keys(machine)
        ]


@dataclass(frozen=True)
class SearchStart:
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
    warnings: list[CodedWarning] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def start_search(
    job: Job, scratch: Path, progress: Progress, *, budget_s: float, seed: int, resume: bool
) -> StartedSearch:
    store = Store()
    search_id, start = _resumed(store, job, progress) if resume else ("", None)
    start = start or SearchStart(
        seed,
        tuple(setup.machine for setup in job.setups),
        tuple(dict(predictor_for(setup).rates) for setup in job.setups),
        budget_s,
    )
    tasks, warnings = _tasks(job, start)
    pool = CandidatePool(tasks)
    if not pool.plans:
        raise DoesNotFitError(
            "No setting to start from fits. Lower --ctx, or take a smaller quant."
        )
    own = _own_baseline(job, pool.task, warnings)
    warnings += task_share_warnings(pool.task)
    warnings += warn_beforehand([plan.layout for plan in pool.plans], progress)
    model = pool.task.setup.model
    if (needed_s := _LOADS_TO_CONFIRM * load_seconds(model.size_bytes)) > max(budget_s, 60):
        warnings.append(Warn.SLOW_TO_LOAD(minutes=needed_s / 60))
        progress(Update(f"Warning: {warnings[-1]}", lasting=True))
    files = files_to_run([pool.task.setup], scratch, progress, stand_in=job.stand_in)
    if not search_id:
        search_id = new_id()
        with saving(warnings):
            store.start_search(search_id, job.keys[0], encode(start))
    engine = EngineRunner(files, job.text)

    def keep(key: str, layout: Layout, run: Run, is_check: bool) -> None:
        with saving(warnings):
            store.add_search_run(search_id, key, run)
            if not is_check:
                is_slice = layout.setup.model is not model
                record(layout, run, "tune", stand_in=job.stand_in or is_slice)

    runner = ReplayRunner(store.search_runs(search_id), engine, keep)
    scheduler = Scheduler(
        pool, runner, budget_s, clock=lambda: time.monotonic() + runner.replayed_s
    )

    def begin_comparison(layouts: Sequence[Layout]) -> None:
        engine.keep_alike(layouts, pool.task.probes)
        runner.begin_comparison(layouts)

    engine.keep_alike([plan.layout for plan in pool.plans], pool.task.probes)
    scheduler.begin_comparison = begin_comparison
    scheduler.earliest_recorded = runner.earliest_recorded
    scheduler.dry_run_fits = partial(_dry_run_fits, pool, files[model])
    notes = _add_screener(scheduler, files, start.probe_budget_s, scratch, progress)
    objective = Objective(pool.task, job.floors)
    strategy = GuidedEvolution(pool, objective, scheduler.failure_model, start.seed)
    baselines = [*own, _engine_default(pool.task, engine.resolve)]
    search = Search(
        scheduler, strategy, baselines, progress=progress, probe_budget_s=start.probe_budget_s
    )
    return StartedSearch(job, search, search_id, start.seed, warnings, notes)


def _resumed(store: Store, job: Job, progress: Progress) -> tuple[str, SearchStart | None]:
    found = next(filter(None, map(store.latest_search, job.keys)), None)
    if found is None:
        progress(
            Update("No earlier search has these options, so this one starts afresh.", lasting=True)
        )
        return "", None
    search_id, body = found
    try:
        start = decode(SearchStart, body)
    except (ValueError, TypeError):
        raise StoreError(f"The stored search {search_id} is damaged. Drop --resume.") from None
    runs = len(store.search_runs(search_id))
    progress(Update(f"Resuming: {runs} finished runs are taken from the store.", lasting=True))
    return search_id, start


def _tasks(job: Job, start: SearchStart) -> tuple[list[PlanTask], list[CodedWarning]]:
    tasks: list[PlanTask] = []
    warnings: list[CodedWarning] = []
    for setup, machine, rates in zip(job.setups, start.machines, start.rates, strict=True):
        given = read_flags(job.flags, setup.build)
        setup, given = with_companions(replace(setup, machine=machine), given)
        workload = job.workload
        if job.baseline and workload.context is None and job.goal != "context":
            own_context = read_command(job.baseline, setup.build).flags.settings.context
            workload = replace(workload, context=(own_context or 0) // workload.users or None)
        task = task_for(setup, Predictor(), given.flags, workload, job.goal, job.lowest_kv)
        tasks.append(
            replace(task, rates={**task.rates, **rates}, request=(tasks or [task])[0].request)
        )
        warnings += given.warnings
    return tasks, warnings


def _own_baseline(job: Job, task: PlanTask, warnings: list[CodedWarning]) -> list[Candidate]:
    """At the context that is being tuned for, so that the two are rivals."""
    if job.baseline is None:
        return []
    setup, given = with_companions(task.setup, read_command(job.baseline, task.setup.build))
    warnings += [CodedWarning.of(w.code, f"In your command: {w}") for w in given.warnings]
    settings = replace(given.flags.settings, context=task.request.context)
    if task.request.users > 1:
        settings = replace(settings, slots=max(settings.slots or 0, task.request.users))
    layout = resolve(replace(setup, model=task.setup.model, is_bench=False), settings)
    return [Candidate(0, layout, name="your command")]


def _engine_default(task: PlanTask, fitted: Callable[[Setup, Settings], Layout]) -> Candidate:
    """The user's held flags and the context; the engine chooses the rest."""
    setup, held = task.setup, task.held
    has_gpus = any(not gpu.address for gpu in setup.machine.gpus)
    has_rules = bool(held.overrides or held.cpu_moe_layers)
    wants_fit = has_gpus and not has_rules and not setup.traits.fits_by_default
    settings = replace(held, context=task.request.context, fit=wants_fit or held.fit)
    layout = fitted(setup, settings)
    if setup.is_narrowed:  # left to itself, the engine would take what the user has ruled out
        layout = replace(layout, settings=express(layout))
    return Candidate(0, layout, name="the engine's default")


def _dry_run_fits(pool: CandidatePool, path: Path, candidate: Candidate) -> bool:
    """Where a GPU is nearly full, the engine's own count has the last word."""
    layout, build = pool.finished(candidate), candidate.layout.setup.build
    is_cheap = can_dry_run(build) and not tools_of(build).DRY_RUN_ALLOCATES
    if not is_cheap or candidate.spare_vram_mib > 2048:
        return True
    try:
        theirs = {row.device: row for row in dry_run(build, path, layout.settings)}
    except EngineError:  # a real run will say why
        return True
    excesses_mib = gpu_excesses_mib(layout, theirs)
    return all(excesses_mib.get(row.device, 0) <= row.spare_mib for row in memory_of(layout).gpus)


def _add_screener(
    scheduler: Scheduler,
    files: dict[Model, Path],
    budget_s: float,
    scratch: Path,
    progress: Progress,
) -> list[str]:
    task, model = scheduler.pool.task, scheduler.pool.task.setup.model
    *_, shortest = shorter_requests(task.request)
    timing = Timing(scheduler.pool.plans[0].layout, task.rates)
    reading_s = load_seconds(model.size_bytes) - load_seconds(0)  # a slice starts no faster
    run_s = reading_s + run_seconds(timing.seconds, all_probes(shortest))
    if run_s <= budget_s * _SLOW_RUN_SHARE:
        return []
    room = min(
        slice_room_bytes(scratch, task.setup.machine.ram.size_gib),
        model.size_bytes * _WORTH_SLICING,
    )
    try:
        piece = choose_slice(model, room)
    except InputError:
        return []
    files[piece.model] = file_to_run(piece.model, scratch, progress, stand_in=True)
    scheduler.screener = SliceRunner(scheduler.runner, piece, task.rates)
    scheduler.screening_share = len(piece.blocks) / model.block_count
    return [
        f"The model is slow to run, so the search rehearsed a slice of {len(piece.blocks)} "
        "blocks. The verdict's runs are of the whole model."
    ]
