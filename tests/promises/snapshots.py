"""Questions whose answers are kept, so that no change moves one unnoticed.

`python tests/promises/snapshots.py` writes the answers again: read the diff before you commit it.
"""

import json
import os
import tempfile
from functools import cache
from itertools import cycle, groupby
from pathlib import Path

import llamaplan
from llamaplan.model import catalogue_names

FOLDER = Path(__file__).parents[1] / "data" / "snapshots"
VERBS = ("plan", "predict", "convert")
DIALECTS = ("llama.cpp@9222", "llama.cpp", "ik_llama.cpp")
# One on each side of every dated change of llama.cpp.
DATED_BUILDS = (4008, 4700, 5192, 5500, 6111, 6400, 6700, 7000, 7423, 9518, 10300, 10884, 11829)
MACHINES = {
    "desktop": {"cpu": "Ryzen 9 7950X", "ram": "192GB DDR5-5600", "gpus": ["RTX 3090"]},
    "two cards": {"cpu": "EPYC 7532", "ram": "1024GB DDR4-3200 8ch", "gpus": ["2x RTX 3090"]},
    "no card": {"cpu": "2x Xeon Gold 6138", "ram": "768GB DDR4-2666 12ch", "gpus": ["none"]},
    "laptop": {"cpu": "i7-13700H", "ram": "32GB DDR5-4800", "gpus": ["RTX 4060 Laptop"]},
    "unlike cards": {"cpu": "EPYC 9554", "ram": "768GB", "gpus": ["RTX 5090", "Tesla P40"]},
    "mac": {"cpu": "M3 Ultra", "ram": "512GB"},
    "remote": {
        "cpu": "Ryzen 7 5700X",
        "ram": "128GB DDR4-3200",
        "gpus": ["RX 7900 XTX"],
        "rpc": ["10.0.0.2:50052 RTX 3090 10GbE"],
    },
}
COMMANDS = (
    "-c 32768",
    "-c 16384 -ngl 99 --n-cpu-moe 20 -fa on -ub 2048 -b 4096 --no-mmap --jinja",
    "-c 65536 -ngl 99 -ot exps=CPU -ctk q8_0 -ctv q8_0 -t 12 -tb 16 -cram 0 --mlock",
    "-c 8192 -ngl 20 -fa off -np 2 --no-op-offload --swa-full -kvu",
    "-c 32768 --fit -ctk q8_0 -ctv q4_0 -nkvo --spec-type mtp --poll 0",
    "-c 32768 -ngl 99 -cmoe -mla 1 -amb 512 -rtr -no-fmoe -ger -cuda offload-batch-size=8",
)


@cache
def machine(name):
    return llamaplan.describe_machine(**MACHINES[name])


def questions(verb):
    """Each model, with dialects, machines and commands taken in turn."""
    names, machines = catalogue_names(), list(MACHINES)
    pairs = list(zip(names, cycle(DIALECTS)))
    if verb == "predict":
        models = ("qwen3-30b-a3b:IQ4_XS", "glm-4.5-air:Q4_K_M")
        pairs += [(model, f"llama.cpp@{number}") for number in DATED_BUILDS for model in models]
    for index, (model, engine) in enumerate(pairs):
        question = {"model": model, "engine": engine, "machine": machines[index % len(machines)]}
        if verb != "plan":
            question["command"] = COMMANDS[(index + index // len(COMMANDS)) % len(COMMANDS)]
        if verb == "convert":
            question["to"] = DIALECTS[(index + 1 + index // 3 % 2) % len(DIALECTS)]
        yield question


def answer(verb, question):
    model, engine, on = question["model"], question["engine"], machine(question["machine"])
    try:
        if verb == "plan":
            result = llamaplan.plan(model, machine=on, engine=engine)
        elif verb == "predict":
            result = llamaplan.predict(model, question["command"], machine=on, engine=engine)
        else:
            result = llamaplan.convert(
                model, question["command"], source=engine, to=question["to"], machine=on
            )
    except llamaplan.LlamaplanError as error:
        return {"error": {"kind": error.kind, "message": str(error)}}
    found = json.loads(json.dumps(llamaplan.to_json(result)), parse_float=_six_digits)
    del found["command_line"]  # it only repeats the command
    alike = groupby(found["blocks"], lambda block: [block["device"], *block["expert_devices"]])
    return found | {"blocks": [[len(list(blocks)), *devices] for devices, blocks in alike]}


def _six_digits(text):
    return float(f"{float(text):.6g}")


def kept(verb):
    lines = (FOLDER / f"{verb}.jsonl").read_text("utf-8").splitlines()
    return [json.loads(line) for line in lines]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["LLAMAPLAN_HOME"] = home
        FOLDER.mkdir(exist_ok=True)
        for verb in VERBS:
            rows = [{"question": q, "answer": answer(verb, q)} for q in questions(verb)]
            text = "".join(json.dumps(row) + "\n" for row in rows)
            (FOLDER / f"{verb}.jsonl").write_text(text, "utf-8")
