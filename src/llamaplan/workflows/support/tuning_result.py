"""A finished or interrupted search as a stored result."""

from collections.abc import Iterator
from dataclasses import replace
from math import exp, sqrt

from llamaplan.basics.sizes import short_tokens
from llamaplan.calibration.local import SIGMAS_IN_80_PERCENT
from llamaplan.dialects import environment
from llamaplan.domain import CodedWarning, EngineError, Evidence, Point, Rate, Speed, Tuning, Warn
from llamaplan.tuning.attempts import TuningAttempt
from llamaplan.tuning.confirmation import Confirmation
from llamaplan.tuning.findings import lever_notes, miss_notes
from llamaplan.tuning.search import PLANNED_ROUNDS
from llamaplan.tuning.verdict import engine_notes, judged, rows_of, short_label, trials_of
from llamaplan.workflows.results import kept
from llamaplan.workflows.support.commands import server_command
from llamaplan.workflows.support.measuring import stand_in_draft_warnings
from llamaplan.workflows.support.predictions import prediction_of, with_speed
from llamaplan.workflows.support.predictors import predictor_for
from llamaplan.workflows.support.tuning_job import StartedSearch

_USUAL_NOISE = 0.05


def tuning_of(
    started: StartedSearch,
    confirmation: Confirmation,
    served: TuningAttempt | None,
    *,
    interrupted: bool,
) -> Tuning:
    search, scheduler = started.search, started.search.scheduler
    winner = served.candidate if served else next(iter(confirmation.preference()), None)
    if winner is None:
        raise EngineError(_why_nothing_ran(started))
    layout, request = scheduler.pool.finished(winner), scheduler.pool.task.request
    prediction = prediction_of(layout, request, predictor_for(layout.setup))
    rows = rows_of(confirmation, winner)
    # The opening's prompt is no turn's, and may be the only one that starts at depth 0.
    of_turns = (r for r in rows if r.probe.test == "tg" or r.probe.tokens <= request.prompt_tokens)
    measured = {(row.probe.test, row.probe.depth): row.tuned for row in of_turns}
    evidence: Evidence = "rehearsed" if started.job.stand_in else "measured"
    speed = tuple(
        Speed(
            row.depth,
            _rate(row.pp, measured.get(("pp", row.depth)), evidence),
            _rate(row.tg, measured.get(("tg", row.depth)), evidence),
        )
        for row in prediction.speed
    )
    warnings = [*_warnings(started, confirmation, served), *started.warnings, *prediction.warnings]
    notes = [*engine_notes(confirmation), *lever_notes(search, winner), *miss_notes(search)]
    if cut := next((r.baseline.probe for r in rows if r.baseline.probe != r.probe), None):
        notes.append(
            f"To keep the budget, the slower baseline read prompts of {cut.tokens:,} tokens, which "
            "fill its micro-batch. That can only understate the gain."
        )
    notes += [*_notes(started, served), *prediction.notes]
    if started.job.stand_in and layout.speculates:
        warnings += stand_in_draft_warnings(layout, layout)
    gain, verdict = judged(confirmation, winner)
    baseline = confirmation.reference or search.baselines[0]
    baseline_layout = scheduler.pool.finished(baseline)
    tuning = Tuning(
        winner=replace(
            with_speed(prediction, speed),
            warnings=tuple(dict.fromkeys(warnings)),
            notes=tuple(notes),
        ),
        goal=scheduler.pool.task.goal,
        gain=gain,
        verified=served is not None,
        verdict=verdict,
        baseline_name=baseline.name or "the first finalist",
        baseline_command=server_command(baseline_layout),
        baseline_environment=environment(baseline_layout.settings, baseline_layout.setup.build),
        rows=rows,
        trials=trials_of(scheduler),
        confirmation_runs=scheduler.confirmation_runs,
        rounds=confirmation.rounds,
        seconds=scheduler.spent_s,
        seed=started.seed,
        peak_mib=served.run.peak_mib if served else (),
        stand_in=started.job.stand_in,
        interrupted=interrupted,
        id=started.search_id,
        in_server=all(run.in_server for runs in confirmation.runs.values() for run in runs),
    )
    return kept(tuning)


