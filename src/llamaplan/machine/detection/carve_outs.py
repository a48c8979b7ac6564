"""RAM that the firmware gives to an integrated GPU, and that the system therefore does not see."""

from collections.abc import Sequence

from llamaplan.machine.assembly.devices import DEFAULT_SHARE_OF_REST
from llamaplan.machine.detection.facts import AmdMemory, HostFacts
from llamaplan.machine.detection.listed import ListedDevice

_STEP_MIB = 512  # firmware offers sizes in such steps, and keeps a little more for itself
_SAME_SIZE = 0.04


def carved_mib(row: ListedDevice, cards: Sequence[ListedDevice], facts: HostFacts) -> float:
    if memory := amd_memory(row, cards, facts):
        return memory.own_mib
    if facts.hidden_mib is not None:
        return facts.hidden_mib // _STEP_MIB * _STEP_MIB
    seen_mib = facts.ram_gib * 1024
    if row.total_mib <= seen_mib or not _is_amd(row):
        return 0.0
    # With no word from the system: what the GPU has beyond its usual part of the RAM in sight.
    borrowed_mib = seen_mib * DEFAULT_SHARE_OF_REST if row.backend == "Vulkan" else 0.0
    return (row.total_mib - borrowed_mib) // _STEP_MIB * _STEP_MIB


def amd_memory(
    row: ListedDevice, cards: Sequence[ListedDevice], facts: HostFacts
) -> AmdMemory | None:
    """The driver's entry for an integrated GPU: one that no listed card accounts for."""
    entries = list(facts.amd_memories) if _is_amd(row) else []
    for size_mib in (card.total_mib for card in cards if _is_amd(card)):
        same = [entry for entry in entries if abs(entry.own_mib - size_mib) < _SAME_SIZE * size_mib]
        if same and len(entries) > 1:
            entries.remove(same[0])
    return min(entries, key=lambda entry: abs(sum(entry) - row.total_mib), default=None)


def _is_amd(row: ListedDevice) -> bool:
    return any(word in row.description.lower() for word in ("amd", "radeon"))
