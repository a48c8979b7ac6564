"""The predicted turn of a plan, against that of llama.cpp's own --fit at the same context.

python benchmarks/against_fit.py
"""

import os
import tempfile

import llamaplan

HOST = {"cpu": "Ryzen 7 7700X", "ram": "96GB DDR5-6000"}
CARDS = ("RTX 4060 8GB", "RTX 3060 12GB", "RTX 5060 Ti 16GB", "RTX 3090 24GB")
MODELS = ("qwen3.6-35b-a3b:UD-Q4_K_M", "gpt-oss-120b:MXFP4", "glm-4.5-air:Q4_K_M")
WORKLOAD = llamaplan.Workload("agent", 65536)


def rows():
    yield "| Card | Model | Turn, `--fit` | Turn, plan | Gain | Opening, `--fit` | Opening, plan |"
    yield "|---|---|---|---|---|---|---|"
    for card in CARDS:
        asked = {"machine": llamaplan.describe_machine(**HOST, gpus=card), "workload": WORKLOAD}
        for model in MODELS:
            fitted, planned = llamaplan.predict(model, **asked), llamaplan.plan(model, **asked)
            yield (
                f"| {card} | {model} | {fitted.turn_s:.1f} s | {planned.turn_s:.1f} s "
                f"| {fitted.turn_s / planned.turn_s:.2f}x "
                f"| {fitted.opening_s:.0f} s | {planned.opening_s:.0f} s |"
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["LLAMAPLAN_HOME"] = home
        print(*rows(), sep="\n")
