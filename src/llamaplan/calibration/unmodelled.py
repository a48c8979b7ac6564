"""Flags under which a run's speed says nothing of its machine."""

import re
from collections.abc import Iterator

from llamaplan.basics.text import printable
from llamaplan.cost import Layout
from llamaplan.dialects.drafting import drafting_of
from llamaplan.dialects.words import named_values
from llamaplan.domain import Settings

# These change the work of a token, or the cores that do it, and the cost model has no term for it.
_FLAGS = frozenset(
    (
        "--override-kv --lora --lora-scaled -ncffn -ctk-first -ctk-last -ctv-first -ctv-last "
        "-C --cpu-mask -Cr --cpu-range -Cb --cpu-mask-batch -Crb --cpu-range-batch --max-gpu "
        "--grammar --grammar-file -j --json-schema -jf --json-schema-file"
    ).split()
)
_VARIABLES = re.compile(r"GGML_\w*(DISABLE|FORCE|UNIFIED_MEMORY|PREFER_HOST)\w*")
_HARMLESS_KEYS = ("tokenizer.", "general.name")  # of --override-kv


def why_unmodelled(layout: Layout, *, is_imported: bool) -> str | None:
    """As a clause. Only llamaplan's own runs record what their drafts or expert cache achieved."""
    settings = layout.settings
    if flags := " ".join(dict.fromkeys(_unmodelled_flags(settings))):
        return printable(f"the cost model leaves out the effect of {flags}")
    modelled_splits = ("layer", "none", layout.traits.tensor_split_mode)
    if settings.split_mode not in modelled_splits and len(layout.placement.sites) > 1:
        return printable(f"the cost model leaves out the effect of -sm {settings.split_mode}")
    if not is_imported:
        return None
    drafting = drafting_of(settings, layout.traits)
    if drafting.most_tokens or drafting.repo or settings.draft_model or settings.mtp:
        return "it ran with drafts, whose gain depends on the text"
    if layout.expert_cache.size_mib:
        return "it ran with an expert cache, whose gain depends on the text"
    return None


def _unmodelled_flags(settings: Settings) -> Iterator[str]:
    for flag, values in named_values(settings.extra):
        keys = ",".join(values).split(",")
        is_harmless = flag == "--override-kv" and all(k.startswith(_HARMLESS_KEYS) for k in keys)
        if flag in _FLAGS and not is_harmless:
            yield flag
    yield from (name for name, _ in settings.environment if _VARIABLES.fullmatch(name))
