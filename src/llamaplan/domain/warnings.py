"""Every warning's code and wording. A code, once released, stays; its words may change."""

from collections.abc import Iterable
from enum import Enum, unique
from typing import Any, Self


class CodedWarning(str):
    """A warning's text, which also knows its code."""

    code = "other"  # of one that was stored without its code

    @classmethod
    def of(cls, code: str, text: str) -> Self:
        warning = cls(text)
        warning.code = code
        return warning

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        """The store's decoder would otherwise make a plain text of it."""
        return handler(Any)


def warning_codes(warnings: Iterable[str]) -> list[str]:
    return [getattr(warning, "code", CodedWarning.code) for warning in warnings]


@unique
class Warn(Enum):
    """`Warn.GPU_TIGHT(device="CUDA0", mib=90)` is a warning with the code `gpu_tight`."""

    def __call__(self, **facts: object) -> CodedWarning:
        return CodedWarning.of(self.code, self.value.format(**facts))

    @property
    def code(self) -> str:
        return self.name.lower()

    # The model
    DEFAULT_QUANT = (
        "No quant was given, so this is {quant}. Add :QUANT to the model's name for another."
    )
    BORROWED_SHAPES = "{name} is built from the shapes of {other}."
    GUESSED_TYPES = (
        "The tensor types of {quant} are guessed, {basis}. For the exact ones, name the GGUF file "
        "or its Hugging Face repo."
    )
    UNKNOWN_TENSOR_TYPES = (
        "Tensors of the unknown {types} are sized from their offsets in the file. Their speed is a "
        "guess, and your engine may not load them."
    )
    ASSUMED_METADATA = "The file gives no {key}, so {value} is assumed."
    CACHE_ESTIMATED = (
        "The architecture '{architecture}' {cause}. Its weights are counted from its tensors, but "
        "its context memory is an estimate: check it with llama-fit-params --fit-print on."
    )
    ARCHITECTURE_UNCHECKED = (
        "The memory of '{architecture}' follows upstream's source, and is unchecked against an "
        "engine. Check it with llama-fit-params --fit-print on."
    )
    HEADER_ONLY = (
        "{name} has its header but not its weights (or is a cut-off download). That is enough to "
        "plan with, but not to run."
    )
    FILE_NEEDED = "{step}, and put its path in place of {name}."
    UNREADABLE_TYPES = (
        "{family} cannot load this file, which holds tensor types that only the other engine reads "
        "({types}). Use the command with another quant of its size."
    )
    ENGINE_CANNOT_LOAD = "{engine} cannot load {model} ({architecture}). {needed}. {cure}."
    ENGINE_PASSED_OVER = "{why} This answer is for that one."
    NO_FILE_OF_THAT_NAME = "There is no file {name} here, so this is the catalogue's {model}."
    HUB_UNREACHABLE = "Hugging Face cannot be read, so this is the catalogue's {model}."
    ENTRY_LEFT_OUT = "{error} Until then it is left out."
    PROJECTOR_ASSUMED = "The projector {name} is not here; {mib:.0f} MiB is assumed."
    DRAFT_NOT_COUNTED = "The draft model's memory is not counted. {error}"
    NO_MTP_BLOCK = "{model} has no MTP block, so the server cannot draft with it. {remedy}."
    NO_MTP_DRAFTING = "{engine} cannot draft with this model's MTP. {remedy}."
    MTP_SIDE_FILE = (
        "The MTP of {model} is a side file, {path} in {repo}. Its {gib:.1f} GiB are counted, and "
        "its cache and buffers are estimates."
    )
    DRAFT_SIDE_FILE = (
        "The {kind} draft is {path} in {repo}. Its {gib:.1f} GiB are counted, and its cache and "
        "buffers are estimates."
    )
    NO_DRAFT_FILE = (
        "There is no file for {kind} to draft with, so the speeds are without. {remedy}."
    )
    NO_SUCH_DRAFTING = "{engine} cannot draft with {kind}, so the speeds are without it."
    DRAFT_UNUSED = (
        "The draft model is loaded and never used, since --spec-type does not name it. Add {flags}."
    )
    FILE_NOT_OPENED = (
        "The memory of {name} is not counted, since the page opens no file that a command names. "
        "`llamaplan predict --command` counts it."
    )

    # Memory
    RAM_OVERFULL = (
        "{device} is overfull by {gib:.1f} GiB, so the speeds hold only with that much more RAM."
    )
    PAGED = (
        "{gib:.1f} GiB of the weights have no room in RAM, and are read from the disk as they are "
        "needed. The speeds are rough, and the first answers are slower still."
    )
    CANNOT_PAGE = "To be paged from the disk, weights must stay mapped and as they are. {remedy}."
    GPU_OVERFULL = (
        "{device} is overfull by {gib:.1f} GiB. `llamaplan plan` finds a placement that fits."
    )
    GPUS_UNBALANCED = (
        "{device} is overfull by {gib:.1f} GiB while {other} has {free_gib:.1f} GiB free. -ts "
        "shares out layers without regard to -ot and --n-cpu-moe: `llamaplan plan` solves them "
        "together."
    )
    PIPELINE_OVERFILLS = (
        "It would fit without the copies that a pipeline of several GPUs keeps. The engine drops "
        "them if its first allocation fails; the rule -ot '{rule}' drops them for sure."
    )
    GPU_TIGHT = (
        "{device} has only {mib:.0f} MiB to spare. Some drivers spill into RAM without an error, "
        "and generation then slows at depth."
    )
    METAL_MAPS_FILE = (
        "With mmap, Metal counts the file from its first GPU tensor to its last, so {gib:.1f} GiB "
        "that the CPU computes on take room on {device} too. Add {flag}."
    )
    MAPPED_TWICE = (
        "With mmap, loading holds the file beside the GPU's copy of it, and this memory has no "
        "room for both, so it can take very long. Add {flag}."
    )
    FIT_GIVES_UP = (
        "--fit gives up when -ngl, -ot, -ts or --n-cpu-moe is set, and the server loads anyway. "
        "Add -c and -fit off, or drop those flags."
    )
    SERVER_CACHES_OUTGROW_RAM = (
        "The server's prompt cache and checkpoints grow to {gib:.1f} GiB, and {left_gib:.1f} GiB "
        "of RAM is left. Lower -cram and --ctx-checkpoints."
    )
    NO_CHECKPOINTS = (
        "This model's cache cannot be rolled back without checkpoints. So once a client changes "
        "the last answer, as templates that drop reasoning do, each turn reads the whole "
        "conversation again: {time} more at {depth} deep. {remedy}."
    )
    CONTEXT_CUT = "Without -c, --fit cuts the context to {tokens} tokens. Give -c."
    CONTEXT_BEYOND_TRAINING = "The model was trained for {tokens} tokens, less than this context."
    SLOT_TOO_SMALL = (
        "A slot holds {tokens} tokens, too few for this prompt, output and depth. Raise the "
        "context."
    )

    # Flags
    NO_FLASH_KERNEL = (
        "Default CUDA builds have no flash attention for a {k}/{v} KV cache, so {effect}. Use f16, "
        "q8_0 or q4_0 for both."
    )
    SLOW_CACHE_TYPES = (
        "A {k}/{v} KV cache has no fast GPU kernel: the newest builds convert it to f16, and older "
        "ones send attention to the CPU. Use f16, q8_0 or q4_0 for both."
    )
    QUANTIZED_V_NEEDS_FLASH = (
        "A quantized V cache needs flash attention, so the engine will not load. Add -fa on."
    )
    UNEQUAL_LATENT_TYPES = (
        "Recent llama.cpp refuses unequal -ctk and -ctv for this model. Make them equal."
    )
    TOO_MANY_THREADS = (
        "{threads} threads are more than the {cores} cores that the run may use, so they wait on "
        "each other. Use -t {best}."
    )
    CONTEXT_TINY = "The context is only {tokens} tokens. For thousands, write {tokens}k."
    CONTEXT_FROM_FLAGS = "The flags' own -c {own} counts, and not the {asked} that was asked for."
    TOO_FEW_THREADS = (
        "Without -t, llama.cpp may start only half as many threads as this CPU has fast cores. Add "
        "-t {best}."
    )
    MICRO_BATCH_CUT = "-ub {ubatch} is cut to -b {batch}. Raise -b too."
    STREAMING_LOSES = (
        "Streaming weights over this PCIe link loses to the CPU: {flag} would make prompts "
        "{gain:.1f}x as fast. A larger -ub may gain more."
    )
    RULE_MATCHES_NOTHING = "{rule} matches no tensor of this model, so it does nothing."
    RULE_SHADOWED = "{rule} matches no tensor that an earlier rule has left to it."
    RULE_TAKES_TOO_MUCH = (
        "{rule} takes {count} blocks ({blocks}), because {slip}. Write block numbers as "
        r"^blk\.(11|12)\. instead."
    )
    RULE_HAS_RANGE = (
        "{rule} takes the blocks {blocks}, since square brackets hold single digits. Write that "
        "range as {pattern}."
    )
    RULE_MISSES_FUSED = (
        "{rule} misses this file's fused ffn_gate_up_exps tensors. Add gate_up to it."
    )
    RULES_IGNORED = "{family} ignores -ot when no layer is on a GPU."
    GATE_AND_UP_APART = (
        "Gate and up are on different devices in blocks {blocks}, which {harm}. Move them together."
    )
    SPLIT_REFUSED = (
        "llama.cpp has no -sm tensor for the architecture {architecture}, so it will not load. "
        "Drop -sm."
    )
    NUMA_NEEDS_MMAP = (
        "--numa distribute spreads the weights only when they are mapped. Drop {flag}."
    )
    SPLIT_NOT_MODELLED = "-sm {mode} is not modelled: it is predicted as a split by layers."
    SPLIT_IGNORED = "ik has no -sm graph for the architecture {architecture}: it splits by layers."
    SPLIT_NEEDS_FLASH = "-sm tensor needs flash attention, so the engine will not load. Add -fa on."
    ROW_SPLIT_REFUSED = (
        "Since August 2026, -sm row loads only on SYCL: on {backend} the engine stops with 'does "
        "not support split buffers'. Use -sm tensor, or drop -sm."
    )
    DRAFTS_LOSE = (
        "The drafts are predicted to lose: generation is {gain:.2f}x as fast as without them. "
        "Draft fewer tokens, or none."
    )
    DRAFTS_NEED_ONE_SLOT = "ik drafts only with one slot. Give -np 1, or drop --spec-type."
    DRAFTS_WITH_USERS = (
        "With several users, drafts gain less than is predicted here: one public report shows 1.1x "
        "for two users and nothing for four. Measure it with `llamaplan bench --users`."
    )
    EXPERT_CACHE_IDLE = (
        "The expert cache serves only blocks that have all their experts in RAM, and there are "
        "none. Add -cmoe, or drop --moe-cache-mib."
    )
    EXPERT_CACHE_REFUSED = "The engine refuses --moe-cache-mib with -sm tensor. Drop one of them."
    NUMACTL_MISSING = "The command needs numactl, which is not on this machine. Install it."
    FLAGS_NOT_MODELLED = "The memory and speed here leave out the effect of {flags}."
    FLAGS_UNLISTED = "This engine's --help does not list {flags}. Check the spelling."
    FLAGS_LOST = "{engine} has no equivalent of: {flags}."
    FIRST_VALUE_TAKEN = "Of the values listed for {flags}, the first is taken."
    LAUNCHER_LEFT_OUT = "'{launcher}' is not modelled, and is left out of the command here."
    FLAG_MISSPELT = "{flag} is no flag, so the engine will refuse it. Write {known}."
    LAYERS_NOT_EXPERTS = (
        "-ngl {layers} leaves whole layers of this mixture of experts on the CPU, which is the "
        "slow way. Give every layer to the GPU, and move only experts to RAM, as plans do."
    )

    # Launchers
    NOT_RESOLVED = (
        "This leaves out any flags or variables in {names}, which the text does not settle. Put "
        "them in its place."
    )
    VALUE_UNSET = "What {names} stands for is not known here. Write it out in the command."
    LINE_NOT_CONTINUED = (
        "Line {line} starts with {flag}, but the command has ended before it. The engine never "
        "gets the flags from there on, so they are left out here too. Mend the line above it."
    )
    STRAY_WORD = (
        "The command is read up to '{word}', which is no flag or value. The engine would refuse it."
    )
    FIRST_COMMAND_TAKEN = "The text has {count} commands, and this is the first. See --entry."
    LIMITS_NOT_MODELLED = "The speeds here leave out the launcher's limits: {limits}."
    CONTAINER_LACKS_GPU = (
        "{cause}, so the engine would run on the CPU. The speeds are with the GPU."
    )
    OTHER_MODEL = "The command is for {named}, and this answer is for {model}."
    NO_COMMAND = (
        "No command is in {source}, so flags that it does not show are taken for the defaults. Add "
        "the launcher, or --command."
    )
    MACHINE_FROM_LOG = "The log is not of this machine, and names only some parts. Give {options}."
    PLAN_OVERRIDDEN = "{where} has what the plan does not count on: {settings}. Take that out."
    IMAGE_IS_NEWEST = "The image holds the newest build, and the plan is for {engine}."
    ENCODING_CHANGED = "The file is now UTF-8 without a BOM, the only form that the server reads."

    # The machine and the engine
    HARDWARE_GUESSED = "{doubt}"
    GPU_UNUSED = "{why}"
    GPU_SIZE_GUESSED = (
        "The {gib:.0f} GiB of {name} are a guess, and so is what fits. State the size after its "
        "name."
    )
    SHARE_ASSUMED = (
        "This needs {gib:.0f} GiB for the {name}, and a system may allow it only half the RAM. "
        "If so, {remedy}."
    )
    DESKTOP_CARD_TAKEN = (
        "The CPU is a laptop's, and the {name} is taken for the desktop card. If it is the "
        'laptop\'s own, write "{name} Laptop".'
    )
    SHARE_HOLDS_BACK = (
        "The {name} may use only {gib:.0f} GiB of the memory. With {wanted_gib:.0f} GiB, it is "
        "predicted to generate {tps:.1f} t/s, and with its prompts to be {gain:.2f}x as fast: "
        "{remedy}, and plan again."
    )
    MIXED_BACKENDS = (
        "These GPUs need one build with both {backends}, which may number them otherwise: see its "
        "--list-devices. For a Vulkan build, put vulkan after each GPU's name."
    )
    NO_GPU = "The machine has no GPU, so the placement flags do nothing. Describe one with --gpu."
    SLOW_BUILD = (
        "This engine ({engine}) was built without AVX2 or NEON, so on a CPU it can be ten times "
        "slower than it should be. `llamaplan engine install` fetches llama.cpp's own release for "
        "this machine."
    )
    ENGINE_BROKEN = "{error}"
    TOOL_MISSING = "It has no {tool}, so {loss}. Build that target too."
    RPC_UNGUARDED = (
        "RPC has no authentication or encryption: anyone who can reach the port can run code on "
        "that host. Keep it on a network that you trust."
    )
    SAVED_MACHINE_LEFT_OUT = "The saved machine {name} is left out. {error}"

    # Measuring
    BUSY_MACHINE = (
        "Other programs keep {cores:.1f} cores busy, which slows and scatters the results. Close "
        "them first."
    )
    SERVER_RUNNING = (
        "A llama-server is running ({server}) and holds {holds}. Stop it first, or the settings "
        "are chosen and timed for what it leaves."
    )
    RAM_IN_USE = (
        "The run needs {gib:.1f} GiB of RAM and {free_gib:.1f} GiB is free, so it would measure "
        "the disk. Free some RAM, or take a smaller quant."
    )
    NUMA_BALANCING = (
        "NUMA balancing moves pages during a run. Turn it off with: sudo sysctl "
        "kernel.numa_balancing=0"
    )
    NUMA_PAGE_CACHE = (
        "On NUMA, a file stays on the nodes that first read it, from one run to the next. To start "
        "afresh: sudo sysctl vm.drop_caches=3"
    )
    BENCH_LACKS_FLAGS = "llama-bench has no {flags}: left out."
    MEASURED_IN_SERVER = (
        "{label} was measured in llama-server, since the bench tool needs more memory than is "
        "left. It read real text and sampled its answers, which a bench tool does not."
    )
    DRAFTS_ON_STAND_IN = (
        "Random weights accept no drafts. So generation with drafts is the measured time of a "
        "step, with the {tokens:.1f} tokens that it is predicted to yield."
    )
    DRAFTS_NOT_TIMED = (
        "No stand-in can draft by {kind}. So the speeds are measured without it, and its predicted "
        "gain is applied."
    )
    MICRO_BATCH_CLAMPED = (
        "-ub {ubatch} is measured as -ub {measured}: a micro-batch is no longer than -b or the "
        "prompt."
    )
    INTERRUPTED = "Interrupted: these are the runs that had ended."
    TRIAL_FAILED = "{purpose} failed: {cause}."
    TRIALS_SKIPPED = "The budget left no time for {skipped} of {trials} trials."
    REHEARSED_ON_CPU = (
        "{problem} So the CPU-only placement was rehearsed, as if there were that much RAM."
    )
    REPORT_LEFT_OUT = "{id} was left out. {error}"
    REPORT_WITHOUT_LEVER = "{id} is predicted without {lever}."
    REPORT_PART_GUESSED = "{id}: {part} is not in the catalogue, so its figures are a guess."
    REPORT_FLAG_LEFT_OUT = "{id}: a flag was left out. {error}"

    # Tuning and evolving
    SLOW_TO_LOAD = "This model loads so slowly that a verdict may need --budget {minutes:.0f}m."
    SETTING_FAILED = "In {tool}, {setting} failed ({cause})."
    NOT_VERIFIED = "This command is not verified in llama-server. {remedy}."
    FLOOR_MISSED = "No setting that was confirmed keeps the floor that you set."
    FEW_ROUNDS = "The budget allowed too few rounds to show a small gain. Raise --budget."
    REQUEST_SHORTENED = (
        "To keep the budget, the verdict's prompts were {tokens} tokens at depth {depth}, not "
        "{wanted_tokens} at {wanted_depth}. Raise --budget to measure the whole request."
    )
    DRIFT = (
        "This machine's speed drifts: one setting ran again at {ratio:.2f}x. The verdict's runs "
        "take turns, which cancels most of that."
    )
    PROPOSER_FAILED = "The proposer was of no use, as {cause}. The search went on without it."
    PATCH_UNUSABLE = "The proposer gave no usable patch: {cause}."
    GENERATED_CODE = (
        "This compiles and runs code that a language model wrote, with your rights and no sandbox."
    )
    RANDOM_WEIGHTS = (
        "Random weights hide errors that real ones show. Check the winner again on a real model."
    )

    # Serving and exporting
    SERVER_UNGUARDED = (
        "Whoever can reach {host} can use the server. Add `-- --api-key KEY` to guard it."
    )
    SERVER_DOWNLOADS = "The server first downloads {source}, unless it already has."
    HIDDEN_FLAGS = "The server also reads {variables}, which these settings do not count on."
    TUNING_NOT_VERIFIED = "This tuning was not verified in llama-server at its full context."
    DOES_NOT_FIT = "These settings are predicted not to fit in memory."
    RELATIVE_PATH = "{flag} {path} is no full path. Put the file's full path in its place."
    HOLDS_KEY = "The command holds a key ({flag}). Keep any file that has it private."
    ROUTER_FLAGS_LEFT_OUT = "Left out, since only the router's own command sets them: {flags}."

    # Recommending
    NOTHING_USABLE = (
        "No model is predicted to reach a usable speed here ({tps:g} t/s, and prompts to match). A "
        "smaller --ctx, or --task chat, asks less."
    )

    # Calibration
    RUN_SET_ASIDE = "{run} is stored, but calibrates nothing: {cause}."
    RUN_FAR = (
        "{run} is far from the prediction: {gap}. It is shown for its own settings, and calibrates "
        "nothing else unless runs of other settings bear it out. Check the model, the flags, the "
        "machine and what else was running."
    )
    OWN_RUN_FAR = (
        "{run} is far from the prediction: {gap}. Later predictions follow it. If the run was "
        "disturbed: llamaplan history delete {ids}"
    )
    MEASURED_FAR = (
        "These settings were measured at {speeds}, far from the prediction. The speeds here follow "
        "that run; those of other settings do not."
    )

    # The store
    NOT_SAVED = "This is not saved. {error}"
    DAMAGED_RUNS = (
        "The store has damaged runs, which are left out. To be rid of them: llamaplan history "
        "delete {ids}"
    )
