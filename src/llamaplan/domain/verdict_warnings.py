"""Which warnings bear on a verdict."""

from collections.abc import Iterable

from llamaplan.domain.warnings import Warn, warning_codes

# The engine refuses to start with these, however much memory there is.
_BLOCKERS = (
    Warn.QUANTIZED_V_NEEDS_FLASH,
    Warn.UNEQUAL_LATENT_TYPES,
    Warn.SPLIT_REFUSED,
    Warn.SPLIT_NEEDS_FLASH,
    Warn.EXPERT_CACHE_REFUSED,
    Warn.ROW_SPLIT_REFUSED,
)
# What can overturn a verdict is said beside it, and not among the warnings at the end.
_BESIDE_VERDICT = (
    *_BLOCKERS,
    Warn.SLOT_TOO_SMALL,
    Warn.CONTEXT_TINY,
    Warn.NO_GPU,
    Warn.BUSY_MACHINE,
    Warn.DESKTOP_CARD_TAKEN,
    Warn.HUB_UNREACHABLE,
    Warn.CONTEXT_FROM_FLAGS,
    Warn.ENGINE_CANNOT_LOAD,
    Warn.ENGINE_PASSED_OVER,
    Warn.NO_FILE_OF_THAT_NAME,
    Warn.HARDWARE_GUESSED,
    Warn.GPU_UNUSED,
    Warn.GPU_SIZE_GUESSED,
    Warn.SHARE_ASSUMED,
    Warn.SHARE_HOLDS_BACK,
    Warn.PAGED,
    Warn.MEASURED_FAR,
    Warn.FLAGS_LOST,
    Warn.FLAGS_NOT_MODELLED,
    Warn.FLAG_MISSPELT,
    Warn.LAUNCHER_LEFT_OUT,
    Warn.NOT_RESOLVED,
    Warn.LINE_NOT_CONTINUED,
    Warn.STRAY_WORD,
    Warn.FIRST_COMMAND_TAKEN,
    Warn.LIMITS_NOT_MODELLED,
    Warn.CONTAINER_LACKS_GPU,
    Warn.OTHER_MODEL,
    Warn.NO_COMMAND,
    Warn.MACHINE_FROM_LOG,
    Warn.NOTHING_USABLE,
)


def blocks_loading(warnings: Iterable[str]) -> bool:
    return not {warning.code for warning in _BLOCKERS}.isdisjoint(warning_codes(warnings))


def beside_verdict(warnings: Iterable[str]) -> tuple[list[str], list[str]]:
    """Those that belong there, and the rest."""
    codes = {warning.code for warning in _BESIDE_VERDICT}
    texts = list(dict.fromkeys(warnings))
    beside = [text for text in texts if warning_codes([text])[0] in codes]
    return beside, [text for text in texts if text not in beside]
