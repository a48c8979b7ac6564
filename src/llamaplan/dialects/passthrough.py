"""Flags and variables that are kept as given: which are secrets, addresses or files."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from llamaplan.dialects.expert_cache import EXPERT_CACHE_FLAGS
from llamaplan.dialects.settings_table import BY_FLAG
from llamaplan.dialects.words import flag_name, flags_where
from llamaplan.domain import Settings

HIDDEN = "REDACTED"
# The one list of what is secret. Reports, the history, logs and launchers all go by it.
SECRET_FLAGS = ("--api-key", "-hft", "--hf-token")
_SECRET_NAME = r"KEY|TOKEN(?!S|IZ)|SECRET|PASS(?:W|\b)|CREDENTIAL|AUTH"  # in a variable's name
_SECRET_FLAG = "|".join(flag.replace("-", "[-_]") for flag in SECRET_FLAGS)
_SECRETS_IN_TEXT = (  # the group is what stays
    re.compile(rf"(?i)(?<![\w-])((?:{_SECRET_FLAG})[ =]+|Bearer )(?:'[^']*'|\"[^\"]*\"|\S+)"),
    re.compile(rf"\b([A-Z_]{{0,40}}(?:{_SECRET_NAME})[A-Z_]{{0,40}}=)\S+"),
    re.compile(r"\b()(?:hf_|sk-|ghp_)[A-Za-z0-9_-]{20,}"),
    re.compile(r"(://)[^\s/]+(?=@)"),
    re.compile(r"(://[^\s?]+\?)[^\s'\"]+"),  # a signed address has its key in the query
)

KEY_FLAGS, KEY_VARIABLE = ("--api-key", "--api-key-file"), "LLAMA_API_KEY"  # guard a server
# How a server is reached.
ADDRESS_FLAGS = (
    "--host",
    "--port",
    "--api-prefix",
    "--ssl-key-file",
    "--ssl-cert-file",
    *KEY_FLAGS,
)
FILE_FLAGS = ("-m", "--model", "--mmproj", "-md", "--lora", "--chat-template-file")
# Their values may look like paths, and are none.
TEXT_FLAGS = ("--api-prefix", "--reasoning-budget-message", "-r", "--reverse-prompt")
NEGATABLE_SWITCHES = frozenset(
    "--jinja --webui --ui --warmup --context-shift --cont-batching --cache-prompt --slots --perf "
    "--mmproj-offload --mmproj-auto --prefill-assistant".split()
)
_COMPOUND_SWITCHES = ("-cmoe", "--cpu-moe", "--mmap", "--no-mmap", "--mlock", "-dio", "--direct-io")
_SWITCH = re.compile(r"--no-.*|--(metrics|props|embeddings?|reranking|verbose|offline)|-(v|cb|ger)")
_SPEED_VARIABLE = re.compile(
    r"LLAMA_ARG_(?!HOST|PORT|ALIAS|API|ENDPOINT|LOG|JINJA|CHAT|SSL|UI)|GGML_|\w+_VISIBLE_DEVICES"
)
# These change what is loaded.
UNMODELLED_MEMORY_FLAGS = frozenset(
    {"-ncffn", "--override-kv", "--lora"}
    | {"--lora-scaled", "-mmu", "--mmproj-url", "--kv-unified-per-slot", "-ctk-first", "-ctk-last"}
)
# These bear on speed, and llama-bench echoes them in columns of these names.
PASSED_COLUMNS = {
    "-cuda": "cuda_params",
    "-ger": "ger grouped_er",
    "-muge": "muge",
    "-thp": "thp use_thp",
    "-rcache": "rcache",
    "-sas": "sas",
    "-no-fug": "no_fug no_fused_up_gate",
    "-no-ooae": "no_ooae",
    "--poll": "poll",
    "--cpu-mask": "cpu_mask",
}


def is_secret_flag(word: str) -> bool:
    return flag_name(word).lower() in SECRET_FLAGS


def precedes_secret(word: str) -> bool:
    """`--api-key` does; `--api-key=X` holds its own."""
    return is_secret_flag(word) and "=" not in word


def is_address_flag(word: str) -> bool:
    return flag_name(word).lower() in ADDRESS_FLAGS


def is_switch(flag: str) -> bool:
    """Whether it is known to need no value."""
    if row := BY_FLAG.get(flag):
        return flag in _COMPOUND_SWITCHES if flag in row.compound_flags.split() else not row.read
    return flag in NEGATABLE_SWITCHES or bool(_SWITCH.fullmatch(flag))


def is_speed_variable(name: str) -> bool:
    return bool(_SPEED_VARIABLE.match(name))


def is_secret_variable(name: str) -> bool:
    return bool(re.search(_SECRET_NAME, name.upper()))


def secrets_in(command: Sequence[str]) -> Iterator[str]:
    for previous, word in zip(("", *command), command, strict=False):
        if precedes_secret(previous):
            yield from word.split(",")
        elif is_secret_flag(word) and "=" in word:
            yield from word.partition("=")[2].split(",")


def hide_secrets(text: str) -> str:
    for pattern in _SECRETS_IN_TEXT:
        text = pattern.sub(rf"\g<1>{HIDDEN}", text)
    return text


def hide_secret_words(command: Sequence[str]) -> list[str]:
    return [
        HIDDEN if precedes_secret(previous) else hide_secrets(word)
        for previous, word in zip(("", *command), command, strict=False)
    ]


def hide_secret_variables(variables: Sequence[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    return tuple(
        (name, HIDDEN if is_secret_variable(name) else hide_secrets(value))
        for name, value in variables
    )


def without_private_parts(settings: Settings) -> Settings:
    """Keys and addresses do not bear on speed, and a history is exported and shared."""

    def is_public(flag: str) -> bool:
        return flag.startswith("-") and not (is_secret_flag(flag) or is_address_flag(flag))

    public = [pair for pair in settings.environment if not is_secret_variable(pair[0])]
    return replace(
        settings,
        extra=tuple(map(hide_secrets, flags_where(settings.extra, is_public))),
        environment=hide_secret_variables(public),
    )


def passed_speed_levers(settings: Settings) -> tuple[object, ...]:
    """What is passed through and is known to change the speed."""
    levers = UNMODELLED_MEMORY_FLAGS | PASSED_COLUMNS.keys() | {*EXPERT_CACHE_FLAGS}
    variables = sorted(pair for pair in settings.environment if pair[0].startswith("GGML_"))
    return (*flags_where(settings.extra, lambda flag: flag_name(flag) in levers), *variables)
