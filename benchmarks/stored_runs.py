"""How much longer `plan` takes with 200 stored runs than with none, in whole processes.

python benchmarks/stored_runs.py
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path
from statistics import median

from llamaplan import Workload, describe_machine, predict

MODEL, ROUNDS = "gpt-oss-120b:MXFP4", 15
PARTS = {"cpu": "7950X", "ram": "96GB DDR5-6000 2ch", "gpus": ["3090"]}
OPTIONS = ["--cpu", PARTS["cpu"], "--ram", PARTS["ram"], "--gpu", *PARTS["gpus"]]


def table():
    """200 settings, each about a fifth slower than predicted."""
    machine, noise = describe_machine(**PARTS), random.Random(0)
    request = Workload(prompt_tokens=2048, output_tokens=128, depths=(0,))
    lines = ["| n_cpu_moe | n_ubatch | threads | test | t/s |", "|---|---|---|---|---|"]
    grid = product(range(27, 37), (256, 512, 1024, 2048), (6, 8, 10, 12, 16))
    for blocks, ubatch, threads in grid:
        flags = f"-c 4096 -ngl 99 -ncmoe {blocks} -ub {ubatch} -t {threads}"
        speed = predict(MODEL, flags, machine=machine, workload=request).speed[0]
        for test, rate in (("pp2048", speed.pp), ("tg128", speed.tg)):
            tps = rate.tps * noise.gauss(0.8, 0.02)
            lines.append(f"| {blocks} | {ubatch} | {threads} | {test} | {tps:.2f} |")
    return "\n".join(lines)


def timed(home, *words):
    """Seconds, and what it printed."""
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "llamaplan", *words],
        env=os.environ | {"LLAMAPLAN_HOME": str(home)},
        capture_output=True,
        text=True,
        check=True,
    )
    return time.perf_counter() - started, done.stdout


def main():
    with tempfile.TemporaryDirectory() as scratch:
        empty, full, path = (Path(scratch) / name for name in ("empty", "full", "table.md"))
        os.environ["LLAMAPLAN_HOME"] = str(empty)
        # As after `pip install`, modules are compiled once and not at every start.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        path.write_text(table(), encoding="utf-8")
        plan = ("plan", MODEL, *OPTIONS)
        timed(empty, *plan)
        import_s, _ = timed(full, "import", path, "--model", MODEL, *OPTIONS, "--", "-ngl", "99")
        first_s, answer = timed(full, *plan)
        assert "Calibrated on 200 stored runs" in answer
        rounds = []
        for number in range(ROUNDS):
            order = (full, empty) if number % 2 else (empty, full)
            rounds.append({home: timed(home, *plan)[0] for home in order})
    ratios = [seconds[full] / seconds[empty] for seconds in rounds]
    print("| What | Measured |\n|---|---|")
    print(f"| `plan` with no stored runs | {median(r[empty] for r in rounds):.2f} s |")
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(f"| `plan` with 200 | {median(ratios):.2f}x as long ({spread} in single rounds) |")
    print(f"| Importing the 200, with their fit | {import_s:.1f} s |")
    print(f"| The first `plan` after that | {first_s:.2f} s |")


if __name__ == "__main__":
    main()
