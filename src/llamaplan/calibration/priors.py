"""What is believed of the constants before the corpus."""

from math import log

from llamaplan.calibration.fitting import Prior
from llamaplan.cost import constants


def starting_priors() -> dict[str, Prior]:
    """The physical bounds lie about two standard deviations out."""
    return {c.name: Prior(c.start, log(c.high / c.low) / 4, c.low, c.high) for c in constants()}
