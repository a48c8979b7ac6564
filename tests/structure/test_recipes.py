"""The architecture page's three recipes, carried out on a copy of the source."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from structure.sources import PACKAGE, ROOT

import llamaplan
from llamaplan.store import digest

PAGE = (ROOT / "docs" / "architecture.md").read_text("utf-8")
SETUP = """
import dataclasses, json
import llamaplan
machine = llamaplan.describe_machine(cpu="7950X", ram="96GB", gpus="RTX 3090")
model = llamaplan.load_model("qwen3-30b-a3b:Q4_K_M")
"""


@pytest.fixture
def followed(tmp_path):
    """Applies the diff under a heading, runs code on the result, and gives what that prints."""

    def follow(heading, code):
        copy = tmp_path / "llamaplan"
        shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))
        diff = re.search(rf"### {heading}\n.*?```diff\n(.*?)```", PAGE, re.DOTALL)[1]
        edits = re.findall(r"^@@ (\S+)\n((?:[ +-].*\n)+)", diff, re.MULTILINE)
        for file, hunk in edits:
            lines = hunk.splitlines(keepends=True)
            old, new = ("".join(x[1:] for x in lines if x[0] != sign) for sign in "+-")
            text = (copy / file).read_text("utf-8")
            assert text.count(old) == 1, (file, old)
            (copy / file).write_text(text.replace(old, new), "utf-8")
        done = subprocess.run(
            [sys.executable, "-c", SETUP + code],
            env=os.environ | {"PYTHONPATH": str(tmp_path)},
            capture_output=True,
            text=True,
            check=False,
        )
        assert not done.returncode, done.stderr
        return [file for file, _ in edits], json.loads(done.stdout)

    return follow


def test_a_searched_flag_takes_its_field_and_its_row(followed):
    code = """
from llamaplan.calibration.curves import curve_key
from llamaplan.calibration.local import Predictor
from llamaplan.cost import Setup, resolve
from llamaplan.dialects import bench_flags, parse_flags
from llamaplan.dialects.echo import misread_setting
from llamaplan.domain import Build, Probe, Settings
from llamaplan.importing import read_results
from llamaplan.planning import Space
from llamaplan.store import digest
from llamaplan.workflows.support.plan_tasks import task_for

setup, usual, own = Setup(model, machine, Build()), Settings(), Settings(poll=0)
space = Space(task_for(setup, Predictor(), parse_flags([]), None, "request"), searching=True)
converted = llamaplan.convert(model, "--poll 0 -c 4096", to="ik", machine=machine)
table = "| poll | test | t/s |\\n|---|---|---|\\n| 100 | tg128 | 9.50 |"
print(json.dumps({
    "parsed": parse_flags(["--poll", "0"]).settings == own,
    "server": "--poll 0" in " ".join(llamaplan.plan(model, "--poll 0", machine=machine).command),
    "bench": bench_flags(own, Build())[-2:],
    "lost": converted.warnings[0],
    "echo": misread_setting({"poll": 50}, own),
    "imported": read_results(table).series[0].settings.poll,
    "keys": len({curve_key(resolve(setup, s), Probe("tg", 8)) for s in (usual, own)}),
    "searched": space.settings(space.changed(space.usual, poll=100)).poll,
    "digests": [digest(usual), digest(own)],
}))"""
    files, found = followed("A flag", code)
    assert len(set(files)) <= 3
    usual, own = found.pop("digests")
    assert digest(llamaplan.Settings()) == usual != own  # so stored searches still resume
    assert found == {
        "parsed": True,
        "server": True,
        "bench": ["--poll", "0"],
        "lost": "ik_llama.cpp has no equivalent of: --poll.",
        "echo": "llama-bench ran with poll = 50, not 0",
        "imported": 100,
        "keys": 2,
        "searched": 100,
    }


def test_an_upstream_change_takes_one_row_and_its_use(followed):
    code = """
machine = llamaplan.describe_machine(gpus="2x RTX 3090")
asked = dict(model=model, flags="-c 131072 -ngl 99", machine=machine)
engines = ("llama.cpp@10884", "llama.cpp")
print(json.dumps([llamaplan.predict(**asked, engine=e).memory[0].compute_mib for e in engines]))"""
    files, (old, new) = followed("An upstream change", code)
    assert files == ["dialects/history.toml", "cost/memory/compute.py"]
    assert new < old / 2


def test_a_cache_kind_takes_one_class(followed):
    code = """
keys = type(model.layers[0])("keys", heads=8, kv_heads=1, key_length=128)
layers = tuple(dataclasses.replace(layer, beside=(keys,)) for layer in model.layers)
indexed = dataclasses.replace(model, layers=layers)
both = [llamaplan.predict(m, "-c 32768 -ngl 99", machine=machine) for m in (model, indexed)]
print(json.dumps([[p.memory[0].context_mib, p.speed[-1].tg.tps] for p in both]))"""
    files, ((plain_mib, plain_tps), (indexed_mib, indexed_tps)) = followed("A kind of cache", code)
    assert files == ["cost/caches.py"]
    assert indexed_mib - plain_mib == 48 * 32768 * 128 * 2 / 2**20
    assert indexed_tps < plain_tps
