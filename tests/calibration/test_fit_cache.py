"""The fit is made once, whatever process asks for it."""

import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from layouts import machine_with

from llamaplan import delete_measurements, import_results, predict
from llamaplan.calibration.local import calibrated
from llamaplan.cost import shipped
from llamaplan.workflows.support import fit_cache, predictors

MODEL, MACHINE = "gpt-oss-20b:MXFP4", machine_with()


def predicted(flags="-c 4096 -t 8", machine=MACHINE):
    """As a new process would."""
    predictors._cached.cache_clear()
    return predict(MODEL, flags, machine=machine)


def import_run(threads, factor):
    flags = f"-c 4096 -t {threads}"
    tps = factor * predicted(flags).speed[0].tg.tps
    text = f"| test | t/s |\n|---|---|\n| tg128 | {tps:.2f} |"
    return import_results(text, model=MODEL, machine=MACHINE, flags=flags).added[0].id


@pytest.fixture
def fits(monkeypatch):
    """The number of runs in each fit that is made after one far and one good run are imported."""
    import_run(4, 0.1)
    import_run(16, 0.8)
    made = []

    def counted(runs, **options):
        made.append(len(runs))
        return calibrated(runs, **options)

    monkeypatch.setattr(predictors, "calibrated", counted)
    return made


def test_the_cache_answers_as_the_fit_does(fits, home):
    asked = ("-c 4096 -t 4", "-c 4096 -t 8", "-c 4096 -t 16")
    cached = list(map(predicted, asked))
    predicted(machine=replace(MACHINE, name="rig", notes=("A note.",), shell="cmd"))
    assert fits == []
    for flags, answer in zip(asked, cached, strict=True):
        shutil.rmtree(home / "cache" / "fits")
        assert predicted(flags) == answer
    assert fits == [2, 2, 2]


def test_a_plan_on_a_cached_fit_loads_neither_the_solver_nor_the_decoder(fits):
    code = (
        "import sys; from llamaplan import describe_machine, plan;"
        "pc = describe_machine(cpu='Ryzen 9 7950X', ram='192GB DDR5-5600', gpus=['none']);"
        f"print(plan({MODEL!r}, machine=pc).speed[0].tg.evidence,"
        " *{'scipy', 'pydantic'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["calibrated"]


def test_what_the_fit_depends_on_makes_it_again(fits, monkeypatch):
    delete_measurements([import_run(12, 1.0)])
    predicted()
    assert fits == [3, 2]
    predicted(machine=replace(MACHINE, cpu=replace(MACHINE.cpu, clock_ghz=3.0)))
    monkeypatch.setattr(fit_cache, "_release_stamp", lambda: "another")
    predicted()
    monkeypatch.setattr(fit_cache, "shipped", lambda: replace(shipped(), spread={}))
    predicted()
    assert len(fits) == 5


@pytest.mark.parametrize("damage", ["cut off", "a digit", "unwritable"])
def test_a_damaged_cache_costs_only_time(fits, home, damage):
    answer = predicted()
    (path,) = (home / "cache" / "fits").iterdir()
    whole = path.read_bytes()
    if damage == "unwritable":
        shutil.rmtree(path.parent)
        path.parent.touch()
    else:
        path.write_bytes(whole[:200] if damage == "cut off" else whole.replace(b":0.", b":1."))
    assert [predicted(), predicted()] == [answer, answer]
    assert len(fits) == (2 if damage == "unwritable" else 1)
