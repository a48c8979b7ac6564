"""The experiments that people publish: quants, lengths, depths and grids of flags."""

import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from statistics import mean

from llamaplan.basics.arguments import one_or_many
from llamaplan.basics.progress import Progress, Update, silent
from llamaplan.basics.text import printable
from llamaplan.calibration.local import Predictor
from llamaplan.cost import Layout, Setup, Timing, memory_of, resolve
from llamaplan.dialects import Flags, split_words
from llamaplan.dialects.render import bench_extras
from llamaplan.domain import (
    CodedWarning,
    EngineError,
    InputError,
    Machine,
    ModelInfo,
    Point,
    Probe,
    Run,
    Series,
    Settings,
    Sweep,
    Warn,
    Workload,
)
from llamaplan.domain.tokens import MAX_TOKENS, token_count, token_counts
from llamaplan.domain.workload import MAX_USERS
from llamaplan.engine import EngineRunner, exclusive_scratch, tools_of
from llamaplan.engine.drafted_runs import as_stand_in_drafts
from llamaplan.engine.durations import load_seconds, run_seconds
from llamaplan.engine.server_bench import is_timed_in_server, needs_real_text
from llamaplan.planning.draft_files import without_lacking_mtp
from llamaplan.workflows.results import kept, saving
from llamaplan.workflows.support.arguments import EngineLike, ModelLike, as_model
from llamaplan.workflows.support.commands import server_command
from llamaplan.workflows.support.given_flags import (
    FlagsLike,
    GivenFlags,
    read_flags,
    with_companions,
)
from llamaplan.workflows.support.loadable import check_loadable
from llamaplan.workflows.support.measuring import (
    files_to_run,
    record,
    require_weights,
    stand_in_draft_warnings,
    warn_beforehand,
)
from llamaplan.workflows.support.predictors import predictor_for, set_aside_warning
from llamaplan.workflows.support.setups import setup_for_running

MAX_SERIES = 500
_PATIENCE, _GRACE_S = 20, 120.0  # a run may take this many times its prediction, and then some


@dataclass(frozen=True)
class Experiment:
    """Every length is run at every depth. A length of 0 leaves that test out."""

    prompts: tuple[int, ...] | None = None  # by default one full micro-batch
    outputs: tuple[int, ...] = (128,)
    depths: tuple[int, ...] = (0,)
    grid: Mapping[str, Sequence[str]] = field(default_factory=dict)  # {"-ub": ["512", "2048"]}
    repetitions: int = 3
    context: int | None = None  # what --fit leaves room for, for each user
    users: tuple[int, ...] = (1,)  # that generate at once; prompts come one at a time
    acceptance: float | None = None  # of drafts on a stand-in; real weights show their own

    def __post_init__(self) -> None:
        for name in ("prompts", "outputs", "depths", "context"):
            if (given := getattr(self, name)) is not None:
                read = token_count if name == "context" else token_counts
                object.__setattr__(self, name, read(given))
        object.__setattr__(self, "users", parse_users(self.users))
        Workload(acceptance=self.acceptance)  # which refuses what is no chance


def parse_users(given: object) -> tuple[int, ...]:
    """Numbers, or a text as on the command line: "1,2,4"."""
    parts = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    text = ",".join(map(str, parts))
    words = text.replace(",", " ").split()
    if not words or not all(
        re.fullmatch("[0-9]{1,3}", w) and 1 <= int(w) <= MAX_USERS for w in words
    ):
        raise InputError(
            f"'{printable(text[:40])}' is not a list of users. "
            f"Give whole numbers from 1 to {MAX_USERS}, as in 1,2,4."
        )
    return tuple(dict.fromkeys(map(int, words)))


@dataclass
class _SeriesRuns:
    label: str
    layout: Layout
    timing: Timing
    runs: list[Run] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)  # of those that were stored

    @property
    def failure(self) -> Run | None:
        return next((run for run in self.runs if not run.ok), None)


