"""The cost of starting a GPU's many small kernels, and of handing it a token."""

from llamaplan.cost.caches import has_latent_cache
from llamaplan.cost.constants import Rates, slower_of
from llamaplan.cost.setup import Layout
from llamaplan.cost.time.host import host_slowness
from llamaplan.cost.time.work import DeviceWork
from llamaplan.domain import Device
from llamaplan.machine.catalogue.generations import generation_of

_USUAL_GHZ = 2.0
_MOST_ENGINE_YEARS = 2


class Launches:
    def __init__(self, layout: Layout, rates: Rates, device: Device, launch_cost: float) -> None:
        self.layout, self.rates, self.device = layout, rates, device
        self.generation, machine = generation_of(device), layout.setup.machine
        clock = _USUAL_GHZ / (device.clock_ghz or _USUAL_GHZ)
        self.gpu_slowness: float = (
            launch_cost
            * clock ** rates["gpu_clock_power"]
            * rates["gpu_generation_age"] ** self.generation.age_years
        )
        # Windows passes every submission through its own scheduler.
        submit = rates["windows_submit"] if machine.system == "windows" else 1
        self.host_slowness = host_slowness(machine, rates) * submit
        waits = rates["other_hop"] if device.backend in ("Vulkan", "SYCL") else 1
        self.hop_s = 2 * rates["hop_us"] / 1e6 * waits * self.host_slowness

    def seconds(self, work: DeviceWork, tokens: int) -> float:
        rates, model, traits = self.rates, self.layout.setup.model, self.layout.traits
        # A block's routing stays with its attention even when its experts are elsewhere.
        routed = (work.mixer_layers + work.ffn_layers) / 2 if model.expert_count else 0
        age_years = min(traits.age_years, _MOST_ENGINE_YEARS)
        routing_us = rates["gpu_routing_us"] * rates["gpu_routing_age"] ** age_years
        layer_us = rates["gpu_layer_us"] * (
            1 if self.layout.flash else rates["gpu_plain_attention"]
        )
        if has_latent_cache(model):
            layer_us = layer_us * rates["gpu_latent_attention"]
        usual_us: float = work.mixer_layers * layer_us + routed * routing_us
        usual_us = usual_us * (rates["gpu_unfused"] if tokens > 1 else 1)
        usual_us = usual_us * (rates["ik_gpu_launch"] if traits.has_iqk_kernels else 1)
        launch_us = usual_us * self.gpu_slowness
        if self._is_fed_kernel_by_kernel(work):
            launch_us = slower_of(launch_us, usual_us * self.host_slowness)
        # Metal never waited for the host to pick the experts.
        if routed and not traits.has("routing_on_device") and self.device.backend != "Metal":
            launch_us = launch_us + work.ffn_layers * rates["gpu_expert_sync_us"]
        return launch_us / 1e6

    def _is_fed_kernel_by_kernel(self, work: DeviceWork) -> bool:
        """Vulkan and Metal submit whole buffers, and CUDA replays a graph where it can."""
        if self.device.backend != "CUDA":
            return self.device.backend in ("ROCm", "SYCL")
        traits, graphs = self.layout.traits, self.generation.graphs
        return not (
            (graphs == "yes" or (graphs == "late" and traits.has("graphs_before_ampere")))
            and (not self.layout.experts_used or traits.has("graphs_for_experts"))
            and (work.entries <= 1 or traits.has("graphs_for_splits"))
        )
