"""Predict, plan, measure and tune llama.cpp for big mixture-of-experts models.

The names here are the public interface; the packages below are not. Each is imported when it
is first used, so that a command pays only for what it runs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from llamaplan.domain import (
        Build,
        Comparison,
        Diagnosis,
        DoesNotFitError,
        EngineError,
        InputError,
        LlamaplanError,
        Machine,
        Measurement,
        Model,
        Placement,
        Prediction,
        Recommendation,
        Settings,
        Sweep,
        Tuning,
        Workload,
    )
    from llamaplan.evolving import Gates, Proposing
    from llamaplan.machine import describe_machine, load_machine, save_machine
    from llamaplan.model import load_model
    from llamaplan.report.json.results import to_json
    from llamaplan.workflows.bench import bench
    from llamaplan.workflows.calibrate import calibrate
    from llamaplan.workflows.compare import compare
    from llamaplan.workflows.convert import convert
    from llamaplan.workflows.doctor import doctor
    from llamaplan.workflows.engines import install_engine, list_engines
    from llamaplan.workflows.evolve import evolve
    from llamaplan.workflows.export import export
    from llamaplan.workflows.history import (
        delete_measurements,
        export_measurements,
        list_measurements,
    )
    from llamaplan.workflows.import_results import import_results
    from llamaplan.workflows.models import add_model, models
    from llamaplan.workflows.plan import plan
    from llamaplan.workflows.predict import predict
    from llamaplan.workflows.recommend import recommend
    from llamaplan.workflows.rehearse import rehearse
    from llamaplan.workflows.render_report import render_report
    from llamaplan.workflows.results import load_result, save_result
    from llamaplan.workflows.serve import serve
    from llamaplan.workflows.support.experiment import Experiment
    from llamaplan.workflows.support.setups import this_machine
    from llamaplan.workflows.tune import SearchOptions, tune
    from llamaplan.workflows.validate import validate

__all__ = [
    "Build",
    "Comparison",
    "Diagnosis",
    "DoesNotFitError",
    "EngineError",
    "Experiment",
    "Gates",
    "InputError",
    "LlamaplanError",
    "Machine",
    "Measurement",
    "Model",
    "Placement",
    "Prediction",
    "Proposing",
    "Recommendation",
    "SearchOptions",
    "Settings",
    "Sweep",
    "Tuning",
    "Workload",
    "add_model",
    "bench",
    "calibrate",
    "compare",
    "convert",
    "delete_measurements",
    "describe_machine",
    "doctor",
    "evolve",
    "export",
    "export_measurements",
    "import_results",
    "install_engine",
    "list_engines",
    "list_measurements",
    "load_machine",
    "load_model",
    "load_result",
    "models",
    "plan",
    "predict",
    "recommend",
    "rehearse",
    "render_report",
    "save_machine",
    "save_result",
    "serve",
    "this_machine",
    "to_json",
    "tune",
    "validate",
]

# The nouns are in `domain`, and a verb is in the module of `workflows` that has its name.
_OTHER_HOMES = {
    "Gates": "evolving",
    "Proposing": "evolving",
    "describe_machine": "machine",
    "load_machine": "machine",
    "save_machine": "machine",
    "load_model": "model",
    "to_json": "report.json.results",
    "Experiment": "workflows.support.experiment",
    "delete_measurements": "workflows.history",
    "export_measurements": "workflows.history",
    "list_measurements": "workflows.history",
    "install_engine": "workflows.engines",
    "list_engines": "workflows.engines",
    "add_model": "workflows.models",
    "load_result": "workflows.results",
    "save_result": "workflows.results",
    "this_machine": "workflows.support.setups",
    "SearchOptions": "workflows.tune",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'llamaplan' has no attribute '{name}'")
    home = _OTHER_HOMES.get(name, "domain" if name[0].isupper() else f"workflows.{name}")
    return getattr(import_module(f"llamaplan.{home}"), name)


def __dir__() -> list[str]:
    return __all__
