"""Coverage-guided fuzzing of the three readers. Only InputError may come out of them.

pip install atheris; python tests/fuzz.py gguf|flags|import [-max_total_time=600]
"""

import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["llamaplan"]):
    from llamaplan.basics.text import decode
    from llamaplan.domain import InputError
    from llamaplan.importing import read_results
    from llamaplan.machine import describe_machine
    from llamaplan.model import load_model, synthetic_model, write_stand_in
    from llamaplan.workflows.predict import predict

PASTES = Path(__file__).parent / "data" / "pastes"
MACHINE = describe_machine(gpus=["2x RTX 3090"])
MODEL = synthetic_model()


def read_gguf(data, folder):
    (folder / "a.gguf").write_bytes(data)
    predict(load_model(folder / "a.gguf"), machine=MACHINE, engine="llama.cpp")


def read_flags(data, folder):
    predict(MODEL, command=decode(data), machine=MACHINE)


def read_import(data, folder):
    read_results(decode(data))


def main():
    reader = {"gguf": read_gguf, "flags": read_flags, "import": read_import}[sys.argv[1]]
    folder = Path(tempfile.mkdtemp())
    os.environ["LLAMAPLAN_HOME"] = str(folder / "home")
    os.chdir(folder)
    seeds = folder / "seeds"
    seeds.mkdir()
    if reader is read_gguf:
        small = synthetic_model(blocks=1, vocab_size=288)
        header = write_stand_in(small, folder / "a.gguf", filled=False).read_bytes()[:12000]
        (seeds / "header").write_bytes(header)
    else:
        for paste in PASTES.iterdir():
            (seeds / paste.name).write_bytes(
                paste.read_bytes()[: 800 if reader is read_flags else 4000]
            )

    def one_input(data):
        with suppress(InputError):
            reader(data, folder)

    atheris.Setup([sys.argv[0], str(seeds), "-timeout=10", *sys.argv[2:]], one_input)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
