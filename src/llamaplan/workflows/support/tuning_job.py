"""Setting a search up: its spaces, baselines, files and journal, anew or where it left off."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from llamaplan.basics.progress import Progress, Update
from llamaplan.calibration.local import Predictor
from llamaplan.cost import Layout, Setup, express, memory_of, resolve
from llamaplan.domain import (
    CodedWarning,
    DoesNotFitError,
    EngineError,
    Goal,
    Machine,
    Probe,
    Run,
    Settings,
    StoreError,
    Test,
    Warn,
    Workload,
)
from llamaplan.engine import EngineRunner, can_dry_run, dry_run, tools_of
from llamaplan.engine.durations import load_seconds
from llamaplan.engine.sample_text import workload_text
from llamaplan.engine.turns import TurnRunner
from llamaplan.machine import machine_keys
from llamaplan.planning import PlanTask
from llamaplan.planning.share import task_share_warnings
from llamaplan.store import Store, build_key, decode, digest, encode, new_id
from llamaplan.tuning.attempts import TuningAttempt
from llamaplan.tuning.candidates import Candidate, CandidatePool
from llamaplan.tuning.objective import Floor, Objective
from llamaplan.tuning.scheduler import Scheduler
from llamaplan.tuning.screening import slice_to_screen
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
from llamaplan.workflows.support.tuning_journal import Journal

_LOADS_TO_CONFIRM = 14  # a run, three rounds of two rivals and a check, with their tokens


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
    text: str | None  # of --prompt-file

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
    probe_budget_s: float  # the first budget, which decides whether a slice is searched
    text: str | None = None  # a digest of what the runs read. The first release's read none.


@dataclass
class StartedSearch:
    job: Job
    search: Search
    search_id: str
    seed: int
    warnings: list[CodedWarning] = field(default_factory=list)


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
        digest(job.text),
    )
    tasks, warnings = _tasks(job, start)
    pool = CandidatePool(tasks, has_real_weights=not job.stand_in)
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
    room_bytes = slice_room_bytes(scratch, pool.task.setup.machine.ram.size_gib)
    piece = slice_to_screen(pool, start.probe_budget_s, room_bytes)
    if piece:
        files[piece.model] = file_to_run(piece.model, scratch, progress, stand_in=True)
    if not search_id:
        search_id = new_id()
        with saving(warnings):
            store.start_search(search_id, job.keys[0], encode(start))
    filler = workload_text(job.workload.kind)
    engine = EngineRunner(files, job.text or filler)
    baselines = [*own, _engine_default(pool.task, engine.resolve)]
    journal = Journal(store, search_id, pool, baselines, job.stand_in)

    def keep(attempt: TuningAttempt) -> None:
        with saving(warnings):
            journal.add(attempt)

    scheduler = Scheduler(
        pool,
        TurnRunner(engine, job.text or filler, filler, scratch),
        budget_s,
        dry_run_fits=partial(_dry_run_fits, pool, files[model]),
        on_run=keep,
        history=journal.read(),
        piece=piece,
        bench=partial(_recorded_bench, EngineRunner(files), warnings),
    )
    objective = Objective(pool.task, baselines[0], job.floors)
    strategy = GuidedEvolution(pool, objective, scheduler.failure_model, start.seed)
    search = Search(scheduler, strategy, baselines, progress=progress)
    return StartedSearch(job, search, search_id, start.seed, warnings)


def _recorded_bench(
    engine: EngineRunner,
    warnings: list[CodedWarning],
    layout: Layout,
    probes: Sequence[Probe],
    repetitions: int,
    limit_s: float,
) -> Run:
    """A slice's run goes into the history as it was, before it is scaled."""
    run = engine.measure(layout, probes, repetitions, limit_s)
    with saving(warnings):
        record(layout, run, "tune", stand_in=True)
    return run


def _resumed(store: Store, job: Job, progress: Progress) -> tuple[str, SearchStart | None]:
    found = next(filter(None, map(store.latest_search, job.keys)), None)
    search_id, body = found or ("", "")
    try:
        start = decode(SearchStart, body) if found else None
    except (ValueError, TypeError):
        raise StoreError(f"The stored search {search_id} is damaged. Drop --resume.") from None
    if start is None or start.text not in (None, digest(job.text)):
        progress(
            Update("No earlier search has these options, so this one starts afresh.", lasting=True)
        )
        return "", None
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
            own_context = read_command(job.baseline, setup).flags.settings.context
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
    setup, given = with_companions(task.setup, read_command(job.baseline, task.setup))
    warnings += [CodedWarning.of(w.code, f"In your command: {w}") for w in given.warnings]
    settings = replace(given.flags.settings, context=task.request.context)
    if task.request.users > 1:
        settings = replace(settings, slots=max(settings.slots or 0, task.request.users))
    layout = resolve(replace(setup, model=task.setup.model, is_bench=False), settings)
    return [Candidate(0, layout, name="your command")]


def _engine_default(task: PlanTask, fitted: Callable[[Setup, Settings], Layout]) -> Candidate:
    """The user's held flags and the context; the engine chooses the rest."""
    setup, held = task.setup, task.held
    has_gpus = setup.machine.has_local_gpus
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
