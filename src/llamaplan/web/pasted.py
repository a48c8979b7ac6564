"""A pasted launcher or log, explained without opening anything that it names."""

from contextlib import suppress
from dataclasses import dataclass, replace

from llamaplan.basics.text import last_name
from llamaplan.calibration.local import Predictor
from llamaplan.cost import Setup
from llamaplan.dialects import shell_line
from llamaplan.dialects.drafting import drafting_of
from llamaplan.dialects.meanings import meaning_of_flag, meaning_of_variable
from llamaplan.dialects.passthrough import (
    hide_secret_variables,
    hide_secret_words,
    is_speed_variable,
)
from llamaplan.dialects.words import PASTED_FLAG, flag_groups
from llamaplan.domain import InputError, Model, Prediction, Warn, Workload
from llamaplan.launchers.calls import Call, as_written, is_for_windows
from llamaplan.launchers.command import Command, entry_names
from llamaplan.launchers.forms import calls_of
from llamaplan.model.catalogue.names import find_entry
from llamaplan.model.quants.names import quant_in_name
from llamaplan.report.json.results import Json
from llamaplan.web.inputs import PageInputs
from llamaplan.web.question import MAX_NAME_CHARACTERS, OpenQuestion
from llamaplan.workflows.predict import predict_given
from llamaplan.workflows.support.doctor_setup import logged_command
from llamaplan.workflows.support.doctor_sources import DoctorInput, read_source
from llamaplan.workflows.support.given_flags import GivenFlags, as_given, origin_on, read_command


@dataclass(frozen=True)
class Paste:
    source: DoctorInput
    command: Command

    @property
    def has_command(self) -> bool:
        """A log may have none."""
        return self.command.call is not None


def read_paste(question: OpenQuestion) -> Paste:
    source = read_source((), question.command, None, question.entry or None, test=False)
    source = replace(source, is_remote=True)  # so its files are not looked for here
    return Paste(source, logged_command(source, None))


def reading(inputs: PageInputs, question: OpenQuestion) -> Json:
    """What can be said of it without a model or a machine. Of several entries, the first."""
    entries = entry_names(calls_of(question.command, origin_on(None)))
    entry = question.entry if question.entry in entries else "".join(entries[:1])
    paste = read_paste(question.model_copy(update={"entry": entry}))
    call = paste.command.call
    return {
        "entries": entries if entries[1:] else [],
        "entry": entry if entries[1:] else "",
        "has_command": paste.has_command,
        "model": suggested_model(inputs, paste, None),
        "system": {"os": "windows", "shell": call.shell or ""}
        if call and is_for_windows(call)
        else None,
        "flags": _explained_flags(call) if call else [],
        "shareable": _without_secrets(call) if call else "",
    }


def _explained_flags(call: Call) -> list[Json]:
    rows = [
        {"flags": f"{name}={as_written(value)}", "meaning": meaning}
        for name, value in hide_secret_variables(tuple(call.environment.items()))
        if (meaning := meaning_of_variable(name))
    ]
    groups = flag_groups(hide_secret_words([*map(as_written, call.arguments)]), PASTED_FLAG.match)
    return rows + [{"flags": " ".join(own), "meaning": meaning_of_flag(own[0])} for own in groups]


def _without_secrets(call: Call) -> str:
    """The command alone, since the launcher around it may hold a key under any name."""
    words = (*call.wrapper, *(call.program or ("llama-server",)), *call.arguments)
    variables = [(k, as_written(v)) for k, v in call.environment.items() if is_speed_variable(k)]
    return shell_line(
        hide_secret_words([*map(as_written, words)]), hide_secret_variables(variables)
    )


def explained(
    setup: Setup, predictor: Predictor, question: OpenQuestion, workload: Workload
) -> Prediction:
    given = read_command(question.command, setup, question.entry or None)
    return predict_given(*without_companions(setup, given), workload, predictor)


def without_companions(setup: Setup, given: GivenFlags) -> tuple[Setup, GivenFlags]:
    """In place of `with_companions`, which reads the files of --mmproj and -md."""
    settings = given.flags.settings
    names = (settings.mmproj, settings.draft_model, drafting_of(settings, setup.traits).repo)
    unread = [Warn.FILE_NOT_OPENED(name=name) for name in names if name]
    return as_given(setup, replace(given, warnings=(*given.warnings, *unread)))


def suggested_model(inputs: PageInputs, paste: Paste, chosen: Model | None) -> Json | None:
    """The model that it names, if that is not the chosen one."""
    file_name = last_name((paste.command.flags.model or "")[-MAX_NAME_CHARACTERS:])
    given = {n: m for n, m in inputs.files.items() if m.path and m.path.name == file_name}
    if chosen in given.values():
        return None
    for name, model in given.items():
        return {"model": name, "quant": model.quant}
    if quant := quant_in_name(file_name):
        with suppress(InputError):
            name = find_entry(file_name.lower().rpartition(quant.lower())[0]).name
            model = inputs.model(name, quant)
            is_chosen = chosen and model.label == chosen.label
            return None if is_chosen else {"model": name, "quant": model.quant}
    return None
