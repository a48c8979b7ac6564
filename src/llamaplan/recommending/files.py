"""The catalogue's files that can be downloaded, with what their sizes alone tell."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from math import inf

from llamaplan.basics.sizes import MIB
from llamaplan.cost.memory.room import overhead_mib, pool_mib
from llamaplan.cost.residency import miss_share
from llamaplan.cost.time.misses import PAGE_LOCALITY
from llamaplan.domain import Machine, Quality
from llamaplan.model.catalogue.entries import MTP_SUFFIX, CatalogueEntry, Download, all_entries
from llamaplan.model.catalogue.weights import WeightCounts, weight_counts
from llamaplan.model.quality import OUTDATED_QUANTS, Board, board_for, quality_of
from llamaplan.model.quants.rules import keeps_fp4

_TABLE_BITS, _TABLE_BITS_UP_TO = 4.5, 6.5  # a lookup table's, in files of up to so many
_MOST_GBS_A_CORE = 40
_MOST_FROM_DRAFTS = 2.0  # over the bandwidth equation, of which a plain run reaches four fifths
_WORTH_SAVING = 0.95
_LEAST_READ = 0.8  # of the active weights' mean size: the embeddings among them are not read


@dataclass(frozen=True, eq=False)
class PublishedFile:
    name: str
    quant: str
    context_length: int
    weights: WeightCounts
    bits: float  # of a weight, outside any lookup table that may stay on the disk
    has_drafts: bool
    quality: Quality
    grade: float  # its score, in units of KLD. Without a rating, the deduction alone.

    @property
    def memory_bytes(self) -> float:
        return (self.weights.total - self.weights.lazy) * self.bits / 8

    def may_fit(self, machine: Machine) -> bool:
        """False is sure, and true takes a plan to bear out."""
        return bool(machine.disk) or self.memory_bytes / MIB < _all_memory_mib(machine)

    def least_token_s(self, machine: Machine) -> float:
        """If reading the weights were all, with the most read of them in the fastest memory."""
        cards = [gpu for gpu in machine.gpus if not gpu.shares_host_ram]
        cards_mib = sum(gpu.memory_mib - overhead_mib(gpu, machine) for gpu in cards)
        stores = [
            (max(cards_mib, 0) * MIB, sum(gpu.bandwidth_gbs for gpu in cards)),
            (inf, _most_ram_gbs(machine)),
        ]
        weights, seconds = self.weights, 0.0
        for count, share in ((weights.dense, 1.0), (weights.experts, weights.expert_share)):
            left_bytes = count * self.bits / 8
            for index, (room_bytes, rate_gbs) in enumerate(stores):
                if held_bytes := min(left_bytes, room_bytes):
                    seconds += held_bytes * share / (rate_gbs * 1e9)
                    stores[index] = (room_bytes - held_bytes, rate_gbs)
                    left_bytes -= held_bytes
        seconds += self._paging_s(machine)
        return seconds * _LEAST_READ / (_MOST_FROM_DRAFTS if self.has_drafts else 1)

    def _paging_s(self, machine: Machine) -> float:
        """For the experts of one token that are not in memory."""
        expert_bytes = self.weights.experts * self.bits / 8
        paged_bytes = min(self.memory_bytes - _all_memory_mib(machine) * MIB, expert_bytes)
        if machine.disk is None or paged_bytes <= 0:
            return 0.0
        share = self.weights.expert_share
        missed = miss_share(1 - paged_bytes / expert_bytes, share, PAGE_LOCALITY)
        return expert_bytes * share * missed / (machine.disk.read_gbs * 1e9)


def _all_memory_mib(machine: Machine) -> float:
    cards_mib = sum(gpu.memory_mib for gpu in machine.gpus if not gpu.shares_host_ram)
    return pool_mib(machine) + cards_mib


def _most_ram_gbs(machine: Machine) -> float:
    if any(gpu.shares_host_ram for gpu in machine.gpus):
        return machine.ram.bandwidth_gbs
    cpu = machine.cpu
    return min(machine.ram.bandwidth_gbs, cpu.fabric_gbs or inf, cpu.cores * _MOST_GBS_A_CORE)


def published_files(board: Board) -> list[PublishedFile]:
    """Each model's, smallest first. A plan takes a release with an MTP block by itself."""
    entries = {entry.name: entry for entry in all_entries()}
    # Of two names for one repo, the later says which release it is.
    by_repos = {
        frozenset(download.repo for download in entry.downloads.values()): entry
        for entry in entries.values()
        if entry.downloads and not entry.adds_mtp_block
    }
    return [file for entry in by_repos.values() for file in _files_of(entry, board, entries)]


def smallest_file(entry: CatalogueEntry) -> PublishedFile | None:
    return next(_files_of(entry, board_for(None), ()), None)


def _files_of(
    entry: CatalogueEntry, board: Board, names: Collection[str]
) -> Iterator[PublishedFile]:
    weights = weight_counts(entry)
    context_length = entry.plan.metadata.count("context_length", limit=2**32)
    metadata = entry.plan.metadata
    has_mtp = metadata.blocks > metadata.main_blocks or entry.name + MTP_SUFFIX in names
    has_drafts = has_mtp or bool(entry.drafts)
    for download in entry.downloads.values():
        if _is_offered(entry, download):
            bits = _bits(weights, download.size_bytes)
            quality = quality_of(entry.name, bits, board)
            grade = (quality.rating or 0) / board.points_per_kld - quality.kld
            yield PublishedFile(
                entry.name,
                download.quant,
                context_length,
                weights,
                bits,
                has_drafts,
                quality,
                grade,
            )


def _is_offered(entry: CatalogueEntry, download: Download) -> bool:
    is_outdated = download.quant in OUTDATED_QUANTS and download.quant != entry.default_quant
    return not is_outdated and not _saves_nothing(entry, download)


def _saves_nothing(entry: CatalogueEntry, download: Download) -> bool:
    """Where experts stay in their 4 bits, a lower quant only harms the few other tensors."""
    usual = entry.downloads.get(entry.default_quant)
    is_close = usual and _WORTH_SAVING < download.size_bytes / usual.size_bytes < 1
    return bool(is_close) and keeps_fp4(entry.plan, "q8_0")


def _bits(weights: WeightCounts, size_bytes: int) -> float:
    mean_bits = 8 * size_bytes / weights.total
    table_bits = _TABLE_BITS if mean_bits < _TABLE_BITS_UP_TO else mean_bits
    return (8 * size_bytes - weights.lazy * table_bits) / (weights.total - weights.lazy)
