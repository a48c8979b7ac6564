"""What the flags for speculation ask of memory. They stay in the command as they were typed."""

import re
from contextlib import suppress
from dataclasses import dataclass, field

from llamaplan.dialects.parse import parse_flags
from llamaplan.dialects.traits import Traits
from llamaplan.dialects.words import flag_groups, flag_name
from llamaplan.domain import InputError, Settings

# The main model's flag, and its spellings for the draft.
_DRAFTS_OWN = {
    spelling: flag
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
_LENGTH_FLAGS = ("--spec-draft-n-max", "--draft-max", "--draft-n", "--draft")
DRAFTING_FLAGS = frozenset({*_DRAFTS_OWN, *_LENGTH_FLAGS, "--spec-type"})
_ROLLING_BACK = re.compile("eagle|dflash|dspark")  # besides MTP; other kinds decode again
_NGRAM_TOKENS = 64  # the longest default among the n-gram kinds


@dataclass(frozen=True, slots=True)
class Drafting:
    most_tokens: int = 0  # that one step verifies, for each slot
    rollback_tokens: int = 0  # for each of which recurrent state is kept once more
    repo: str | None = None  # of a draft model that the server fetches
    settings: Settings = field(default_factory=Settings)  # the draft's own


NO_DRAFTING = Drafting()


def drafting_of(settings: Settings, traits: Traits) -> Drafting:
    if not (settings.extra or settings.mtp or settings.draft_model):
        return NO_DRAFTING
    own, kinds, length = [], "", traits.usual_draft_tokens
    if traits.drafts_inherit_cache_types:
        own = ["-ctk", settings.cache_type_k, "-ctv", settings.cache_type_v]
    for first, *values in flag_groups(settings.extra):
        name, values = flag_name(first), [*first.split("=", 1)[1:], *values]
        if name in _DRAFTS_OWN:
            own += [_DRAFTS_OWN[name], *values]
        elif name == "--spec-type":
            kinds += " ".join(values)
        elif name in _LENGTH_FLAGS:
            with suppress(ValueError, IndexError):  # the engine will name a slip
                length = max(int(values[0]), 0)
    if stated := re.search(r"n_max=(\d{1,4})", kinds):
        length = int(stated[1])
    try:
        flags = parse_flags(own, family=traits.name)
    except InputError as error:
        raise InputError(f"Among the draft's flags: {error}") from None
    rolls_back = settings.mtp or bool(_ROLLING_BACK.search(kinds))
    by_model = length if rolls_back or settings.draft_model or flags.model else 0
    most_tokens = max(by_model, _NGRAM_TOKENS if "ngram" in kinds else 0)
    return Drafting(most_tokens, length if rolls_back else 0, flags.model, flags.settings)
