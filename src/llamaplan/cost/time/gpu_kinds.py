"""How well each backend's kernels use each maker's GPUs, against CUDA's on NVIDIA's."""

from typing import Literal, NamedTuple

from llamaplan.cost.constants import Rates
from llamaplan.domain import Device
from llamaplan.machine.catalogue.generations import generation_of

GpuKind = Literal["CUDA", "Metal", "ROCm", "Vulkan", "Intel"]


class KernelFactors(NamedTuple):
    launch_cost: float = 1.0
    matrix_speed: float = 1.0
    attention_speed: float = 1.0


def kind_of(device: Device) -> GpuKind:
    """A remote GPU is taken for what most are."""
    if device.backend in ("CUDA", "RPC"):
        return "CUDA"
    if device.backend == "SYCL" or generation_of(device).maker == "intel":
        return "Intel"
    return device.backend if device.backend in ("Metal", "ROCm") else "Vulkan"


def kernel_factors(device: Device, rates: Rates) -> KernelFactors:
    """Intel's are factors on those of ROCm and Vulkan, so thin data leaves them near those."""
    kind = kind_of(device)
    if kind == "CUDA":
        return KernelFactors()
    if kind == "Metal":
        return KernelFactors(rates["metal_launch"], rates["metal_matrix"])
    matrix, attention = rates["gpu_other_matrix"], rates["gpu_other_attention"]
    if kind != "Intel":
        return KernelFactors(rates["rocm_launch"] if kind == "ROCm" else 1.0, matrix, attention)
    launch = rates["intel_launch"] * (
        rates["intel_vulkan_launch"] if device.backend == "Vulkan" else 1
    )
    return KernelFactors(
        launch, matrix * rates["intel_matrix"], attention * rates["intel_attention"]
    )
