"""Where each tensor is."""

from dataclasses import dataclass

from llamaplan.domain.machine import Device

HOST = "Host"
NOT_LOADED = 255


@dataclass(frozen=True, slots=True)
class Site:
    """A device as one run of the engine names it."""

    name: str  # for -dev: "CUDA0", "RPC1"
    buffer: str  # for -ot: "CUDA0", "RPC0[10.0.0.2:50052]"
    device: Device


@dataclass(frozen=True, slots=True)
class Placement:
    """Where a model lies. A place is one of `gpus`, which index `sites`, or else `host`."""

    sites: tuple[Site, ...]
    # One per block, then the output layer's. A block's cache lives here.
    layer_places: bytes
    # One per tensor of the model, then one for the output layer's copy of tied embeddings.
    tensor_places: bytes
    context: int
    has_rules: bool = False  # some -ot or --n-cpu-moe is in force, even one that moves nothing

    @property
    def host(self) -> int:
        return len(self.sites)

    @property
    def gpus(self) -> range:
        return range(len(self.sites))

    @property
    def block_places(self) -> bytes:
        return self.layer_places[:-1]

    @property
    def output_place(self) -> int:
        return self.layer_places[-1]

    @property
    def names(self) -> tuple[str, ...]:
        return (*(site.name for site in self.sites), HOST)
