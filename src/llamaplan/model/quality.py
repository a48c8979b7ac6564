"""How good a file is likely to be: its model's public rating, and what its quant costs."""

import csv
from functools import cache
from math import exp
from typing import NamedTuple

from llamaplan.domain import Quality, Task
from llamaplan.model.tables import DATA_FOLDER

RATINGS_DATE = "2026-08-21"
SOUND_BITS = 3.0  # fewer are taken only where nothing else will do
# A fit to Llama-3-8B's quants of 2.4 to 6.6 bits, in llama.cpp's tools/perplexity/README.md.
_KLD_AT_NO_BITS, _KLD_FALL_PER_BIT = 10.8, 1.21
# There, these have 1.3 to 2.3 times the KLD of a K quant that is no larger.
OUTDATED_QUANTS = ("Q4_0", "Q4_1", "Q5_0", "Q5_1")


class Board(NamedTuple):
    name: str
    title: str
    points_per_kld: float  # a judgement: no source relates the two


_TEXT = Board("text", "LMArena's text board", 100)
_CODE = Board("code-webdev", "LMArena's WebDev board", 200)  # its ratings lie twice as far apart


def board_for(task: Task | None) -> Board:
    return _CODE if task == "coding" else _TEXT


def estimated_kld(bits_per_weight: float) -> float:
    return _KLD_AT_NO_BITS * exp(-_KLD_FALL_PER_BIT * bits_per_weight)


def quality_of(name: str, bits_per_weight: float, board: Board) -> Quality:
    kld, row = estimated_kld(bits_per_weight), _ratings().get((name, board.name))
    estimate = f"KLD estimated from {bits_per_weight:.1f} bits a weight"
    if row is None:
        source = f"Not rated on {board.title} of {RATINGS_DATE}; {estimate}"
        return Quality(None, None, kld, None, source)
    rating = int(row["rating"])
    source = f"{board.title} of {RATINGS_DATE} (CC BY 4.0), as {row['listed_as']}; {estimate}"
    return Quality(rating, int(row["plus_minus"]), kld, rating - board.points_per_kld * kld, source)


def has_any_rating(name: str) -> bool:
    return any((name, board.name) in _ratings() for board in (_TEXT, _CODE))


@cache
def _ratings() -> dict[tuple[str, str], dict[str, str]]:
    lines = (DATA_FOLDER / "ratings.csv").read_text("utf-8").splitlines()
    return {(row["entry"], row["board"]): row for row in csv.DictReader(lines)}
