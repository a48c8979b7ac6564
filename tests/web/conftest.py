import os
import sys

import httpx
import pytest
from model_files import gguf, model_values
from playwright.sync_api import expect
from web.browsing import CHROMIUM, PATIENCE_MS, chromium, serving

from llamaplan.domain import Gain, Measurement, Point, Probe, Run, Tuning, Workload
from llamaplan.domain.results import Trial, VerdictRow
from llamaplan.machine import load_machine
from llamaplan.model import load_model
from llamaplan.store import Store
from llamaplan.web import read_inputs
from llamaplan.workflows.plan import plan


@pytest.fixture(scope="session")
def given(tmp_path_factory):
    """A model and a machine whose names are markup."""
    folder = tmp_path_factory.mktemp("given")
    name = "<img src=x onerror=alert(1)>"
    (folder / "tiny.gguf").write_bytes(gguf(model_values() | {"general.name": name}))
    (folder / "rig.toml").write_text(
        'name = "<b>rig"\ncpu = "Ryzen 9 7950X"\nram = "64GB DDR5-6000"\ngpu = "RTX 3060"\n'
    )
    return folder


@pytest.fixture(scope="session")
def address(given):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LLAMAPLAN_HOME", str(given / "home"))
        models = ["qwen3-30b-a3b:Q4_K_M", str(given / "tiny.gguf")]
        inputs = read_inputs(models, [str(given / "rig.toml")], "llama.cpp")
    with serving(inputs) as address:
        yield address


@pytest.fixture
def api(address):
    with httpx.Client(base_url=f"{address}api/", timeout=60, trust_env=False) as client:
        yield client


@pytest.fixture
def tuned(given, request):
    """A stored tuning of the given machine, with one stored run that is a tenth slower."""
    model, machine = load_model("qwen3-30b-a3b:Q4_K_M"), load_machine(given / "rig.toml")
    winner = plan(model, machine=machine, engine="llama.cpp", workload=Workload(depths=(4096,)))
    probe = Probe("tg", 64, 4096)
    point = Point(probe, 0.9 * winner.speed[-1].tg.tps)
    run = Run("ok", (point,))
    Store().add_measurement(
        Measurement(winner.model, machine, winner.build, winner.settings, run, "tune"), model
    )
    gain = Gain(1, 1, 1) if getattr(request, "param", "") == "kept" else Gain(1.5, 1.4, 1.6)
    tuning = Tuning(
        winner=winner,
        goal="request",
        gain=gain,
        verified=True,
        verdict="The winner is <i>faster</i>.",
        baseline_name="--fit",
        baseline_command=("llama-server", "-m", "my model.gguf"),
        rows=(VerdictRow(probe, Point(probe, point.tps / gain.ratio), point, gain),),
        trials=(Trial("-ub 4096", "out_of_memory", None, None, 2.0),),
        confirmation_runs=4,
        rounds=2,
        seconds=90.0,
        seed=1,
    )
    return Store().add_result(tuning)


@pytest.fixture(scope="module")  # Playwright holds the thread's event loop while it lives
def browser():
    if sys.platform == "win32":
        pytest.skip("the page is tested in Linux's Chromium")
    if CHROMIUM is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("No chromium is on PATH.")
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, address):
    """It fails the test on a script's error, a breach of the policy or a request elsewhere."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
    page.on("request", lambda sent: sent.url.startswith(address) or faults.append(sent.url))
    yield page
    context.close()
    assert faults == []