def bench(
    models: ModelLike | Sequence[ModelLike],
    flags: FlagsLike = (),
    *,
    experiment: Experiment | None = None,
    machine: Machine | None = None,
    engine: EngineLike = None,
    stand_in: bool = False,
    install: bool = True,
    progress: Progress = silent,
) -> Sweep:
    """Each model with each point of the grid, in turns. Ctrl-C returns what has been measured."""
    wanted = experiment or Experiment()
    loaded = [as_model(name) for name in one_or_many(models)]
    for model in loaded:
        require_weights(model, stand_in=stand_in)
    if not loaded or wanted.repetitions < 1:
        raise InputError("A benchmark needs a model, and at least 1 repetition.")
    first = setup_for_running(loaded[0], machine, engine, install=install, progress=progress)
    for model in loaded:
        check_loadable(model, first.build)
    variants, warnings = _variants(first, flags, wanted, len(loaded))
    probes = _probes(wanted, max(settings.micro_batch for _, settings in variants))
    warnings += _clamp_warnings(variants, probes)
    predictor, pairs = predictor_for(first), []
    rates, workload = predictor.rates, Workload(acceptance=wanted.acceptance)
    for model, (label, settings) in product(loaded, variants):
        setup, settings = _with_drafts(replace(first, model=model), settings, warnings)
        name = f"{model.label} {label}".strip() if len(loaded) > 1 or not label else label
        setup = predictor.with_text(setup, settings, workload)
        pairs.append((name, setup, _with_room(settings, probes, wanted.context)))
    with exclusive_scratch(progress) as scratch:
        warnings += warn_beforehand(
            [resolve(setup, settings) for _, setup, settings in pairs], progress
        )
        runner = EngineRunner(
            files_to_run([setup for _, setup, _ in pairs], scratch, progress, stand_in=stand_in)
        )
        layouts = [(label, runner.resolve(setup, settings)) for label, setup, settings in pairs]
        entries = [_SeriesRuns(label, layout, Timing(layout, rates)) for label, layout in layouts]
        for _, layout in layouts if stand_in else ():
            warnings += stand_in_draft_warnings(layout, as_stand_in_drafts(layout, runner.files))
        runner.keep_alike([layout for _, layout in layouts], probes)
        try:
            for entry, run in _run_in_turns(runner, entries, probes, wanted.repetitions, progress):
                with saving(warnings):
                    entry.ids.append(record(entry.layout, run, "bench", stand_in=stand_in))
        except KeyboardInterrupt:
            warnings.append(Warn.INTERRUPTED())
            if not any(entry.runs for entry in entries):
                raise
    if not any(run.ok for entry in entries for run in entry.runs):
        cause = entries[0].runs[0].cause
        raise EngineError(
            f"The benchmark failed ({cause}). Check the flags with `llamaplan predict`."
        )
    series = tuple(_series(entry, probes, stand_in) for entry in entries)
    warnings += _server_warnings(entries)
    with saving(warnings):
        warnings += _calibration_warnings(entries, predictor, predictor_for(first))
    sweep = Sweep(
        first.machine, first.build, series, wanted.repetitions, tuple(dict.fromkeys(warnings))
    )
    return kept(sweep)


def _with_drafts(
    setup: Setup, settings: Settings, warnings: list[CodedWarning]
) -> tuple[Setup, Settings]:
    flags = Flags(replace(settings, mmproj=None), frozenset())  # no projector is measured
    setup, given = with_companions(setup, GivenFlags(flags))
    warnings += given.warnings
    return setup, without_lacking_mtp(setup, settings)


def _variants(
    setup: Setup, flags: FlagsLike, wanted: Experiment, model_count: int
) -> tuple[list[tuple[str, Settings]], list[CodedWarning]]:
    words = split_words(flags) if isinstance(flags, str) else list(flags)
    variants: list[tuple[str, Settings]] = []
    warnings: list[CodedWarning] = []
    for values in product(*map(one_or_many, wanted.grid.values())):
        if len(variants) * model_count >= MAX_SERIES:
            raise InputError(f"The grid has over {MAX_SERIES} points. List fewer values.")
        own = [str(word) for pair in zip(wanted.grid, values, strict=True) for word in pair]
        given = read_flags([*words, *own], setup.build)
        settings = given.flags.settings
        if "batch" not in given.flags.given:  # or the engine would cut -ub to its default -b
            settings = replace(settings, batch=max(settings.batch, settings.ubatch))
        left_out = [f for f in bench_extras(settings, setup.build)[1] if not is_timed_in_server(f)]
        if idle := [flag for flag in left_out if flag in wanted.grid]:
            raise InputError(
                f"llama-bench has no {idle[0]}, so a grid over it would measure nothing. "
                "Choose another flag."
            )
        warnings += given.warnings
        if left_out:
            warnings.append(Warn.BENCH_LACKS_FLAGS(flags=" or ".join(left_out)))
        can_set_repack = "--repack" in setup.build.bench_options
        if settings.repack is False and setup.traits.repacks_by_default and not can_set_repack:
            raise InputError(
                "This llama-bench cannot turn repacking off. "
                "Drop --no-repack, or use a newer build."
            )
        variants.append((" ".join(own), settings))
    return variants, warnings


def _probes(wanted: Experiment, micro_batch: int) -> list[Probe]:
    prompts = (micro_batch,) if wanted.prompts is None else wanted.prompts
    lengths = [
        *(Probe("pp", n) for n in prompts if n),
        *(Probe("tg", n, sequences=users) for n in wanted.outputs if n for users in wanted.users),
    ]
    if max(wanted.users) > 1 and not any(wanted.outputs):
        raise InputError("--users measures generation. Give --output a length above 0.")
    if not lengths or not wanted.depths:
        raise InputError("There is nothing to measure. Give --prompt or --output a length above 0.")
    return list(dict.fromkeys(replace(p, depth=depth) for depth in wanted.depths for p in lengths))


