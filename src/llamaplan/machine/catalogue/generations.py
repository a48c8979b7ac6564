"""The generation of a GPU. It is looked up by name, so a stored machine needs no field for it."""

import re
from dataclasses import dataclass
from functools import lru_cache

from llamaplan.domain import Device
from llamaplan.machine.catalogue.gpus import find_card, maker_of
from llamaplan.machine.catalogue.tables import read_table

_RECENT_YEAR = 2022


@dataclass(frozen=True, slots=True)
class GpuGeneration:
    """A row of gpu_generations.txt, whose head explains the fields."""

    name: str  # "" for a GPU that the table lacks
    maker: str
    year: int
    dots: float
    graphs: str = "yes"
    has_fp4: bool = False

    @property
    def age_years(self) -> int:
        """Before 2022."""
        return _RECENT_YEAR - self.year


def generation_of(device: Device) -> GpuGeneration:
    return _generation(device.name, device.has_matrix_units)


@lru_cache(maxsize=256)
def _generation(gpu_name: str, has_matrix_units: bool) -> GpuGeneration:
    match = find_card(gpu_name)
    maker = match.card.maker if match else maker_of(gpu_name)
    for row in read_table("gpu_generations.txt"):
        if match and row["maker"] == maker and re.search(row["rule"], match.card.name):
            year, dots = int(row["year"]), float(row["dots"])
            return GpuGeneration(
                row["generation"], maker, year, dots, row["graphs"], row["fp4"] == "yes"
            )
    return GpuGeneration("", maker, _RECENT_YEAR, 0.5 if has_matrix_units else 2.0)
