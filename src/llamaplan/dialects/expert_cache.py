"""The flags of the GPU's cache of experts. They stay among a command's extra flags."""

from contextlib import suppress
from dataclasses import dataclass

from llamaplan.dialects.traits import traits_of
from llamaplan.dialects.words import named_values
from llamaplan.domain import Build, Settings

SIZE_FLAG, CPU_SHARE_FLAG = "--moe-cache-mib", "--moe-cache-cpu-share"
EXPERT_CACHE_FLAGS = (SIZE_FLAG, CPU_SHARE_FLAG)
_MOST_MIB = 2**24


@dataclass(frozen=True, slots=True)
class ExpertCache:
    size_mib: int = 0
    cpu_share: float = 0.0  # of the misses: computed on the CPU, and not uploaded

    @property
    def flags(self) -> tuple[str, ...]:
        share = (CPU_SHARE_FLAG, f"{self.cpu_share:g}") if self.cpu_share else ()
        return (SIZE_FLAG, str(self.size_mib), *share)


def expert_cache_of(settings: Settings) -> ExpertCache:
    size_mib, cpu_share = 0, 0.0
    for name, values in named_values(settings.extra):
        with suppress(ValueError, IndexError):  # the engine will name a slip
            if name == SIZE_FLAG:
                size_mib = min(max(int(values[0]), 0), _MOST_MIB)
            elif name == CPU_SHARE_FLAG and 0 <= float(values[0]) <= 1:
                cpu_share = float(values[0])
    return ExpertCache(size_mib, cpu_share)


def lists_expert_cache(build: Build) -> bool:
    """A build that is only described lists nothing."""
    return SIZE_FLAG in build.server_options


def has_cpu_share(build: Build) -> bool:
    return CPU_SHARE_FLAG in build.server_options or traits_of(build).has("expert_cache_cpu_share")
