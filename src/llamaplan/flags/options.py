"""Every spelling, of any engine, tool or age, of the flags that set one field."""

from collections.abc import Callable
from typing import NamedTuple

from llamaplan.flags import values


class Valued(NamedTuple):
    field: str
    read: Callable[[str], object]


class Switch(NamedTuple):
    """Bare in the servers, with a 0 or 1 in the benches."""

    field: str
    on: object = True
    off: object = False


_cache_type = values.one_of(*values.MAINLINE_CACHE_TYPES, *values.IK_ONLY_CACHE_TYPES, "f8_e4m3")
_threads = values.whole(-1, 4096)

_SPELLINGS: dict[str, Valued | Switch] = {
    "-c --ctx-size": Valued("context", values.tokens),
    "-ngl --gpu-layers --n-gpu-layers": Valued("gpu_layers", values.gpu_layers),
    "-ts --tensor-split": Valued("tensor_split", values.shares),
    "-dev --device": Valued("devices", values.devices),
    "-sm --split-mode": Valued(
        "split_mode", values.one_of("none", "layer", "row", "tensor", "attn", "graph")
    ),
    "-mg --main-gpu": Valued("main_gpu", values.whole(0, values.MAX_DEVICES)),
    "-rpc --rpc": Valued("rpc_servers", values.addresses),
    "-fit --fit": Switch("fit"),
    "-fitt --fit-target --fit-margin": Valued("fit_margin_mib", values.margins),
    "-fitc --fit-ctx": Valued("fit_min_context", values.tokens),
    "-b --batch-size": Valued("batch", values.batch_tokens),
    "-ub --ubatch-size": Valued("ubatch", values.batch_tokens),
    "-t --threads": Valued("threads", _threads),
    "-tb --threads-batch": Valued("batch_threads", _threads),
    "-fa --flash-attn": Switch("flash_attention"),
    "-no-fa --no-flash-attn": Switch("flash_attention", False, True),
    "--op-offload": Switch("streaming"),
    "-nopo --no-op-offload": Switch("streaming", False, True),
    "--repack -rtr --run-time-repack": Switch("repack"),
    "-nr --no-repack": Switch("repack", False, True),
    "--no-host": Switch("pinned_host", False, True),
    "-lm --load-mode": Valued("load_mode", values.load_mode),
    # These three combine into one load mode.
    "-mmp --mmap": Switch("mmap"),
    "--no-mmap": Switch("mmap", False, True),
    "--mlock": Switch("mlock"),
    "-dio --direct-io": Switch("direct_io"),
    "-ndio --no-direct-io": Switch("direct_io", False, True),
    "--numa": Valued("numa", values.one_of("distribute", "isolate", "numactl")),
    "-ctk --cache-type-k": Valued("cache_type_k", _cache_type),
    "-ctv --cache-type-v": Valued("cache_type_v", _cache_type),
    "-kvo --kv-offload": Switch("kv_offload"),
    "-nkvo --no-kv-offload": Switch("kv_offload", False, True),
    "-np --parallel": Valued("slots", values.slots),
    "-kvu --kv-unified": Switch("unified_kv"),
    "-no-kvu --no-kv-unified": Switch("unified_kv", False, True),
    "--swa-full": Switch("full_window_cache"),
    "--swa-compress": Switch("full_window_cache", False, True),
    "-cram --cache-ram": Valued("prompt_cache_mib", values.whole(-1, 10**8)),
    "-ctxcp -ctx-ckpt --ctx-checkpoints --swa-checkpoints": Valued(
        "checkpoints", values.whole(0, 10**4)
    ),
    "-mm --mmproj": Valued("mmproj", str),
    "-md --model-draft --spec-draft-model": Valued("draft_model", str),
    "-mtp --multi-token-prediction": Switch("mtp"),
    "-fmoe --fused-moe": Switch("fused_moe"),
    "-no-fmoe --no-fused-moe": Switch("fused_moe", False, True),
    "-mla --mla-use --mla-attn": Valued("mla_mode", values.whole(0, 3)),
    "-amb --attention-max-batch --attn-max-batch": Valued(
        "attention_scratch_mib", values.whole(0, 10**6)
    ),
    "-mqkv --merge-qkv": Switch("merge_qkv"),
}
OPTIONS = {name: option for names, option in _SPELLINGS.items() for name in names.split()}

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
# llama-cli's conversation, which has no part in how the model runs.
CLI_ONLY_FLAGS = frozenset(
    (  # noqa: SIM905
        "-p --prompt -f --file -sys --system-prompt -cnv --conversation -no-cnv --no-conversation "
        "-i --interactive -if --interactive-first -st --single-turn -co --color -mli "
        "--multiline-input --no-display-prompt --simple-io"
    ).split()
)
NEWEST_ONLY_EXTRAS = frozenset({"--moe-cache-mib", "-lzm", "-ncffn", "--log-jsonl", "-cms"})
# Passed through, though they change what is loaded.
UNMODELLED_MEMORY_FLAGS = frozenset(
    {"--moe-cache-mib", "-ncffn", "-hfd", "-hfrd", "--hf-repo-draft", "--override-kv", "--lora"}
    | {"--lora-scaled", "-mmu", "--mmproj-url", "--kv-unified-per-slot", "-ctk-first", "-ctk-last"}
)

# Flags that llamaplan passes through without modelling them, and that one engine lacks.
IK_SWITCHES = frozenset(
    (  # noqa: SIM905
        "-ger --grouped-expert-routing -muge --merge-up-gate-experts -no-fug --no-fused-up-gate "
        "-no-ooae --no-offload-only-active-experts -rcache --rope-cache -thp "
        "--transparent-huge-pages -sas --scheduler-async"
    ).split()
)
IK_ONLY_EXTRAS = IK_SWITCHES | frozenset(
    (  # noqa: SIM905
        "-gr --graph-reuse -no-gr --no-graph-reuse -no-mmad --no-fused-mul-multiadd -khad "
        "--k-cache-hadamard -vhad --v-cache-hadamard -smgs --split-mode-graph-scheduling -smf16 "
        "-smf32 -grt --graph-reduce-type --max-gpu -cuda --cuda-params -op --offload-policy -gfm "
        "--gpu-fit-margin -vq --validate-quants --defer-experts --prefetch-experts -wgt -mea "
        "--max-extra-alloc -dsa -crs --cache-ram-similarity --draft --draft-max --draft-min "
        "--reasoning-tokens -ptcall --parallel-tool-calls -ctk-first -ctk-last -ctv-first "
        "-ctv-last"
    ).split()
)
MAINLINE_ONLY_EXTRAS = frozenset(
    (  # noqa: SIM905
        "--poll --poll-batch --prio --prio-batch -C --cpu-mask -Cr --cpu-range --cpu-strict "
        "--cache-reuse --no-webui --no-ui --no-jinja --offline -lv --log-verbosity --log-colors "
        "--log-timestamps --no-mmproj --models-dir --models-preset --sleep-idle-seconds -bs "
        "--backend-sampling --moe-cache-mib -lzm -ncffn -cpent -cms --spec-draft-n-max "
        "--spec-draft-n-min --spec-default --no-perf --api-prefix --props"
    ).split()
)
