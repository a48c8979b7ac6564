"""Weights that the engine copies into another layout as it loads them."""

from llamaplan.cost.setup import Layout
from llamaplan.domain import FLOAT_TYPES

ARM_ISAS = ("neon", "i8mm")
_VECTOR_FEATURES = {"AVX2", "AVX512", "NEON", "SVE", "RISCV_V", "VSX", "VXE", "LASX"}
_REPACKED_BY_DEFAULT = ("q4_0", "iq4_nl", "mxfp4")
_REPACKED_ON_ARM = ("q5_K", "q6_K", "q8_0")


def lacks_vector_code(features: tuple[str, ...] | None) -> bool:
    return features is not None and not _VECTOR_FEATURES.intersection(features)


def is_repacked(layout: Layout, type_name: str) -> bool:
    """Held in a layout for the CPU's tiled kernels, which no GPU kernel reads."""
    settings = layout.settings
    if not layout.traits.repacks_by_default:
        return bool(settings.repack) and type_name not in FLOAT_TYPES
    has_gpu = any(not site.device.address for site in layout.placement.sites)
    return (
        _has_repacked_form(layout, type_name)
        and settings.repack is not False
        and not (has_gpu and settings.pinned_host)
        and not lacks_vector_code(layout.setup.build.cpu_features)
    )


def _has_repacked_form(layout: Layout, type_name: str) -> bool:
    if type_name == "q4_K":
        return layout.traits.has("repacks_k_quants")
    if type_name in _REPACKED_ON_ARM and layout.setup.machine.cpu.isa in ARM_ISAS:
        return layout.traits.has("repacks_more_on_arm")
    return type_name in _REPACKED_BY_DEFAULT
