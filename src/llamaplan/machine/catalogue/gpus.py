"""Finding a GPU's name in the catalogue, by the words that tell models apart."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import cast

from llamaplan.domain import Backend
from llamaplan.machine.catalogue.tables import CatalogueRow, read_table
from llamaplan.machine.links import Pcie

_MAKER_BY_WORD = {
    **dict.fromkeys(("nvidia", "geforce", "rtx", "gtx", "tesla", "quadro", "cmp"), "nvidia"),
    **dict.fromkeys(("amd", "radeon", "rx", "instinct", "radv"), "amd"),
    **dict.fromkeys(("intel", "arc"), "intel"),
    "apple": "apple",
}
# Words that a name may have or lack. They only break ties.
_OPTIONAL = {*_MAKER_BY_WORD, "gpu", "graphics", "blackwell", "ai", "jetson"}
# Left over beside a listed name, these make it another model; other words are a board maker's.
_MODEL_WORDS = {"ti", "super", "xt", "xtx", "gre", "laptop", "maxq", "ultra", "max", "pro", "ada"}
_MODEL_WORDS |= {"m", "s", "d"}
_SPELLINGS = (
    (r"\((?:r|tm)\)|[^a-z0-9]+", " "),
    (r"\binno ?3d\b", "inno3"),  # its D would make an RTX 4090 D
    (r"\b(\d+) cores?\b", r"cores\1"),
    (r"\b(rtx|gtx|rx|arc|cmp|pro|vega|wx|titan)(?=[ab]?\d|pro)", r"\1 "),
    (r"\b(mi|[ab](?= \d{3}\b)) (?=\d)", r"\1"),
    (r"\bmax q\b", "maxq"),
    (r"(?<=\d)(?=[a-z])", " "),
    (r"\bti ?(?:s|super)\b", "ti super"),
    (r"\b([24]0[678]0|16[56]0) s\b", r"\1 super"),
    (r"\b([2-5]0[5-9]0(?: ti| super)?) (?:m|(?:with )?maxq)\b", r"\1 laptop"),
    (r"\b(?:mobile|notebook)\b", "laptop"),
    (r"\b(\d{4}) blackwell\b", r"pro \1 blackwell"),
    (r"\ba(\d{4}) ada\b", r"\1 ada"),
    (r"\bsxm\d\b", "sxm"),
)
_SIZE_TOLERANCE = 0.08  # drivers report a little less than the size on the box


@dataclass(frozen=True, slots=True)
class Card:
    name: str
    maker: str
    backend: Backend
    memory_mib: float  # 0 for an integrated GPU
    ram_share: float  # 0 for a card
    bandwidth_gbs: float
    matrix_tflops: float
    clock_ghz: float | None
    has_matrix_units: bool
    pcie: Pcie | None
    c2c_gbs: float | None  # a chip-to-chip link in place of PCIe
    host: str  # the CPU that it comes with
    host_channels: int | None
    guess: str  # why the row is no specification
    is_rebuilt: bool  # with more memory than it is sold with, which its owner would say


@dataclass(frozen=True, slots=True)
class CardMatch:
    card: Card
    is_exact: bool  # False: the name says more, and this is its nearest relative
    other_sizes_gib: tuple[int, ...]
    spare_words: tuple[str, ...]


def maker_of(name: str) -> str:
    return next((_MAKER_BY_WORD[word] for word in _words(name) if word in _MAKER_BY_WORD), "")


def is_size_of(card: Card, size_gib: float) -> bool:
    return abs(card.memory_mib / 1024 - size_gib) <= _SIZE_TOLERANCE * size_gib


@lru_cache(maxsize=256)
def find_card(name: str, size_gib: float | None = None) -> CardMatch | None:
    words = set(_words(name))
    candidates = _candidates(words, maker_of(name), size_gib)
    if not candidates:
        return None

    def rank(candidate: tuple[Card, set[str]]) -> tuple[int, bool, int]:
        card, own = candidate
        right_size = size_gib is not None and is_size_of(card, size_gib)
        return len(_telling(own) & words) - len(_telling(own) - words), right_size, len(own & words)

    card, own = max(candidates, key=rank)
    spare = [word for word in _words(name) if word in _telling(words) - own]
    sold = (c for c, _ in candidates if c.name == card.name and not c.is_rebuilt)
    sizes = {round(c.memory_mib / 1024) for c in sold}
    return CardMatch(
        card=card,
        is_exact=_telling(own) <= words and not _MODEL_WORDS.intersection(spare),
        other_sizes_gib=tuple(sorted(sizes - {round(card.memory_mib / 1024)})),
        spare_words=tuple(spare),
    )


def _candidates(words: set[str], maker: str, size_gib: float | None) -> list[tuple[Card, set[str]]]:
    """Rows whose telling words were all said; failing that, rows with the same model number."""
    telling = _telling(words)
    said, same_number = [], []
    for row in read_table("gpus.txt"):
        spellings = f"{row['name']}/{row.get('also', '')}".lower()
        if maker not in ("", row["maker"]) or not any(w in spellings for w in telling if w[1:]):
            continue
        for spelling in filter(None, spellings.split("/")):
            own = set(_words(spelling))
            if _telling(own) <= words:
                said.append((_card(row), own))
            elif any(re.search(r"\d{3}", word) for word in own & telling):
                same_number.append((_card(row), own))
    if said and size_gib and not any(is_size_of(card, size_gib) for card, _ in said):
        # The size tells which is meant: an "RTX 6000" with 96 GB is not the Quadro.
        return [entry for entry in same_number if is_size_of(entry[0], size_gib)] or said
    return said or (same_number if maker or len(words) <= 2 else [])


def _telling(words: set[str]) -> set[str]:
    return {word for word in words - _OPTIONAL if not word.startswith("cores")}


@cache
def _words(name: str) -> tuple[str, ...]:
    text = name.lower()
    for pattern, replacement in _SPELLINGS:
        text = re.sub(pattern, replacement, text)
    return tuple(text.split())


def _card(row: CatalogueRow) -> Card:
    integrated = row["memory"].endswith("%")
    return Card(
        name=row["name"],
        maker=row["maker"],
        backend=cast(Backend, row["backend"]),
        memory_mib=0.0 if integrated else float(row["memory"]),
        ram_share=float(row["memory"][:-1]) / 100 if integrated else 0.0,
        bandwidth_gbs=float(row["gbs"] or 0),
        matrix_tflops=float(row["tflops"]),
        clock_ghz=float(row["ghz"]) if row["ghz"] else None,
        has_matrix_units=row["matrix"] == "yes",
        pcie=Pcie.from_table(row["pcie"]) if row["pcie"] else None,
        c2c_gbs=float(row["c2c_gbs"]) if "c2c_gbs" in row else None,
        host=row.get("host", ""),
        host_channels=int(row["host_channels"]) if "host_channels" in row else None,
        guess=row.get("guess", ""),
        is_rebuilt="rebuilt" in row,
    )
