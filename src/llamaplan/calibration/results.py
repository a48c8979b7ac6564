"""What calibrating a machine showed."""

from dataclasses import dataclass
from statistics import median

from llamaplan.domain import Build, CodedWarning, Machine, Point


@dataclass(frozen=True, slots=True)
class CalibrationReading:
    purpose: str
    point: Point  # measured
    shipped_tps: float  # predicted with the shipped constants
    fitted_tps: float  # and with this machine's


@dataclass(frozen=True, slots=True)
class Calibration:
    machine: Machine
    build: Build
    readings: tuple[CalibrationReading, ...]
    seconds: float
    warnings: tuple[CodedWarning, ...]

    @property
    def errors(self) -> tuple[float, float]:
        """The median error on these very runs, before and after."""
        before = median(abs(r.shipped_tps / r.point.tps - 1) for r in self.readings)
        return before, median(abs(r.fitted_tps / r.point.tps - 1) for r in self.readings)
