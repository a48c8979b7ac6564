"""The time from a change on the page to its answer: python benchmarks/ui_latency.py

It starts `llamaplan ui` with an empty store and makes one change after another. No question is
asked twice, so a new model or quant pays for being built. The browser's drawing is not counted.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from statistics import median

import httpx

TARGET_MS = 300
START = {
    "model": "qwen3-30b-a3b",
    "quant": "Q4_K_M",
    "cpu": "Threadripper PRO 5975WX",
    "ram": "256GB DDR4-3200 8ch",
    "gpu": "RTX 3090",
}
# Each is made on top of those before it.
CHANGES = (
    {"ctx": "16k"},
    {"workload": "chat"},
    {"model": "gpt-oss-120b", "quant": "MXFP4"},
    {"gpu": "RTX 4090"},
    {"model": "qwen3-coder-480b-a35b", "quant": "IQ4_XS"},
    {"ctx": "32k"},
    {"gpu": "RTX 3090"},
    {"change": "ram=410GB/s"},
    {"change": "gpu+=RTX 3090"},
    {"quant": "UD-Q4_K_XL"},
    {"goal": "tg"},
    {"engine": "ik_llama.cpp"},
    {"quant": "Q8_0"},
    {"quant": "Q3_K_M", "command": "llama-server -ngl 99 --cpu-moe -ub 2048"},
)


def answer_ms(client: httpx.Client, question: dict[str, str]) -> tuple[float, bool]:
    """With whether it fits."""
    started = time.perf_counter()
    answer = client.post("api/answer", json=question).raise_for_status().json()
    return 1000 * (time.perf_counter() - started), answer["fits"]


def report(client: httpx.Client) -> None:
    question, times_ms = dict(START), []
    print(f"{answer_ms(client, question)[0]:6.0f} ms  the first answer, which is no change")
    for change in CHANGES:
        question |= change
        elapsed_ms, fits = answer_ms(client, question)
        times_ms.append(elapsed_ms)
        words = " ".join(f"{field}={value}" for field, value in change.items())
        print(f"{elapsed_ms:6.0f} ms  {words}{'' if fits else ' (does not fit)'}")
    within = sum(elapsed_ms < TARGET_MS for elapsed_ms in times_ms)
    print(
        f"Median {median(times_ms):.0f} ms, slowest {max(times_ms):.0f} ms; "
        f"{within} of {len(times_ms)} changes are under {TARGET_MS} ms."
    )
    machine = {name: START[name] for name in ("cpu", "ram", "gpu")}
    for change in ({}, {"gpu": "RTX 4090"}, {"task": "coding"}):
        machine |= change
        started = time.perf_counter()
        client.post("api/recommend", json=machine).raise_for_status()
        print(f"{1000 * (time.perf_counter() - started):6.0f} ms  the short list {change or ''}")


def main() -> None:
    command = [sys.executable, "-m", "llamaplan", "ui", "--port", "0", "--no-browser"]
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {"LLAMAPLAN_HOME": home}
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as ui:
            try:
                address = re.search(r"http://\S+", ui.stdout.readline() if ui.stdout else "")
                if address is None:
                    sys.exit("`llamaplan ui` did not start. Its message is above.")
                with httpx.Client(base_url=address[0], timeout=60, trust_env=False) as client:
                    report(client)
            finally:
                ui.terminate()


if __name__ == "__main__":
    main()
