"""The flags for speculation, written for a build. ik gives each kind a stage of its own, and
llama.cpp lists the kinds."""

import re
from dataclasses import replace

from llamaplan.dialects.drafting import (
    BLOCK_KINDS,
    CHOOSING_FLAGS,
    DRAFTS_OWN,
    KIND_WORDS,
    NGRAM,
    NGRAM_TOKENS,
    OLD_LENGTH_FLAGS,
    Drafting,
    can_draft,
    drafting_of,
    is_drafting_flag,
)
from llamaplan.dialects.traits import Traits
from llamaplan.dialects.words import flag_groups, flag_name, flags_where, named_values
from llamaplan.domain import Settings


def drafting_flags(drafting: Drafting, traits: Traits) -> list[str]:
    """The kinds and their lengths. The draft's file and its own flags are not among them."""
    kind, tokens, confidence = drafting.kind, drafting.tokens, drafting.least_confidence
    if traits.stages_drafts:
        stages = [f"{drafting.ngram}:n_max={drafting.ngram_tokens}"] if drafting.ngram else []
        stages += [f"{kind}:n_max={tokens},p_min={confidence:g}"] if kind else []
        return [word for stage in stages for word in ("--spec-type", stage)]
    ngram = NGRAM if drafting.ngram == "suffix" else drafting.ngram
    if not traits.has("names_draft_kinds"):
        words = ["--spec-type", ngram] if ngram else []
        length = "--spec-draft-n-max" if traits.has("renames_draft_flags") else "--draft-max"
        numbers = [length, str(tokens), "--draft-p-min", f"{confidence:g}"]
        return words + numbers if kind else words
    names = [ngram, kind and f"draft-{'simple' if kind == 'draft' else kind}"]
    words = ["--spec-type", ",".join(filter(None, names))] if any(names) else []
    if kind:  # a least confidence is always written: its default has changed between builds
        words += ["--spec-draft-n-max", str(tokens), "--spec-draft-p-min", f"{confidence:g}"]
    if ngram == NGRAM and drafting.ngram_tokens != NGRAM_TOKENS:
        most, least = drafting.ngram_tokens, drafting.ngram_tokens * 3 // 4  # as its defaults are
        words += ["--spec-ngram-mod-n-max", str(most), "--spec-ngram-mod-n-min", str(least)]
    return words


def with_drafting(settings: Settings, drafting: Drafting, traits: Traits) -> Settings:
    """With these kinds and lengths in place of any that it has."""
    others = flags_where(settings.extra, lambda flag: flag_name(flag) not in CHOOSING_FLAGS)
    extra = (*others, *drafting_flags(drafting, traits))
    return replace(settings, mtp=drafting.kind == "mtp", extra=extra)


def without_drafts(settings: Settings) -> Settings:
    extra = flags_where(settings.extra, lambda flag: not is_drafting_flag(flag))
    return replace(settings, mtp=False, draft_model=None, extra=extra)


def is_spelled_in_stages(settings: Settings) -> bool | None:
    """ik's way, or llama.cpp's. None where both read the flags."""
    for name, values in named_values(settings.extra):
        text = "".join(values)
        if name == "--spec-type" and (":" in text or text in ("draft", *BLOCK_KINDS, "suffix")):
            return True
        if name == "--spec-type" and ("," in text or text.startswith("draft-")):
            return False
        if name in CHOOSING_FLAGS - {"--spec-type"}:
            return False
    return None


def has_old_lengths(settings: Settings) -> bool:
    """Those that both families refuse since May 2026."""
    return any(name in OLD_LENGTH_FLAGS for name, _ in named_values(settings.extra))


def respelled(settings: Settings, source: Traits, target: Traits) -> tuple[Settings, list[str]]:
    """The same drafts for another build, with the source's defaults spelled out. Also what of
    them is lost."""
    drafting, lost = drafting_of(settings, source), []
    if drafting.kind not in (None, "mtp") and not can_draft(drafting.leading_kind, target):
        lost.append(f"{KIND_WORDS[drafting.leading_kind]} drafts")
        drafting, settings = replace(drafting, kind=None), replace(settings, draft_model=None)
    extra: list[str] = []
    for (name, values), group in zip(
        named_values(settings.extra), flag_groups(settings.extra), strict=True
    ):
        if name == "--spec-type":
            options = "".join(values).partition(":")[2].split(",")
            lost += [o for o in options if o and not re.match("n.max=|p.min=", o)]
        elif name in DRAFTS_OWN:
            extra += [DRAFTS_OWN[name][1], *values]
        elif not is_drafting_flag(name):
            extra += group
        elif name not in CHOOSING_FLAGS:
            lost.append(" ".join(group))
    return with_drafting(replace(settings, extra=tuple(extra)), drafting, target), lost
