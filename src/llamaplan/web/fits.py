"""Which models and quants fit a machine and can be downloaded, for the lists to choose from."""

from bisect import bisect_left
from dataclasses import replace

from llamaplan.dialects import parse_flags
from llamaplan.domain import InputError, Machine
from llamaplan.model.catalogue.entries import CatalogueEntry, all_entries
from llamaplan.planning.levers.trials import keeping_mmap
from llamaplan.planning.planner import anything_fits
from llamaplan.recommending.files import smallest_file
from llamaplan.report.json.results import Json
from llamaplan.web.inputs import PageInputs, offered_entry
from llamaplan.web.question import OpenQuestion
from llamaplan.web.solving import setup_for
from llamaplan.workflows.support.plan_tasks import task_for


def fits(inputs: PageInputs, question: OpenQuestion) -> Json:
    machine = inputs.machines_up_to(question)[-1]
    return {
        "models": [_model(entry, machine) for entry in sorted(all_entries(), key=lambda e: e.name)],
        "quants": _quants(inputs, question) if question.model else [],
    }


def _model(entry: CatalogueEntry, machine: Machine) -> Json:
    smallest = smallest_file(entry)
    return {
        "name": entry.name,
        "has_download": smallest is not None,
        "may_fit": smallest and smallest.may_fit(machine),
    }


def _quants(inputs: PageInputs, question: OpenQuestion) -> list[Json]:
    """Smallest first. Only a few are tried, since what is larger than a misfit is one too."""
    name, workload = question.model, question.stated_workload()
    downloads = {} if name in inputs.files else offered_entry(name).downloads
    sizes = {quant: download.size_bytes for quant, download in downloads.items()}
    sizes = sizes or {model.quant: model.size_bytes for model in inputs.quants(name)}

    def is_too_large(quant: str) -> bool:
        model = inputs.model(name, quant)
        try:
            setup, predictor = setup_for(inputs, question, model)
        except InputError:  # it is the other engine's, and about as large there
            setup, predictor = setup_for(
                replace(inputs, chosen_build=None),
                question.model_copy(update={"engine": ""}),
                model,
            )
        task = task_for(setup, predictor, parse_flags([]), workload, "request")
        return not anything_fits(keeping_mmap(task) if setup.machine.disk else task)

    fitting = bisect_left(list(sizes), True, key=is_too_large)
    return [
        {"quant": quant, "size_bytes": size, "has_download": bool(downloads), "fits": n < fitting}
        for n, (quant, size) in enumerate(sizes.items())
    ]
