"""What a program can rely on, in the form that tests/data/released keeps for each release.

`python tests/promises/surface.py ENGINE_FOLDER FILE` writes it, when a release is made.
"""

import contextlib
import dataclasses
import inspect
import io
import json
import os
import pkgutil
import runpy
import sys
import tempfile
import typing
from pathlib import Path

TESTS = Path(__file__).parents[1]
# Imports from below the root that a release's docs have shown.
DOCUMENTED = (
    "llamaplan.workflows.evolve:evolve",
    "llamaplan.importing:read_results",
    "llamaplan.model:layer_period",
    "llamaplan.model:load_model",
    "llamaplan.model:slice_model",
    "llamaplan.model:write_stand_in",
)
DESKTOP = ("--cpu", "Ryzen 9 7950X", "--ram", "96GB DDR5-6000", "--gpu", "RTX 3090")
RETURNS = "()"


def reached(route):
    """`llamaplan:plan () memory` is the type in the field `memory` of what `plan` returns."""
    start, *steps = route.split()
    found = pkgutil.resolve_name(start)
    for step in steps:
        found = _next_steps(found)[step]
    return found


def _next_steps(thing):
    hints = typing.get_type_hints(thing)
    named = {RETURNS if name == "return" else name: hint for name, hint in hints.items()}
    if not inspect.isclass(thing):
        named = {RETURNS: named.get(RETURNS)}
    return {name: found for name, hint in named.items() if (found := _record_in(hint))}


def _record_in(hint):
    if dataclasses.is_dataclass(hint):
        return hint
    return next(filter(None, map(_record_in, typing.get_args(hint))), None)


def described(thing):
    is_class = inspect.isclass(thing)
    own_bases = [b for b in getattr(thing, "__mro__", ()) if b.__module__.startswith("llamaplan")]
    members = {name for base in own_bases for name in vars(base) if not name.startswith("_")}
    if dataclasses.is_dataclass(thing):
        members |= {field.name for field in dataclasses.fields(thing)}
    elif is_class:
        return {"members": sorted(members | {base.__name__ for base in own_bases})}
    parameters = [
        [p.name, p.kind.name, "required" if p.default is p.empty else _plain(p.default)]
        for p in inspect.signature(thing).parameters.values()
    ]
    return {"members": sorted(members), "parameters": parameters}


def _plain(default):
    return repr(default) if isinstance(default, str | int | float | tuple | None) else "optional"


def library():
    import llamaplan

    routes = [*(f"llamaplan:{name}" for name in llamaplan.__all__), *DOCUMENTED]
    seen = set(map(reached, routes))
    for route in routes:  # which grows
        for step, found in _next_steps(reached(route)).items():
            if found not in seen:
                seen.add(found)
                routes.append(f"{route} {step}")
    return {route: described(reached(route)) for route in routes}


def commands():
    """Each command's options, with their choices."""
    listed = runpy.run_path(str(TESTS / "docs" / "command_reference.py"))["commands"]()
    return {
        name: sorted(
            f"{spelling} {choice}".strip()
            for argument in app.assemble_argument_collection()
            if argument.parameter.parse is not False
            for spelling in argument.parameter.name
            for choice in ("", *(argument.get_choices() or ()))
            if spelling != "*"
        )
        for name, app in listed
        if app.default_command
    }


def key_paths(value, path=""):
    if isinstance(value, dict) and not path.endswith("peak_mib"):  # whose keys are devices
        inner = (key_paths(item, f"{path}.{key}") for key, item in value.items())
    else:
        inner = (key_paths(item, path) for item in value) if isinstance(value, list) else ()
    return set().union({path} - {""}, *inner)


def printed(*words):
    from llamaplan.cli.app import run

    with contextlib.redirect_stdout(io.StringIO()) as output:
        run([*map(str, words), "--json"])
    return json.loads(output.getvalue())


