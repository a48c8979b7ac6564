"""Weights that the engine copies into another layout as it loads them."""

from llamaplan.cost.setup import Layout
from llamaplan.domain import FLOAT_TYPES

_VECTOR_FEATURES = {"AVX2", "AVX512", "NEON", "SVE", "RISCV_V", "VSX", "VXE", "LASX"}
_REPACKED_BY_DEFAULT = ("q4_0", "q4_K", "iq4_nl", "mxfp4")


def lacks_vector_code(features: tuple[str, ...] | None) -> bool:
    return features is not None and not _VECTOR_FEATURES.intersection(features)


def is_repacked(layout: Layout, type_name: str) -> bool:
    """Held in a layout for the CPU's tiled kernels, which no GPU kernel reads."""
    settings = layout.settings
    if not layout.traits.repacks_by_default:
        return bool(settings.repack) and type_name not in FLOAT_TYPES
    has_gpu = any(not site.device.address for site in layout.placement.sites)
    return (
        type_name in _REPACKED_BY_DEFAULT
        and settings.repack is not False
        and not (has_gpu and settings.pinned_host)
        and not lacks_vector_code(layout.setup.build.cpu_features)
    )
