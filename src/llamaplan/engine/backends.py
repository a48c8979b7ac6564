"""The backends that an engine was built with, and why one may show no GPU."""

import re
import sys

from llamaplan.basics.text import printable
from llamaplan.domain import Build
from llamaplan.engine.devices import Listing

_INSTALL = "`llamaplan engine install` fetches a build for this machine"
_BY_LIBRARY = {
    "cuda": "CUDA",
    "hip": "ROCm",
    "vulkan": "Vulkan",
    "metal": "Metal",
    "sycl": "SYCL",
    "opencl": "OpenCL",
    "musa": "MUSA",
    "rpc": "RPC",
}
_BY_DEVICE = {"MTL": "Metal", "GPUOpenCL": "OpenCL"}


def backends_of(build: Build, listing: Listing) -> tuple[str, ...]:
    """From its devices, its log and its libraries: a backend that fails to load lists nothing."""
    prefixes = (row.engine_name.rstrip("0123456789") for row in listing.devices or ())
    found = [_BY_DEVICE.get(prefix, prefix) for prefix in prefixes]
    found += re.findall(r"failed to initialize (CUDA|ROCm)", listing.log)
    libraries = re.findall(r"ggml-([a-z]+)\.", _file_names(build))
    found += [backend for library, backend in _BY_LIBRARY.items() if library in libraries]
    found += ["RPC"] if "--rpc" in build.server_options else []
    return tuple(dict.fromkeys(["CPU", *found]))


def why_unseen(build: Build, listing: Listing) -> str:
    """The likely cause, and its cure, if the engine lacks a GPU that the machine has."""
    backends = set(backends_of(build, listing)) - {"CPU", "RPC"}
    if failed := re.search(r"failed to initialize (CUDA|ROCm): (.{1,200})", listing.log):
        cure = "Update the driver" if "insufficient" in failed[2] else "Check the driver"
        return f"{failed[1]} did not start ({printable(failed[2].strip())}). {cure}; or {_INSTALL}."
    has_cuda_device = any(row.engine_name.startswith("CUDA") for row in listing.devices or ())
    if "CUDA" in backends and not has_cuda_device:
        if sys.platform == "win32" and "cudart" not in _file_names(build):
            return (
                "its CUDA backend cannot load without the CUDA runtime, which is a download of its "
                f"own. Unpack the release's cudart zip into {build.folder}; or {_INSTALL}."
            )
        return (
            "its CUDA backend did not load, most likely for want of the CUDA runtime (cudart and "
            f"cuBLAS) that it was built for. Install that; or {_INSTALL}."
        )
    if not backends:
        return f"it was built for the CPU alone. {_INSTALL}."
    return f"it has only {' and '.join(sorted(backends))}, with no driver for it. {_INSTALL}."


def _file_names(build: Build) -> str:
    folders = (build.folder, build.folder.parent / "lib") if build.folder else ()
    patterns = ("*ggml-*", "*cudart*")
    return " ".join(p.name for folder in folders for glob in patterns for p in folder.glob(glob))
