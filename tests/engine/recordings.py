"""Real answers of the engines that CI cannot build, and programs that give them again.

`python tests/engine/recordings.py NAME FOLDER` records tests/data/engines/NAME.json from the
binaries in FOLDER. A replayed program answers only the very command that was recorded, so a
change in what llamaplan asks of an engine must be tried on the real one.
"""

import json
import os
import re
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

from llamaplan.cost import Setup, resolve
from llamaplan.dialects import parse_flags, portable, split_words
from llamaplan.domain import Probe
from llamaplan.engine import EngineRunner, dry_run, list_devices, probe_build, process
from llamaplan.machine import describe_machine
from llamaplan.model import layer_period, load_model, slice_model, synthetic_model, write_stand_in

FOLDER = Path(__file__).parents[1] / "data" / "engines"
MACHINE = describe_machine(cpu="Ryzen 5 5600", ram="64GB", gpus=["none"])
SHALLOW = [Probe("pp", 64), Probe("tg", 4), Probe("tg", 4, 128)]
DEEP = [Probe("pp", 64, 128), Probe("tg", 4, 128)]
MEASURED = {
    "-c 512 -ub 64 -t 1 -tb 2": SHALLOW,
    "-c 512 -b 128 -ub 32 -t 2 -fa on -ctk q8_0 -ctv q8_0 --no-mmap -nkvo --no-op-offload": SHALLOW,
    "-c 512 -ub 64 -t 1 -fa off -rtr -mqkv -no-fmoe -amb 512 -mla 1 --no-host": DEEP,
}
SIZED = [
    ("qwen3-30b-a3b:Q8_0", "-c 8192 -np 1 -fa on -ctk q8_0 -ctv q8_0"),
    ("gpt-oss-20b:MXFP4", "-c 16384 -np 1 -fa on"),
    ("glm-4.7-flash:Q8_0", "-c 8192 -np 1 -fa on"),
    ("glm-4.5-air:Q4_0", "-c 16384 -np 1 -fa on"),
]
_PLAYER = """
import json, os, sys
words = [os.path.basename(word) if word.endswith(".gguf") else word for word in sys.argv[1:]]
asked = [{program!r}, *("/dev/null" if word == os.devnull else word for word in words)]
with open({recording!r}, encoding="utf-8") as file:
    runs = [run for run in json.load(file) if run["command"] == asked]
if not runs:
    sys.exit(f"error: unknown argument: no such command was recorded: {{asked}}")
sys.stdout.reconfigure(encoding="utf-8")
print("\\n".join(runs[0]["stdout"]))
print("\\n".join(runs[0]["stderr"]), file=sys.stderr)
sys.exit(runs[0]["status"])
"""


def replayed_folder(name, folder):
    from fakes.programs import write_program  # not on the path when this runs as a script

    recording = FOLDER / f"{name}.json"
    folder.mkdir()
    for program in {run["command"][0] for run in json.loads(recording.read_text("utf-8"))}:
        write_program(folder, program, _PLAYER.format(program=program, recording=str(recording)))
    return folder


def layout_on(build, model, flags):
    settings = portable(parse_flags(split_words(flags), family=build.family).settings, build)[0]
    return resolve(Setup(model, MACHINE, build), settings)


def measured(build, flags, scratch, *, exists=True):
    model, path = synthetic_model(), scratch / ("tiny.gguf" if exists else "absent.gguf")
    if exists:
        write_stand_in(model, path, filled=True)
    layout = layout_on(build, model, flags)
    return EngineRunner({model: path}).measure(layout, MEASURED[flags], 2, 120)


def sized(build, spec, flags, scratch):
    """The layout, and the engine's own count of its memory."""
    model = load_model(spec)
    if model.architecture == "glm4moe":
        model = _cut_with_mtp_block(model)
    else:
        model = slice_model(model, range(max(4, layer_period(model))), vocab_size=512)
    layout = layout_on(build, model, f"{flags} -fit off")
    path = write_stand_in(model, scratch / f"{model.name}.gguf", filled=False)
    return layout, dry_run(build, path, layout.settings)


def _cut_with_mtp_block(model):
    """Three blocks and the unused MTP block, which a slice would leave out."""
    last = f"blk.{model.block_count - 1}."
    tensors = [t for t in model.tensors if (t.block or 0) < 3]
    tensors += [
        replace(t, name=t.name.replace(last, "blk.3.")) for t in model.tensors if last in t.name
    ]
    return replace(
        model,
        tensors=tuple(tensors),
        layers=model.layers[:3] + model.layers[-1:],
        metadata={**model.metadata, "block_count": 4},
    )


def record(name, folder, scratch):
    runs, result = {}, process.Child.result

    def noted(child, **options):
        done = result(child, **options)
        command = [
            Path(w).name if w.startswith((str(folder), str(scratch))) else w
            for w in child.process.args
        ]
        texts = [
            t.replace(f"{scratch}/", "").replace(f"{folder}/", "")
            for t in (done.stdout, done.stderr)
        ]
        if "--help" in command:  # its options are facts, but its words are upstream's
            texts = [
                " ".join(sorted(set(re.findall(r"(?<![\w-])--?[A-Za-z][\w-]*", t)))) for t in texts
            ]
        stdout, stderr = (_without_listings(text) for text in texts)
        runs[tuple(command)] = {
            "command": command,
            "status": done.returncode,
            "stdout": stdout,
            "stderr": stderr,
        }
        return done

    with mock.patch.object(process.Child, "result", noted):
        build = probe_build(folder)
        list_devices(build)
        for flags in MEASURED:
            assert measured(build, flags, scratch).ok, flags
        measured(build, next(iter(MEASURED)), scratch, exists=False)
        for spec, flags in SIZED:
            sized(build, spec, flags, scratch)
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{name}.json").write_text(json.dumps(list(runs.values()), indent=0) + "\n", "utf-8")


def _without_listings(text):
    """The lines on each tensor, key, token and layer are most of a log, and nothing reads them."""
    listing = r"blk\.\d|- kv +\d|layer +\d|Layer +\d|print_info: |print_meta: |load: |token"
    return [
        line
        for line in text.splitlines()
        if "--" in line or '"' in line or not re.search(listing, line)
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["LLAMAPLAN_HOME"] = home
        record(sys.argv[1], Path(sys.argv[2]).absolute(), Path(home))
