"""Why a setup is slow, and the better command."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from llamaplan.basics.arguments import one_or_many
from llamaplan.diagnosing.case import WORTH_SAYING
from llamaplan.diagnosing.examination import examine
from llamaplan.dialects.binding import binding_words
from llamaplan.dialects.passthrough import KEY_VARIABLE, is_secret_flag
from llamaplan.domain import (
    Diagnosis,
    InputError,
    Machine,
    Point,
    Prediction,
    Probe,
    Test,
    Warn,
    Workload,
)
from llamaplan.domain.verdict_warnings import beside_verdict
from llamaplan.engine.conditions import busy_warnings
from llamaplan.launchers.calls import Call, as_written
from llamaplan.launchers.docker import in_own_container
from llamaplan.workflows.support.arguments import (
    EngineLike,
    ModelLike,
    WorkloadLike,
    as_workload,
    check_machine,
)
from llamaplan.workflows.support.doctor_case import Examined, examine_setup
from llamaplan.workflows.support.doctor_setup import setup_of
from llamaplan.workflows.support.doctor_sources import DoctorInput, read_source
from llamaplan.workflows.support.given_flags import own_model_words
from llamaplan.workflows.support.plans import plan_prediction
from llamaplan.workflows.support.predictions import CACHE_QUANTIZED_TO, prediction_of
from llamaplan.workflows.support.predictors import CALIBRATED_ON, predictor_for

_STATED_TOKENS: dict[Test, int] = {"pp": 2048, "tg": 256}  # behind a speed that is only stated
_MOST_TPS = 1e6


def doctor(
    files: Path | str | Sequence[Path | str] = (),
    *,
    command: str | None = None,
    url: str | None = None,
    model: ModelLike | None = None,
    entry: str | None = None,
    test: bool = False,
    seen_pp: float | None = None,
    seen_tg: float | None = None,
    machine: Machine | None = None,
    engine: EngineLike = None,
    workload: WorkloadLike = None,
) -> Diagnosis:
    """Of launchers, logs or posts, as `files` or as the text `command`; or of a running server, at
    `url` or found on this machine. It only reads, unless `test` asks for one short request.
    """
    check_machine(machine)
    workload = as_workload(workload)
    source = read_source([Path(f) for f in one_or_many(files)], command, url, entry, test=test)
    source = _with_stated(source, {"pp": seen_pp, "tg": seen_tg}, workload)
    setup, doubts = setup_of(source, model, machine, engine)
    found = diagnosis_of(source, examine_setup(source, setup, predictor_for(setup), workload))
    if test and setup.machine.is_local and any(f.is_suspected for f in found.findings):
        doubts += busy_warnings(setup.machine)
    return replace(found, warnings=(*doubts, *found.warnings))


def diagnosis_of(source: DoctorInput, examined: Examined) -> Diagnosis:
    case, read, given, doubts = examined
    found, call = examine(case), read.call if read.tool == "server" else None
    model_words = own_model_words(case.layout.setup, given)
    current = prediction_of(case.as_run, case.task.request, case.predictor, model_words)
    best = found.best and plan_prediction(found.best, case.predictor, model_words)
    current, best = _with_program(current, call), best and _with_program(best, call)
    is_better = (
        found.gain >= WORTH_SAYING
        or not current.fits
        or any(finding.is_suspected and finding.code != "unexplained" for finding in found.findings)
    )
    chosen = best if best and is_better else current
    words, variables = in_own_container(chosen, call)
    warnings = [*doubts, *given.warnings, *beside_verdict(current.warnings)[0]]
    warnings += chosen.warnings if chosen is best else ()
    keys = [
        *filter(is_secret_flag, words),
        *(name for name, _ in variables if name == KEY_VARIABLE),
    ]
    warnings += [Warn.HOLDS_KEY(flag=key.partition("=")[0]) for key in keys]
    # The findings say these, with their evidence.
    said = (Warn.CONTAINER_LACKS_GPU.code, Warn.GPU_UNUSED.code) if case.why_no_gpu else ()
    return Diagnosis(
        found.verdict,
        found.speeds,
        found.gain,
        found.findings,
        words,
        variables,
        current,
        best if chosen is best else None,
        source.name,
        source.seen_in,
        tuple(dict.fromkeys(w for w in warnings if getattr(w, "code", "") not in said)),  # type: ignore[misc]
        tuple(_notes(source, call, chosen, is_better=chosen is best)),
    )


def _with_stated(
    source: DoctorInput, speeds: dict[Test, float | None], workload: Workload
) -> DoctorInput:
    stated = {test: tps for test, tps in speeds.items() if tps is not None}
    if not all(0 < tps < _MOST_TPS for tps in stated.values()):
        raise InputError("A speed that was seen is in tokens a second, above 0. Check it.")
    lengths = {"pp": workload.prompt_tokens, "tg": workload.output_tokens}
    depth = workload.depths[-1] if workload.depths else 0
    points = [
        Point(Probe(test, lengths[test] or _STATED_TOKENS[test], depth), tps)
        for test, tps in stated.items()
    ]
    others = [point for point in source.seen if point.probe.test not in stated]
    where = " and ".join(filter(None, ("what you stated", source.seen_in if others else "")))
    return replace(source, seen=(*others, *points), seen_in=where) if points else source


def _with_program(prediction: Prediction, call: Call | None) -> Prediction:
    """The user's own, by the path that they gave."""
    if call is None or not call.program or "\0" in call.program[0]:
        return prediction
    binding = binding_words(prediction.settings)
    start = next(i for i, word in enumerate(prediction.command) if word in ("-m", "-hf"))
    command = (*binding, *map(as_written, call.program), *prediction.command[start:])
    return replace(prediction, command=command)


def _notes(
    source: DoctorInput, call: Call | None, chosen: Prediction, *, is_better: bool
) -> list[str]:
    notes = []
    if not source.seen:
        how = "--test sends one short request" if source.facts else "Add its log, or --seen-tg"
        notes.append(f"No speed was seen, so a fault outside the flags would not show. {how}.")
    if source.server and is_better:
        notes.append("Stop the server before you start the better command.")
    paths = [
        *(call.program[:1] if call else ()),
        *(w for w in chosen.command if w.endswith((".gguf", ".jinja"))),
    ]
    if (
        call
        and call.folder
        and any(re.match(r"[\w.-]+[/\\]|[^/\\]+\.(gguf|jinja|exe)$", p) for p in paths)
    ):
        notes.append(f"Its relative paths start from {as_written(call.folder)}.")
    if (
        call
        and call.name
        and (call.container is None or not call.container.start)
        and call.shell is None
    ):
        inside = (
            "That command is the one inside the container, with the host's paths. "
            if call.container
            else ""
        )
        notes.append(
            f"{inside}`export` with --name {call.name} replaces this entry in a config file."
        )
    kept = (CALIBRATED_ON, CACHE_QUANTIZED_TO)  # a plan's other notes are not about the cure
    return [*notes, *(note for note in chosen.notes if note.startswith(kept))]
