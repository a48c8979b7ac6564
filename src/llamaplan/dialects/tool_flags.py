"""The tools, and their flags that say what to run rather than how the model runs."""

from typing import Literal

Tool = Literal["server", "bench", "sweep-bench", "batched-bench"]

MODEL_FLAGS = ("-m", "--model", "-hf", "-hfr", "--hf-repo")
# What llama-bench measures and prints, as opposed to how the model runs.
BENCH_TEST_FLAGS = {
    name: names.split()[0]
    for names in (
        "-p --n-prompt",
        "-n --n-gen",
        "-d --n-depth",
        "-pg",
        "-gp",
        "-r --repetitions",
        "-o --output",
        "-oe --output-err",
        "-w --warmup",
        "--delay",
    )
    for name in names.split()
}
SWEEP_ONLY_FLAGS = frozenset(
    {"-wb", "--warmup-batch", "--output-format", "-nrep", "--sweep-stride", "--sweep-memory"}
    | {"--progress"}
)
# What llama-batched-bench measures, and how its sequences run.
BATCHED_TEST_FLAGS = frozenset({"-npp", "-ntg", "-npl", "-pps", "-tgs"})
# llama-cli's conversation, which has no part in how the model runs.
CLI_ONLY_FLAGS = frozenset(
    (
        "-p --prompt -f --file -sys --system-prompt -cnv --conversation -no-cnv --no-conversation "
        "-i --interactive -if --interactive-first -st --single-turn -co --color -mli "
        "--multiline-input --no-display-prompt --simple-io"
    ).split()
)