def _with_room(settings: Settings, probes: list[Probe], user_context: int | None) -> Settings:
    """A slot for each user, and the context of them all, unless the flags say otherwise."""
    users = max(probe.sequences for probe in probes)
    if settings.slots and settings.slots < users:
        raise InputError(f"-np {settings.slots} is too few slots for {users} users. Drop -np.")
    slots = settings.slots or users
    cells = max(user_context or 0, *(probe.depth + probe.tokens for probe in probes))
    context = cells * slots if users > 1 else cells
    if users > 1 and context > MAX_TOKENS:
        raise InputError(
            f"{slots} slots of {cells:,} tokens are over the limit of {MAX_TOKENS:,} tokens. "
            "Give fewer users, or a smaller context or depth."
        )
    return replace(settings, context=settings.context or context, slots=slots)


def _server_warnings(entries: list[_SeriesRuns]) -> list[CodedWarning]:
    """Several users and drafts are always measured in the server, as the views say."""
    if any(needs_real_text(entry.layout) for entry in entries):
        return []
    labels = [
        entry.label
        for entry in entries
        for run in entry.runs
        if run.in_server and run.ok and all(point.probe.sequences == 1 for point in run.points)
    ]
    return [Warn.MEASURED_IN_SERVER(label=label) for label in labels]


def _calibration_warnings(
    entries: list[_SeriesRuns], before: Predictor, after: Predictor
) -> Iterator[CodedWarning]:
    for entry in entries:
        name = f"The run of {entry.label}"
        named = (set_aside_warning(after, run_id, name) for run_id in entry.ids)
        if warning := next(filter(None, named), None):
            yield warning
        elif entry.ids and not entry.layout.speculates:
            points = [point for run in entry.runs for point in run.points]
            if gap := before.gap(entry.layout, points):
                yield Warn.OWN_RUN_FAR(run=name, gap=gap, ids=" ".join(entry.ids))


def _clamp_warnings(
    variants: list[tuple[str, Settings]], probes: list[Probe]
) -> list[CodedWarning]:
    longest = max((probe.tokens for probe in probes if probe.test == "pp"), default=None)
    return [
        Warn.MICRO_BATCH_CLAMPED(ubatch=s.ubatch, measured=min(s.batch, longest))
        for _, s in variants
        if longest and s.ubatch > min(s.batch, longest) and s.ubatch != Settings().ubatch
    ]


def _run_in_turns(
    runner: EngineRunner,
    entries: list[_SeriesRuns],
    probes: list[Probe],
    repetitions: int,
    progress: Progress,
) -> Iterator[tuple[_SeriesRuns, Run]]:
    """Rivals alternate, so that drift hits them alike. A lone entry repeats in one process."""
    rounds, each = (repetitions, 1) if len(entries) > 1 else (1, repetitions)
    depths = list(dict.fromkeys(probe.depth for probe in probes))
    groups = [[p for p in probes if p.depth == depth] for depth in depths]
    is_one_user = all(probe.sequences == 1 for probe in probes)
    if is_one_user and tools_of(entries[0].layout.setup.build).SWEEPS_DEPTHS:
        groups = [probes]
    turns = [
        (
            entry,
            group,
            load_seconds(entry.layout.setup.model.size_bytes)
            + run_seconds(entry.timing.seconds, group, each),
        )
        for number in range(rounds)
        for group in groups
        for entry in (entries[::-1] if number % 2 else entries)
    ]
    total_s, done_s, started = sum(turn[2] for turn in turns), 0.0, time.monotonic()
    for number, (entry, group, expected_s) in enumerate(turns, 1):
        pace = (time.monotonic() - started) / done_s if done_s else 1.0
        text = f"Run {number} of {len(turns)}: {entry.label}, depth {group[-1].depth}"
        progress(Update(text, done_s / total_s, (total_s - done_s) * pace))
        done_s += expected_s
        if entry.failure:
            continue
        overfull = [r for r in memory_of(entry.layout).gpus if r.weights_mib > r.capacity_mib]
        if overfull:
            entry.runs.append(
                Run("out_of_memory", message=f"the weights alone overfill {overfull[0].device}")
            )
            continue
        run = runner.measure(
            entry.layout, group, each, expected_s * max(pace, 1) * _PATIENCE + _GRACE_S
        )
        entry.runs.append(run)
        yield entry, run


def _series(entry: _SeriesRuns, probes: list[Probe], stand_in: bool) -> Series:
    points = []
    for probe in probes:
        own = [point for run in entry.runs for point in run.points if point.probe == probe]
        points += [_joined(own)] if own else []
    peaks = dict(sorted((peak for run in entry.runs for peak in run.peak_mib), key=lambda p: p[1]))
    last = entry.failure or Run("ok")
    return Series(
        entry.label,
        ModelInfo.of(entry.layout.setup.model),
        entry.layout.settings,
        server_command(entry.layout),
        last.outcome,
        tuple(points),
        last.message,
        tuple(peaks.items()),
        stand_in,
        in_server=any(run.in_server for run in entry.runs),
    )


def _joined(points: list[Point]) -> Point:
    def mean_of(values: Iterable[float | None]) -> float | None:
        known = [value for value in values if value is not None]
        return mean(known) if known else None

    samples = tuple(tps for point in points for tps in point.samples_tps)
    return Point(
        points[0].probe,
        mean(samples),
        samples,
        step_tokens=mean_of(point.step_tokens for point in points),
        acceptance=mean_of(point.acceptance for point in points),
    )