def described_answers():
    """Of the commands that need no engine, in a home that starts empty."""
    model, table = "qwen3-coder-30b-a3b:Q4_K_M", TESTS / "data" / "pastes" / "epyc-quants.txt"
    server = ("--cpu", "EPYC 9554", "--ram", "384GB DDR5-4800 12ch", "--gpu", "none")
    remote = ("--rpc", "10.0.0.2:50052 RTX 3090 10GbE")
    answers = {
        "plan": printed("plan", "glm-4.5-air:Q8_0", *DESKTOP, *remote),
        "predict": printed("predict", model, *DESKTOP),
        "convert": printed("convert", model, *DESKTOP, "--command", "-ngl 9", "--to", "ik"),
        "compare": printed("compare", model, *DESKTOP, "--try", "ram=DDR5-4800"),
        "machine": printed("machine", *DESKTOP),
        "import": printed("import", table, "--model", "qwen3-coder-30b-a3b", *server),
        "history": printed("history"),
        "history export": printed("history", "export"),
        "report": printed("report"),
        "export": printed("export"),
        "an error": printed("plan", "no-such-model"),
    }
    Path("mine.jsonl").write_text(answers["history export"]["text"], "utf-8")
    first = answers["history"]["measurements"][0]["id"]
    return answers | {
        "validate": printed("validate", "mine.jsonl"),
        "history show": printed("history", "show", first),
        "history delete": printed("history", "delete", first),
    }


def measured_answers(engine_folder):
    """Of the commands that run the engine, and of the page's routes afterwards."""
    import httpx
    from web.browsing import serving

    from llamaplan import model, web

    path = model.write_stand_in(model.synthetic_model(), Path("tiny.gguf"), filled=True)
    tiny = (path, "--engine", engine_folder, "--prompt", "32", "--output", "8", "--depth", "0")
    answers = {
        "bench": printed("bench", *tiny),
        "tune": printed("tune", *tiny, "--ctx", "256", "--runs", "2", "--budget", "40s"),
        "serve": printed("serve", *tiny, "--dry-run"),
    }
    question = {"model": "gpt-oss-20b", "gpu": "RTX 3060", "ram": "32GB"}
    with (
        serving(web.read_inputs([], [], "llama.cpp")) as address,
        httpx.Client(base_url=address, timeout=60, trust_env=False) as client,
    ):
        routes = ("choices", "quants?model=gpt-oss-20b", "parts?kind=gpu&query=3090", "tunings")
        answers |= {f"GET /api/{route}": client.get(f"api/{route}").json() for route in routes}
        fields = ("quant", "machine", "cpu", "change", "engine", "ctx", "prompt", "output", "depth")
        question |= dict.fromkeys((*fields, "command"), "") | {"workload": "chat", "goal": "tg"}
        answers["POST /api/answer"] = client.post("api/answer", json=question).json()
    return answers


def slow_answers():
    """Of the commands that take minutes, from made-up results."""
    import llamaplan
    from llamaplan.calibration.results import Calibration, CalibrationReading
    from llamaplan.domain import Gain, Point, Probe
    from llamaplan.evolving import Attempt, Change, Evolution, Gates
    from llamaplan.report.json.evolution import evolution_json
    from llamaplan.report.json.others import calibration_json

    plan = llamaplan.plan("gpt-oss-20b", machine=llamaplan.describe_machine(gpus=["RTX 3090"]))
    reading = CalibrationReading("", Point(Probe("tg", 8), 1.0), 1.0, 1.0)
    calibration = Calibration(plan.machine, plan.build, (reading,), 1.0, ())
    kept = Attempt(Change(), "kept", "", (("batched", 0.0),), Gain(1.0, 1.0, 1.0))
    evolution = Evolution(
        Path(), "", plan.model, False, plan.request, (), Gates(), (kept,), (), 1.0, Path()
    )
    calibrated = {"schema": 1} | calibration_json(calibration)
    return json.loads(json.dumps({"calibrate": calibrated, "evolve": evolution_json(evolution)}))


def keys_of(answers):
    return {name: sorted(key_paths(answer)) for name, answer in answers.items()}


if __name__ == "__main__":
    sys.path.insert(0, str(TESTS))
    engine, target = (Path(word).absolute() for word in sys.argv[1:])
    with tempfile.TemporaryDirectory() as home, contextlib.chdir(home):
        os.environ["LLAMAPLAN_HOME"] = home
        surface = {
            "library": library(),
            "commands": commands(),
            "described": keys_of(described_answers() | slow_answers()),
            "measured": keys_of(measured_answers(engine)),
        }
    sections = (
        f"{json.dumps(title)}: {{\n"
        + ",\n".join(f" {json.dumps(name)}: {json.dumps(row)}" for name, row in rows.items())
        + "\n}"
        for title, rows in surface.items()
    )
    target.write_text("{" + ",\n".join(sections) + "}\n", "utf-8")
