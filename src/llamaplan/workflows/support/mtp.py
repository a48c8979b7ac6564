"""Where a model's MTP is, for flags that ask for it: in its file, beside it, or in another."""

from dataclasses import replace

from llamaplan.basics.sizes import GIB, MIB
from llamaplan.cost import Setup
from llamaplan.dialects import flag_groups, flag_name
from llamaplan.dialects.drafting import drafting_of
from llamaplan.dialects.support import drafts_with_mtp, first_drafting_builds, in_words
from llamaplan.domain import CodedWarning, DraftFile, Model, Settings, Warn
from llamaplan.model.catalogue.models import mtp_release

_LEFT_OFF = "A plan leaves it off"


def with_mtp(setup: Setup, settings: Settings) -> tuple[Setup, CodedWarning | None]:
    model = setup.model
    if not settings.mtp or _names_a_draft(setup, settings):
        return setup, None
    sides = sorted((d for d in model.drafts if d.kind == "mtp"), key=lambda d: d.size_bytes)
    fetched = [side for side in sides if _is_fetched_with(model, side, setup)]
    release = None if model.mtp_blocks or fetched else mtp_release(model)
    if not (model.mtp_blocks or fetched or release):
        remedy = "Name a GGUF that has one"
        if sides:
            remedy = f"Download {sides[0].path} from {sides[0].repo}, and give it to -md"
        return setup, Warn.NO_MTP_BLOCK(model=model.label, remedy=f"{_LEFT_OFF}. {remedy}")
    if not drafts_with_mtp(setup.build, model.architecture):
        firsts = first_drafting_builds(model.architecture)
        remedy = f"It takes at least {in_words(firsts)}" if firsts else "No engine is known to"
        return setup, Warn.NO_MTP_DRAFTING(
            engine=setup.build.label, remedy=f"{_LEFT_OFF}. {remedy}"
        )
    if model.mtp_blocks or release:
        return replace(setup, model=release or model), None
    # The engine takes the one nearest to the model's quant, so seldom an unquantized one.
    side = ([side for side in fetched if "F16" not in side.path] or fetched)[-1]
    return replace(setup, side_draft_mib=side.size_bytes / MIB), Warn.MTP_SIDE_FILE(
        model=model.label, path=side.path, repo=side.repo, gib=side.size_bytes / GIB
    )


def without_lacking_mtp(setup: Setup, settings: Settings) -> Settings:
    """`setup` is one that `with_mtp` gave."""
    has_mtp = setup.model.mtp_blocks or setup.side_draft_mib
    can_draft = has_mtp and drafts_with_mtp(setup.build, setup.model.architecture)
    if not settings.mtp or can_draft or _names_a_draft(setup, settings):
        return settings
    extra: list[str] = []
    for flag, *values in flag_groups(settings.extra):
        if flag_name(flag) != "--spec-type":
            extra += [flag, *values]
        elif others := _other_kinds(" ".join(values)):
            extra += [flag, others]
    return replace(settings, mtp=False, extra=tuple(extra))


def _other_kinds(text: str) -> str:
    """llama.cpp lists kinds with commas. ik gives one, and then its own options."""
    kinds = [text] if ":" in text else text.split(",")
    return ",".join(kind for kind in kinds if "mtp" not in kind)


def _names_a_draft(setup: Setup, settings: Settings) -> bool:
    return bool(settings.draft_model or drafting_of(settings, setup.traits).repo)


def _is_fetched_with(model: Model, side: DraftFile, setup: Setup) -> bool:
    """With -hf, the server takes a side file from the model's own repo."""
    is_fetched = model.path is None and setup.traits.downloads_models
    return is_fetched and (model.hf_ref or "").partition(":")[0] == side.repo
