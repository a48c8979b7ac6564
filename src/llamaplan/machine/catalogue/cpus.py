"""Finding a CPU's name in the catalogue: a listed model, else the nearest of its family."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Literal, cast

from llamaplan.domain import Cpu, VectorIsa
from llamaplan.machine.catalogue.tables import CatalogueRow, read_table
from llamaplan.machine.links import Pcie

_FABRIC_BYTES_PER_CYCLE = 32
_SERVER_CORES = 24  # an unknown CPU with more is taken to be a server's
_PRODUCT_LINES = {"amd", "intel", "epyc", "xeon", "ryzen", "threadripper", "apple"}
# What people and systems say of a chip beside its model, which changes nothing.
_PLAIN_WORDS = {*_PRODUCT_LINES, *"nvidia core gen pro series scalable with".split()}
_PLAIN_WORDS |= {*"mac macbook air mini studio imac inch chip gold silver platinum".split()}
_UNKNOWN: CatalogueRow = {
    "family": "desktop",
    "year": "2021",
    "cores": "16",
    "slow": "0",
    "dies": "0",
    "cache": "32",
    "ghz": "4.0",
    "isa": "avx2",
    "bits": "512",
    "ram": "DDR5-4800/DDR4-3200",
    "top_mts": "any",
    "channels": "2",
    "pcie": "4x128",
}
_UNKNOWN_SERVER = _UNKNOWN | {
    "family": "server",
    "cache": "128",
    "ghz": "3.0",
    "ram": "DDR4-3200/DDR5-4800",
    "channels": "8",
}


@dataclass(frozen=True, slots=True)
class Platform:
    """What one socket offers to RAM and cards."""

    stock_mts: dict[str, int]  # by RAM kind, the usual kind first
    top_mts: int | None  # 0: the stock speed is the limit. None: it overclocks.
    channels: float  # of 64 bits; small boards have half of one
    fixed_gib: float | None  # the usual size, where the user cannot choose the modules
    pcie: Pcie  # all the lanes that cards share
    is_known: bool


@dataclass(frozen=True, slots=True)
class Chip:
    cpu: Cpu  # one socket
    platform: Platform
    match: Literal["listed", "family", "unknown"]
    family: str
    gpu: str  # the GPU of a unified chip
    guess: str  # why a listed row is no specification
    year: int  # of its core's design


def cpu_names() -> list[str]:
    rows = read_table("cpus.txt")
    return list(dict.fromkeys(_name(row, m) for row in rows for m in row["models"].split("/")))


@lru_cache(maxsize=256)
def find_chip(name: str, cores: int | None = None) -> Chip:
    """`cores`, of one socket, chooses between chips of one name and between relatives."""
    words = _words(name)
    # What stands in brackets is a remark, as in "Google Axion (Neoverse V2)".
    if listed := _listed(_words(name.partition("(")[0]), cores) or _listed(words, cores):
        return _chip(*listed, "listed")
    text = " ".join(words)
    rules = {row["rule"]: row["family"] for row in read_table("cpus.txt") if "rule" in row}
    for rule, family in rules.items():
        if re.search(rule, text):
            return _chip(*_nearest_relative(family, words, cores), "family")
    row = _UNKNOWN_SERVER if (cores or 0) > _SERVER_CORES else _UNKNOWN
    return _chip(row, name, "unknown")


def unknown_server(name: str) -> Chip:
    return _chip(_UNKNOWN_SERVER, name, "unknown")


def spare_words(name: str, chip: Chip) -> list[str]:
    """Those of a typed name that the listed chip does not account for."""
    spellings = [key for key, rows in _models().items() if any(n == chip.cpu.name for _, n in rows)]
    known = {*_words(f"{chip.cpu.name} {chip.family}"), *_PLAIN_WORDS}
    return [
        word
        for word in _words(name)
        if word not in known
        and not re.fullmatch(r"\d+th|zen\d?|\d", word)
        and not any(word in spelling for spelling in spellings)
    ]


def _words(name: str) -> list[str]:
    text = re.sub(r"[^a-z0-9]+", " ", name.lower())
    text = re.sub(r"\b(epyc|ryzen|xeon|i[3579](?=\d{4})|e5(?=2\d{3})|hx|ultra)(?=\d)", r"\1 ", text)
    text = re.sub(r"\br([3579])\b", r"ryzen \1", re.sub(r"\btr\b", "threadripper", text))
    # These endings make another model, so the bare number must not match on its own.
    text = re.sub(r"(?<=\d{3}) (x3d|wx|xt?|k[fs]?|h[sx]?|f)\b", r"\1", text)
    text = re.sub(r"(\d{4}[a-z]?) (v\d)\b|\b(m\d) (pro|max|ultra)\b", r"\1\2\3\4", text)
    return text.split()


def _name(row: CatalogueRow, model: str) -> str:
    return row["brand"] + ("" if row["brand"].endswith("-") else " ") + model


@cache
def _models() -> dict[str, list[tuple[CatalogueRow, str]]]:
    index: dict[str, list[tuple[CatalogueRow, str]]] = {}
    for row in read_table("cpus.txt"):
        models = row["models"].split("/")
        spellings = [(model, model) for model in models]
        spellings += [(other, models[0]) for other in row.get("also", "").split("/") if other]
        for spelling, model in spellings:
            key = spelling.lower().replace(" ", "").replace("-", "").rstrip("+")
            index.setdefault(key, []).append((row, _name(row, model)))
    return index


def _listed(words: list[str], cores: int | None) -> tuple[CatalogueRow, str] | None:
    lines = _PRODUCT_LINES.intersection(words)
    if {"i3", "i5", "i7", "i9"}.intersection(words):
        lines |= {"intel", "core"}
    for length in (3, 2, 1):
        for start in range(len(words) - length + 1):
            key = "".join(words[start : start + length])
            # A bare short number is a model only beside its brand: "Ryzen 7 255", not "Foo 255".
            least_shared = 2 if key.isdigit() and len(key) < 4 and len(words) > 1 else 0
            scored = [
                ((len(own & set(words)), int(row["cores"]) == cores), row, name)
                for row, name in _models().get(key, ())
                if lines <= (own := set(_words(name))) and len(own & set(words)) >= least_shared
            ]
            if scored:
                return max(scored, key=lambda entry: entry[0])[1:]
    return None


def _nearest_relative(family: str, words: list[str], cores: int | None) -> tuple[CatalogueRow, str]:
    relatives = [
        (row, model)
        for row in read_table("cpus.txt")
        if row["family"] == family
        for model in row["models"].split("/")
    ]
    number = _model_number(" ".join(words))
    tier = re.search(r"\bm\d+(pro|max|ultra)\b", " ".join(words))
    if tier:  # Apple: the newest chip of the same tier
        relatives = [r for r in relatives if r[1].lower().endswith(tier[1])][-1:]
    if cores and cores < min(int(row["cores"]) for row, _ in relatives):
        cores = None  # a virtual machine's slice says nothing of its host

    def distance(relative: tuple[CatalogueRow, str]) -> tuple[int, int]:
        apart = abs(_model_number(relative[1]) - number) if number else 0
        return abs(int(relative[0]["cores"]) - cores) if cores else 0, apart

    if number or cores:
        row, model = min(relatives, key=distance)
    else:
        row, model = sorted(relatives, key=lambda r: int(r[0]["cores"]))[len(relatives) // 2]
    return row, _name(row, model)


def _model_number(text: str) -> int:
    """0 for a series such as 9004, which names no one model."""
    found = re.search(r"(?<!\d)(?!\d00\d\b)\d{3,5}", text)
    return int(found[0]) if found else 0


def _chip(row: CatalogueRow, name: str, match: Literal["listed", "family", "unknown"]) -> Chip:
    top_mts = row.get("top_mts", "0")
    kinds = (entry.split("-") for entry in row["ram"].split("/"))
    return Chip(
        cpu=Cpu(
            name=name,
            cores=int(row["cores"]),
            efficiency_cores=int(row["slow"]),
            threads_per_core=int(row.get("smt", 2)),
            numa_nodes=int(row.get("numa", 1)),
            clock_ghz=float(row["ghz"]),
            isa=cast(VectorIsa, row["isa"]),
            vector_bits_per_cycle=int(row["bits"]),
            fabric_gbs=_fabric_gbs(row),
            cache_mib=float(row["cache"]),
        ),
        platform=Platform(
            stock_mts={kind: int(speed) for kind, speed in kinds},
            top_mts=None if top_mts == "any" else int(top_mts),
            channels=float(row["channels"]),
            fixed_gib=float(row["fixed_gib"]) if "fixed_gib" in row else None,
            pcie=Pcie.from_table(row["pcie"]),
            is_known=match != "unknown",
        ),
        match=match,
        family=row["family"],
        gpu=name if row.get("gpu") == "own" else row.get("gpu", ""),
        guess=row.get("guess", ""),
        year=int(row["year"]),
    )


def _fabric_gbs(row: CatalogueRow) -> float | None:
    if "fabric" in row:
        return float(row["fabric"])
    dies = int(row["dies"])
    links = dies * (2 if dies <= int(row.get("wide", 0)) else 1)
    return round(links * _FABRIC_BYTES_PER_CYCLE * float(row["fclk"]), 1) if dies else None
