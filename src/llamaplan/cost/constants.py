"""The cost model's constants: their definitions, and the values fitted on the corpus."""

import json
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from llamaplan.domain import Test

# By name. The timing code uses arithmetic alone on these, so each may also be a numpy array:
# one pass then evaluates a whole Jacobian, or a whole ensemble.
Rates = Mapping[str, float]

FITTED_FILE = Path(__file__).parent / "data" / "fitted.json"


@dataclass(frozen=True, slots=True)
class Constant:
    name: str
    meaning: str
    unit: str
    start: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Fitted:
    rates: Rates
    # Half the 80% interval in log speed, for a common machine of which all is known.
    spread: Mapping[Test, float]
    machines: Mapping[str, int]  # how many of each kind of hardware the rates were fitted on


@cache
def constants() -> tuple[Constant, ...]:
    entries = tomllib.loads(FITTED_FILE.with_name("constants.toml").read_text("utf-8"))
    return tuple(
        Constant(name, entry["meaning"], entry["unit"], entry["start"], *entry["bounds"])
        for name, entry in entries.items()
    )


@cache
def shipped() -> Fitted:
    stored = json.loads(FITTED_FILE.read_text("utf-8"))
    return Fitted(stored["rates"], stored["spread"], stored["machines"])


def type_factor_name(type_name: str, test: Test) -> str:
    """Calibration may add a cost factor for each tensor type on its CPU. None is shipped."""
    return f"type.{type_name}.{test}"


def slower_of(first_s: float, second_s: float) -> float:
    """Two things that overlap: the longer one, and somewhat more where they are alike."""
    seconds: float = (first_s**2 + second_s**2 + 1e-60) ** 0.5
    return seconds


def larger_of(first: float, second: float) -> float:
    """`max`, of arrays too."""
    return (first + second + abs(first - second)) / 2


def without_overlap(both_s: float, first_s: float) -> float:
    """The inverse of `slower_of`: the second time, from the first and that of both."""
    seconds: float = abs(both_s**2 - first_s**2) ** 0.5
    return seconds
