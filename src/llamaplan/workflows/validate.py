"""The predictor's error on reported runs."""

from pathlib import Path

from llamaplan.calibration.cases import case_of
from llamaplan.calibration.corpus_format import read_reports, shipped_reports
from llamaplan.calibration.cross_validation import cross_validate
from llamaplan.calibration.validation import Validation, check
from llamaplan.cost import shipped
from llamaplan.domain import InputError, Warn


def validate(corpus: str | Path | None = None) -> Validation:
    """A file in the corpus format is predicted with the shipped constants, without a look at its
    speeds. With no file, the shipped corpus is cross-validated by machine."""
    if not corpus:
        rows = [(report, case_of(report)) for report in shipped_reports()]
        return cross_validate(rows).validation()
    setups, warnings = [], []
    for report in read_reports(Path(corpus)):
        try:
            case = case_of(report)
        except InputError as error:
            warnings.append(Warn.REPORT_LEFT_OUT(id=report.id, error=error))
            continue
        warnings += case.warnings
        setups.append(check(report, case, shipped()))
    if not setups:
        raise InputError(f"No setup in {corpus} can be predicted. {warnings[0]}")
    return Validation(tuple(setups), cross_validated=False, warnings=tuple(warnings))
