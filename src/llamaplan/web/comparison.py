"""Setups side by side, on the same work."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from llamaplan.basics.sizes import short_tokens
from llamaplan.basics.text import counted
from llamaplan.dialects import flag_groups, server_flags
from llamaplan.dialects.passthrough import without_private_parts
from llamaplan.domain import InputError, Prediction, Request
from llamaplan.machine.identity import summary_with_links
from llamaplan.report.documents.sections import GOALS
from llamaplan.report.json.results import Json
from llamaplan.web.inputs import PageInputs
from llamaplan.web.question import Question
from llamaplan.web.solving import Solved, solved
from llamaplan.workflows.support.predictions import prediction_of

_CLEAR_LEAD = 1.03


def comparison(inputs: PageInputs, questions: Sequence[Question]) -> Json:
    """What a question states of its work stays. What all leave open is made the same."""
    results = _in_one_context(inputs, questions)
    fitting = {n: one for n, one in enumerate(results) if isinstance(one, Solved) and one.fits}
    stated = {
        replace(questions[n].stated_workload(), context=None, speculate="off") for n in fitting
    }
    requests = [one.prediction.request for one in fitting.values() if one.prediction]
    shared = min(requests, key=lambda request: request.cells) if len(stated) == 1 else None
    timed = {n: _timed(one, shared) for n, one in fitting.items()}
    shows_flags = any(one.is_command for one in fitting.values())
    return {
        "work": shared and asdict(shared),
        "winner": _winner(timed) if shared else None,
        "columns": [
            _column(question, result, timed.get(n), shows_flags=shows_flags)
            for n, (question, result) in enumerate(zip(questions, results, strict=True))
        ],
    }


def _in_one_context(inputs: PageInputs, questions: Sequence[Question]) -> list[Solved | InputError]:
    """A plan that states no context takes that of the command beside it."""

    def attempt(question: Question) -> Solved | InputError:
        try:
            return solved(inputs, question)
        except InputError as error:
            return error

    pasted = (attempt(question) for question in questions if question.command)
    commands = (one for one in pasted if isinstance(one, Solved) and one.is_command and one.fits)
    layout = next((one.layout for one in commands), None)

    def in_context(question: Question) -> Question:
        if layout is None or question.ctx or question.command or question.goal == "context":
            return question
        return question.model_copy(update={"ctx": str(layout.slot_context)})

    return [attempt(in_context(question)) for question in questions]


def _timed(result: Solved, shared: Request | None) -> Prediction:
    own = result.prediction
    assert own is not None and result.layout is not None
    request = shared and replace(shared, context=own.request.context)
    if request is None or request == own.request:
        return own
    return prediction_of(result.layout, request, result.predictor)


def _winner(timed: dict[int, Prediction]) -> int | None:
    first, *others = sorted(timed, key=lambda index: timed[index].turn_s)
    return first if others and timed[others[0]].turn_s > timed[first].turn_s * _CLEAR_LEAD else None


def _column(
    question: Question, result: Solved | InputError, timed: Prediction | None, *, shows_flags: bool
) -> Json:
    if isinstance(result, InputError):
        return {"fits": False, "error": str(result), "facts": {}}
    facts = {
        "Model": [result.setup.model.label],
        "Machine": summary_with_links(result.setup.machine).split(", "),
        "Engine": [result.setup.build.label],
    }
    if not result.is_command:
        facts |= {"Goal": [GOALS[question.goal]], "Drafts": [f"drafts {question.speculate}"]}
    if timed is None:
        return {"fits": False, "error": None, "facts": facts}
    request, speed = timed.request, timed.speed[-1]
    facts["Context"] = [f"{short_tokens(request.context // request.users)} context"]
    facts["Work"] = [
        counted(request.users, "user"),
        f"{request.prompt_tokens:,} in",
        f"{request.output_tokens:,} out",
        f"{short_tokens(request.depth)} deep",
    ]
    if shows_flags:
        flags = server_flags(without_private_parts(timed.settings), timed.build)
        facts["Flags"] = [" ".join(group) for group in flag_groups(flags)]
    rates = {"pp": asdict(speed.pp), "tg": asdict(speed.tg)}
    return {"fits": True, "error": None, "facts": facts, "turn_s": timed.turn_s, **rates}
