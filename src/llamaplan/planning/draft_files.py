"""What drafts for a model, where flags ask for it: a block in its file, a side file, or the block
of another release."""

from dataclasses import replace

from llamaplan.basics.sizes import GIB
from llamaplan.basics.text import last_name
from llamaplan.cost import Setup
from llamaplan.dialects.draft_spelling import with_drafting
from llamaplan.dialects.drafting import KIND_WORDS, drafting_of
from llamaplan.dialects.support import drafts_with_mtp, first_drafting_builds, in_words
from llamaplan.domain import CodedWarning, DraftFile, Settings, Warn
from llamaplan.model.catalogue.models import mtp_release

_LEFT_OFF = "A plan leaves it off"


def with_draft_file(setup: Setup, settings: Settings) -> tuple[Setup, CodedWarning | None]:
    """A file that the flags name is not opened here."""
    drafting, model = drafting_of(settings, setup.traits), setup.model
    kind = drafting.kind
    if settings.draft_model or drafting.repo:
        return replace(setup, side_draft=None if setup.draft else _named(setup, settings)), None
    if kind is None:
        return setup, None
    if kind == "mtp":
        return _with_mtp(setup)
    if side := fetched_side(setup, kind):
        return replace(setup, side_draft=side), Warn.DRAFT_SIDE_FILE(
            kind=KIND_WORDS[kind], path=side.path, repo=side.repo, gib=side.size_bytes / GIB
        )
    sides = [side for side in model.drafts if side.kind == kind]
    remedy = download_step(sides) if sides else "Give one to -md"
    return setup, Warn.NO_DRAFT_FILE(kind=KIND_WORDS[kind], remedy=remedy)


def _with_mtp(setup: Setup) -> tuple[Setup, CodedWarning | None]:
    model = setup.model
    side = None if model.mtp_blocks else fetched_side(setup, "mtp")
    release = None if model.mtp_blocks or side else mtp_release(model)
    if not (model.mtp_blocks or side or release):
        sides = [draft for draft in model.drafts if draft.kind == "mtp"]
        remedy = download_step(sides) if sides else "Name a GGUF that has one"
        return setup, Warn.NO_MTP_BLOCK(model=model.label, remedy=f"{_LEFT_OFF}. {remedy}")
    if not drafts_with_mtp(setup.build, model.architecture):
        firsts = first_drafting_builds(model.architecture)
        remedy = f"It takes at least {in_words(firsts)}" if firsts else "No engine is known to"
        return setup, Warn.NO_MTP_DRAFTING(
            engine=setup.build.label, remedy=f"{_LEFT_OFF}. {remedy}"
        )
    if side is None:
        return replace(setup, model=release or model), None
    return replace(setup, side_draft=side), Warn.MTP_SIDE_FILE(
        model=model.label, path=side.path, repo=side.repo, gib=side.size_bytes / GIB
    )


def download_step(sides: list[DraftFile]) -> str:
    smallest = min(sides, key=lambda side: side.size_bytes)
    return f"Download {smallest.path} from {smallest.repo}, and give it to -md"


def fetched_side(setup: Setup, kind: str) -> DraftFile | None:
    """With -hf, the server takes a file of the model's own repo whose name starts with the kind.

    It takes the one nearest to the model's quant, so seldom an unquantized one.
    """
    model = setup.model
    can_fetch = (
        setup.traits.downloads_models if kind == "mtp" else setup.traits.has("fetches_any_draft")
    )
    if model.path or not can_fetch:
        return None
    sides = [
        side
        for side in model.drafts
        if side.repo == (model.hf_ref or "").partition(":")[0]
        and last_name(side.path).startswith(f"{kind}-")
    ]
    return max(sides, key=lambda side: ("F16" not in side.path, side.size_bytes), default=None)


def _named(setup: Setup, settings: Settings) -> DraftFile | None:
    """The catalogue knows the size of a published draft that is not here yet."""
    name = last_name(settings.draft_model or "")
    return next((side for side in setup.model.drafts if last_name(side.path) == name), None)


def without_lacking_mtp(setup: Setup, settings: Settings) -> Settings:
    """`setup` is one that `with_draft_file` gave."""
    drafting = drafting_of(settings, setup.traits)
    has_mtp = setup.model.mtp_blocks or setup.side_draft
    works = has_mtp and drafts_with_mtp(setup.build, setup.model.architecture)
    if not settings.mtp or works or settings.draft_model or drafting.repo:
        return settings
    return with_drafting(settings, replace(drafting, kind=None), setup.traits)
