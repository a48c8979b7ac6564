"""Each machine of the corpus, predicted with constants that were fitted without it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import log

import numpy as np

from llamaplan.calibration.cases import Rows
from llamaplan.calibration.corpus_fit import fit_rates, is_plain, machines_by_kind
from llamaplan.calibration.corpus_format import Report
from llamaplan.calibration.validation import Validation, check
from llamaplan.cost import Fitted, Timing
from llamaplan.cost.time.uncertainty import prior_width, with_levers
from llamaplan.domain import Test

FOLDS = 10
_TESTS: tuple[Test, ...] = ("pp", "tg")
_SAME_HOST = {"2666v3-rx6600": ("2666v3-3060",)}
_AUTHOR_OF_FILE = re.compile(r"^https://github.com/([^/]+/)[^/]+/(?:blob|tree)/")
_INTERVAL_SHARE = 0.8
_LEAST_SPREAD = 0.05


@dataclass(frozen=True, slots=True)
class CrossValidation:
    rows: Rows
    held_out: tuple[Fitted, ...]  # for each row
    spread: dict[Test, float]  # that all the folds' errors give

    def validation(self) -> Validation:
        pairs = zip(self.rows, self.held_out, strict=True)
        return Validation(tuple(check(*row, fitted) for row, fitted in pairs), cross_validated=True)


def folds_of(reports: Sequence[Report]) -> list[int]:
    """A host's rows stay together, and so do all the hosts in one author's files.

    The largest group goes first, and each to the fold that has the fewest machines.
    """
    groups: list[set[str]] = []  # of machine ids, and of authors with a slash
    for report in reports:
        names = {report.machine_id or report.id, *_SAME_HOST.get(report.machine_id or "", ())}
        names.update(_AUTHOR_OF_FILE.findall(report.source or ""))
        joined = names.union(*(group for group in groups if group & names))
        groups = [*(group for group in groups if not group & names), joined]
    folds: list[list[str]] = [[] for _ in range(FOLDS)]
    machines = [sorted(name for name in group if "/" not in name) for group in groups]
    for own in sorted(machines, key=lambda own: (-len(own), own)):
        min(folds, key=len).extend(own)
    fold_of = {machine: index for index, own in enumerate(folds) for machine in own}
    return [fold_of[report.machine_id or report.id] for report in reports]


def cross_validate(rows: Rows) -> CrossValidation:
    """A fold's intervals come from the other folds' held-out errors, never from its own."""
    folds = folds_of([report for report, _ in rows])

    def outside(fold: int) -> list[int]:
        return [index for index, own in enumerate(folds) if own != fold]

    bare: dict[int, Fitted] = {}
    for fold in set(folds):
        seen = [rows[index] for index in outside(fold)]
        rates = fit_rates(seen)
        bare[fold] = Fitted(rates, dict.fromkeys(_TESTS, 0.0), machines_by_kind(seen, rates))
    needs = [_needed_spreads(rows, index, bare[fold]) for index, fold in enumerate(folds)]
    fitted = {
        fold: replace(own, spread=_covering(rows, needs, outside(fold)))
        for fold, own in bare.items()
    }
    spread = _covering(rows, needs, list(range(len(rows))))
    return CrossValidation(rows, tuple(fitted[fold] for fold in folds), spread)


def _needed_spreads(rows: Rows, index: int, bare: Fitted) -> dict[Test, list[float]]:
    """For each point, the least spread at which its interval would hold it."""
    (report, case), needs = rows[index], dict[Test, list[float]]()
    timing = Timing(case.layout, bare.rates)
    for point, probe in zip(report.points, case.probes, strict=True):
        if point.tps and is_plain(report):
            error = log(probe.tokens * probe.sequences / timing.seconds(probe) / point.tps)
            width = with_levers(prior_width(timing, probe, bare), timing, probe)
            needs.setdefault(probe.test, []).append(max(error**2 - width**2, 0) ** 0.5)
    return needs


def _covering(
    rows: Rows, needs: list[dict[Test, list[float]]], indexes: list[int]
) -> dict[Test, float]:
    """Each machine weighs the same, and so does each of a machine's setups."""

    def covering(test: Test) -> float:
        own = [(rows[i][1].machine_id, needs[i][test]) for i in indexes if test in needs[i]]
        setups = Counter(machine for machine, _ in own)
        spreads: list[float] = [spread for _, points in own for spread in points]
        weights = [1 / setups[machine] / len(points) for machine, points in own for _ in points]
        order = np.argsort(spreads)
        covered = np.cumsum(np.take(weights, order)) / sum(weights)
        return max(spreads[order[np.searchsorted(covered, _INTERVAL_SHARE)]], _LEAST_SPREAD)

    return {test: covering(test) for test in _TESTS}
