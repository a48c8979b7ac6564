"""The flags for speculation, read. They stay among a command's extra flags."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

from llamaplan.basics.text import last_name
from llamaplan.dialects.parse import parse_flags
from llamaplan.dialects.traits import Traits
from llamaplan.dialects.words import flag_name, named_values
from llamaplan.domain import Family, InputError, Settings

# "draft" is a small model of its own. The others read the model's hidden states.
DraftKind = Literal["mtp", "draft", "eagle3", "dflash", "dspark"]
BLOCK_KINDS = ("dflash", "dspark")  # they draft all their tokens in one pass
NGRAM = "ngram-mod"
KIND_WORDS = {
    "mtp": "MTP",
    "draft": "a draft model",
    "eagle3": "EAGLE-3",
    "dflash": "DFlash",
    "dspark": "DSpark",
    "ngram": "n-gram lookup",
}
_KIND_BY_WORD: dict[str, DraftKind] = {
    "mtp": "mtp",
    "eagle": "eagle3",
    "dflash": "dflash",
    "lilicorr": "dflash",
    "dspark": "dspark",
    "draft": "draft",  # last, since llama.cpp starts every kind's name with it
}
# The main model's flag, and its spellings for the draft. Both families read the first.
DRAFTS_OWN = {
    spelling: (flag, spellings.split()[0])
    for flag, spellings in {
        "-hf": "-hfd -hfrd --hf-repo-draft --spec-draft-hf",
        "-c": "-cd --ctx-size-draft --spec-draft-ctx-size",
        "-ngl": "-ngld --gpu-layers-draft --n-gpu-layers-draft --spec-draft-ngl",
        "-dev": "-devd --device-draft --spec-draft-device",
        "-ot": "-otd --override-tensor-draft --spec-draft-override-tensor",
        "-cmoe": "-cmoed --cpu-moe-draft --spec-draft-cpu-moe",
        "-ncmoe": "-ncmoed --n-cpu-moe-draft --spec-draft-ncmoe --spec-draft-n-cpu-moe",
        "-ctk": "-ctkd --cache-type-k-draft --spec-draft-type-k",
        "-ctv": "-ctvd --cache-type-v-draft --spec-draft-type-v",
    }.items()
    for spelling in spellings.split()
}
OLD_LENGTH_FLAGS = ("--draft-max", "--draft-n", "--draft")
_NUMBER_FLAGS = {
    **dict.fromkeys(("--spec-draft-n-max", *OLD_LENGTH_FLAGS), "tokens"),
    **dict.fromkeys(("--spec-draft-p-min", "--draft-p-min"), "least_confidence"),
    "--spec-ngram-mod-n-max": "ngram_tokens",
}
CHOOSING_FLAGS = frozenset({*_NUMBER_FLAGS, "--spec-type", "--spec-default"})
DRAFTING_FLAGS = CHOOSING_FLAGS.union(DRAFTS_OWN)
NGRAM_TOKENS = 64  # the longest default among the n-gram kinds
_MOST_TOKENS = 4096
_SHORT_DRAFTS, _SURE_DRAFTS = (3, 0.0), (16, 0.75)  # a length, and a least confidence


@dataclass(frozen=True, slots=True)
class Drafting:
    kind: DraftKind | None = None
    tokens: int = 0  # the most that `kind` drafts for a step
    least_confidence: float = 0.0  # it stops at a token that it is less sure of
    ngram: str | None = None  # the engine's name for it. Where it finds a match, it goes first.
    ngram_tokens: int = 0
    states_length: bool = False
    repo: str | None = None  # of a draft model that the server fetches
    settings: Settings = field(default_factory=Settings)  # the draft's own

    @property
    def most_tokens(self) -> int:
        """That one step verifies, for each slot."""
        return max(self.tokens, self.ngram_tokens)

    @property
    def rollback_tokens(self) -> int:
        """For each, recurrent state is kept once more. Other kinds decode again."""
        return 0 if self.kind == "draft" else self.tokens

    @property
    def leading_kind(self) -> str:
        """A key of KIND_WORDS: the kind that an acceptance is of."""
        return self.kind or "ngram"


NO_DRAFTING = Drafting()


def drafting_of(settings: Settings, traits: Traits) -> Drafting:
    if not (settings.extra or settings.mtp or settings.draft_model):
        return NO_DRAFTING
    own: tuple[str, ...] = ()
    if traits.drafts_inherit_cache_types:
        own = ("-ctk", settings.cache_type_k, "-ctv", settings.cache_type_v)
    kinds, numbers = ["mtp"] if settings.mtp else [], dict[str, float]()
    for name, values in named_values(settings.extra):
        if name in DRAFTS_OWN:
            own += (DRAFTS_OWN[name][0], *values)
        elif name == "--spec-default":
            kinds.append(NGRAM)
        elif name == "--spec-type":
            stage, _, options = "".join(values).lower().partition(":")
            kinds += stage.replace("_", "-").split(",")
            numbers |= _stage_numbers(stage, options)
        elif name in _NUMBER_FLAGS:
            with suppress(ValueError, IndexError):  # the engine will name a slip
                numbers[_NUMBER_FLAGS[name]] = float(values[0])
    repo, own_settings = _own_flags(own, traits.name)
    kind = next((k for word, k in _KIND_BY_WORD.items() if any(word in n for n in kinds)), None)
    if kind is None and (settings.draft_model or repo) and not traits.has("ignores_unnamed_draft"):
        kind = "draft"
    ngram = next((name for name in kinds if name.startswith(("ngram", "suffix"))), None)
    tokens, confidence = _SHORT_DRAFTS if traits.has("short_drafts_by_default") else _SURE_DRAFTS
    ngram_tokens = tokens if traits.stages_drafts else NGRAM_TOKENS

    def number(name: str, usual: float, most: float) -> float:
        return min(numbers[name], most) if numbers.get(name, -1) >= 0 else usual

    return Drafting(
        kind,
        int(number("tokens", tokens, _MOST_TOKENS)) if kind else 0,
        number("least_confidence", confidence, 1),
        ngram,
        int(number("ngram_tokens", ngram_tokens, _MOST_TOKENS)) if ngram else 0,
        "tokens" in numbers,
        repo,
        own_settings,
    )


def _stage_numbers(stage: str, options: str) -> dict[str, float]:
    """ik gives each kind its own: `mtp:n_max=3,p_min=0.5`."""
    names = {"n_max": "tokens", "p_min": "least_confidence"}
    if stage.startswith(("ngram", "suffix")):
        names = {"n_max": "ngram_tokens"}
    pairs = re.findall(r"(?:^|,)(\w+)=(\d{1,9}(?:\.\d*)?|\.\d+)", options.replace("-", "_"))
    return {names[key]: float(value) for key, value in pairs if key in names}


@lru_cache(maxsize=64)
def _own_flags(words: tuple[str, ...], family: Family) -> tuple[str | None, Settings]:
    try:
        flags = parse_flags(words, family=family)
    except InputError as error:
        raise InputError(f"Among the draft's flags: {error}") from None
    return flags.model, flags.settings


def kind_of_file(path: str) -> DraftKind:
    """Publishers put the kind in a draft's name."""
    name = last_name(path).lower()
    return next((kind for word, kind in _KIND_BY_WORD.items() if word in name), "draft")


def can_draft(kind: str, traits: Traits) -> bool:
    """Whether the build has that kind at all. architectures.csv says whose MTP it reads."""
    return {
        "draft": True,
        "mtp": traits.has("drafts_by_mtp"),
        "eagle3": traits.has("drafts_by_eagle3"),
        "dflash": traits.has("drafts_by_dflash"),
        "dspark": traits.has("drafts_by_dspark"),
        "ngram": traits.has("drafts_by_ngram"),
    }[kind]


def chooses_drafts(settings: Settings) -> bool:
    """Whether the flags name a kind, even `none`."""
    names = {name for name, _ in named_values(settings.extra)}
    return settings.mtp or bool(names & {"--spec-type", "--spec-default"})


def is_drafting_flag(flag: str) -> bool:
    return flag_name(flag) in DRAFTING_FLAGS or flag.startswith(("--spec-", "--draft"))