def _rate(predicted: Rate, point: Point | None, evidence: Evidence) -> Rate:
    if point is None:
        return predicted
    noise = point.sd_tps / point.tps if point.sd_tps else _USUAL_NOISE
    width = exp(SIGMAS_IN_80_PERCENT * noise * sqrt(1 + 1 / len(point.samples_tps)))
    return Rate(point.tps, point.tps / width, point.tps * width, evidence, predicted.ceiling)


def _why_nothing_ran(started: StartedSearch) -> str:
    runs = [attempt.run for attempt in started.search.scheduler.attempts]
    if all(run.outcome == "timeout" for run in runs):
        return (
            "No run ended in time: the engine hangs, or this model needs a larger --budget. "
            "`llamaplan rehearse` measures a slice of it instead."
        )
    run = next(run for run in runs if run.outcome != "timeout")
    return (
        f"No setting would run ({run.cause}). "
        "Check that this engine loads this model, with any flags that you hold fixed."
    )


def _warnings(
    started: StartedSearch, confirmation: Confirmation, served: TuningAttempt | None
) -> Iterator[CodedWarning]:
    scheduler = started.search.scheduler
    baseline_runs = [attempt for attempt in scheduler.attempts if attempt.candidate.genome is None]
    for attempt in baseline_runs + confirmation.failures:
        if not attempt.run.ok and not (
            confirmation.runs.get(attempt.candidate) and attempt.run.outcome == "timeout"
        ):
            tool = "llama-server" if attempt.stage == "check" else attempt.run.tool
            setting = short_label(scheduler, attempt.candidate)
            yield Warn.SETTING_FAILED(tool=tool, setting=setting, cause=attempt.run.cause)
    if served is None:
        outcomes = {a.run.outcome for a in confirmation.failures if a.stage == "check"}
        remedy = (
            "Mend the cause above"
            if outcomes - {"timeout"}
            else "Go on with --resume and a larger --budget"
        )
        yield Warn.NOT_VERIFIED(remedy=remedy)
    elif confirmation.rounds and not confirmation.keeps_floors(served.candidate):
        yield Warn.FLOOR_MISSED()
    if 0 < confirmation.rounds < PLANNED_ROUNDS:
        yield Warn.FEW_ROUNDS()
    request = scheduler.pool.task.request
    if confirmation.probes and confirmation.probes[-2] != request.probes_at(request.depth)[0]:
        prompt = confirmation.probes[-2]
        yield Warn.REQUEST_SHORTENED(
            tokens=short_tokens(prompt.tokens),
            depth=short_tokens(prompt.depth),
            wanted_tokens=short_tokens(request.prompt_tokens),
            wanted_depth=short_tokens(request.depth),
        )
    if confirmation.drift:
        yield Warn.DRIFT(ratio=confirmation.drift)


def _notes(started: StartedSearch, served: TuningAttempt | None) -> Iterator[str]:
    if served is not None:
        prompt, output = served.run.points
        yield (
            f"In llama-server, at the full context, it answered {prompt.probe.tokens:,} tokens "
            f"of real text: pp {prompt.tps:.1f}, tg {output.tps:.1f} (one measured run)."
        )
    scheduler = started.search.scheduler
    if any(a.stage == "confirm" and a.run.ok and not a.run.in_server for a in scheduler.history):
        yield "This llama-server could not time turns, so llama-bench did, on random tokens."
    if started.job.stand_in:
        yield "The weights were random: a stand-in of the same shapes and types."
    if scheduler.piece:
        yield (
            f"The model is slow to run, so the search began on a slice of "
            f"{len(scheduler.piece.blocks)} blocks. The verdict's runs are of the whole model."
        )
