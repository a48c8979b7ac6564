"""What a text shows, beyond its flags, that keeps its runs from calibrating."""

from typing import get_args

from llamaplan.basics.text import printable
from llamaplan.cost import Layout
from llamaplan.domain.machine import Backend
from llamaplan.importing.found import StatedSeries
from llamaplan.importing.models import unlike_name

_BACKENDS = {
    **{name.lower(): name for name in "CUDA ROCm Vulkan Metal SYCL OpenCL MUSA Kompute".split()},
    "hip": "ROCm",
    "mtl": "Metal",
}


def doubt_about(series: StatedSeries, layout: Layout) -> str:
    """A clause with the next step, or "" where there is no doubt."""
    if name := unlike_name(series.model, layout.setup.model):
        return printable(
            f"it ran {name}, which reads as another model than {layout.setup.model.name}; "
            "give that file as --model"
        )
    if cause := _other_backend(series, layout):
        return cause
    if series.loaded_a_draft:
        return "it ran with drafts, whose gain depends on the text"
    if series.may_overlap and (slots := series.settings.slots or 1) > 1:
        return (
            f"its server had {slots} slots, and the text does not show how many were busy; "
            "import the whole log, or add -- -np 1 if the requests came one at a time"
        )
    if all(point.probe.sequences > 1 for point in series.points):
        return (
            "no row is of one user, so the cost of sharing cannot be told from the machine's "
            "speed; measure one user too"
        )
    return ""


def _other_backend(series: StatedSeries, layout: Layout) -> str | None:
    hardware = series.hardware
    used = {_BACKENDS[b] for b in hardware.backends or hardware.logged_backends if b in _BACKENDS}
    # ROCm runs CUDA's code, and some builds print CUDA for it.
    possible = used | {"ROCm"} if "CUDA" in used else used
    for gpu in (site.device for site in layout.placement.sites):
        if used and not gpu.address and gpu.backend not in possible:
            backend = min(used)
            cause = f"it ran on {backend}, and plans use the {gpu.name} with {gpu.backend}"
            if backend in get_args(Backend):
                cause += f"; for that build, put {backend.lower()} after the name in --gpu"
            return printable(cause)
    return None
