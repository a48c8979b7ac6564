"""A finished or interrupted search as a stored result."""

from collections.abc import Iterator
from dataclasses import replace
from math import exp, sqrt

from llamaplan.basics.sizes import short_tokens
from llamaplan.calibration.local import SIGMAS_IN_80_PERCENT
from llamaplan.domain import EngineError, Evidence, Point, Rate, Run, Speed, Tuning
from llamaplan.store import Store
from llamaplan.tuning.arena import Candidate
from llamaplan.tuning.confirmation import Confirmation
from llamaplan.tuning.verdict import engine_notes, judged, rows_of, short_label, trials_of
from llamaplan.workflows.commands import server_command
from llamaplan.workflows.predictions import prediction_of, with_speed
from llamaplan.workflows.predictors import predictor_for
from llamaplan.workflows.tuning_job import StartedSearch

_USUAL_NOISE = 0.05
_ENOUGH_ROUNDS = 3


def tuning_of(
    started: StartedSearch,
    confirmation: Confirmation,
    served: tuple[Candidate, Run] | None,
    *,
    interrupted: bool,
) -> Tuning:
    search, gate = started.search, started.search.gate
    winner = served[0] if served else next(iter(confirmation.preference()), None)
    if winner is None:
        raise EngineError(_why_nothing_ran(started))
    layout, request = gate.arena.finished(winner), gate.arena.brief.request
    prediction = prediction_of(layout, request, predictor_for(layout.setup))
    rows = rows_of(confirmation, winner)
    measured = {(row.probe.test, row.probe.depth): row.tuned for row in rows}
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
    notes = [*engine_notes(confirmation), *_notes(started, served), *prediction.notes]
    gain, verdict = judged(confirmation, winner)
    baseline = confirmation.reference or search.baselines[0]
    tuning = Tuning(
        winner=replace(
            with_speed(prediction, speed),
            warnings=tuple(dict.fromkeys(warnings)),
            notes=tuple(notes),
        ),
        goal=gate.arena.brief.goal,
        gain=gain,
        verified=served is not None,
        verdict=verdict,
        baseline_name=baseline.name or "the first finalist",
        baseline_command=server_command(gate.arena.finished(baseline)),
        rows=rows,
        trials=trials_of(gate),
        confirmation_runs=gate.confirmation_runs,
        rounds=confirmation.rounds,
        seconds=gate.spent_s,
        seed=started.seed,
        peak_mib=served[1].peak_mib if served else (),
        stand_in=started.job.stand_in,
        interrupted=interrupted,
        id=started.search_id,
    )
    return Store().add_result(tuning)


def _rate(predicted: Rate, point: Point | None, evidence: Evidence) -> Rate:
    if point is None:
        return predicted
    noise = point.sd_tps / point.tps if point.sd_tps else _USUAL_NOISE
    width = exp(SIGMAS_IN_80_PERCENT * noise * sqrt(1 + 1 / len(point.samples_tps)))
    return Rate(point.tps, point.tps / width, point.tps * width, evidence, predicted.ceiling)


def _why_nothing_ran(started: StartedSearch) -> str:
    runs = [attempt.run for attempt in started.search.gate.attempts]
    if all(run.outcome == "timeout" for run in runs):
        return (
            "No run ended in time: the engine hangs, or this model needs a larger --budget. "
            "`llamaplan rehearse` measures a slice of it instead."
        )
    run = next(run for run in runs if run.outcome != "timeout")
    return (
        f"No setting would run ({run.outcome.replace('_', ' ')}: {run.message}). "
        "Check that this engine loads this model, with any flags that you hold fixed."
    )


def _warnings(
    started: StartedSearch, confirmation: Confirmation, served: tuple[Candidate, Run] | None
) -> Iterator[str]:
    search, gate = started.search, started.search.gate
    failures = [
        (a.candidate, "llama-bench", a.run) for a in gate.attempts if a.candidate.genome is None
    ]
    for candidate, tool, run in failures + confirmation.failures:
        if not run.ok:
            cause = f"{run.outcome.replace('_', ' ')}: {run.message}"
            yield f"In {tool}, {short_label(gate, candidate)} failed ({cause})."
    if served is None:
        outcomes = {run.outcome for _, tool, run in confirmation.failures if tool == "llama-server"}
        remedy = (
            "Mend the cause above"
            if outcomes - {"timeout"}
            else "Go on with --resume and a larger --budget"
        )
        yield f"This command is not verified in llama-server. {remedy}."
    elif confirmation.rounds and not confirmation.keeps_floors(served[0]):
        yield "No setting that was confirmed keeps the floor that you set."
    if 0 < confirmation.rounds < _ENOUGH_ROUNDS:
        yield "The budget allowed too few rounds to show a small gain. Raise --budget."
    request = gate.arena.brief.request
    if confirmation.probes and confirmation.probes[-2] != request.probes_at(request.depth)[0]:
        prompt = confirmation.probes[-2]
        yield (
            f"To keep the budget, the verdict's prompts were {short_tokens(prompt.tokens)} tokens "
            f"at depth {short_tokens(prompt.depth)}, not {short_tokens(request.prompt_tokens)} at "
            f"{short_tokens(request.depth)}. Raise --budget to measure the whole request."
        )
    if search.drift:
        yield (
            f"This machine's speed drifts: one setting ran again at {search.drift:.2f}x. "
            "The verdict's runs take turns, which cancels most of that."
        )


def _notes(started: StartedSearch, served: tuple[Candidate, Run] | None) -> Iterator[str]:
    if served is not None:
        prompt, output = served[1].points
        yield (
            f"In llama-server, at the full context, it answered {prompt.probe.tokens:,} tokens "
            f"of real text: pp {prompt.tps:.1f}, tg {output.tps:.1f} (one measured run)."
        )
    if started.job.stand_in:
        yield "The weights were random: a stand-in of the same shapes and types."
    yield from started.notes
